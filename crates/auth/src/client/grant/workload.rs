//! Workload identity: the platform's JWT for a program is the grant (RFC 7523).

use super::{Flow, JWT_BEARER};
use crate::Error;
use crate::client::Hook;
use crate::client::store::Tokens;

/// Whom a workload's JWT is for. Providers want one or the other of these as its `aud`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Audience {
    /// The issuer of the server's identity provider.
    pub issuer: String,
    /// That provider's token endpoint.
    pub token_endpoint: String,
}

impl Flow<'_> {
    pub(super) async fn workload(&self, source: &Hook<Audience, String>) -> Result<Tokens, Error> {
        let issuer = self.found.provider.issuer.clone();
        let audience = Audience { issuer, token_endpoint: self.token_url()?.into() };
        let assertion = self.ask("the workload's JWT", source, audience).await?;
        self.present("the workload's JWT", assertion).await
    }

    /// Trades a JWT for tokens.
    pub(super) async fn present(
        &self,
        step: &'static str,
        assertion: String,
    ) -> Result<Tokens, Error> {
        let mut form = vec![("grant_type", JWT_BEARER.into()), ("assertion", assertion)];
        form.extend(self.scope());
        self.request(step, form).await
    }
}
