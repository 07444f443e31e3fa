//! Tells a provider that a login's tokens are no longer wanted (RFC 7009).

use http::HeaderMap;

use super::Record;
use super::discovery::{fetcher_for, known_provider};
use super::registration::Registration;
use super::session::Session;
use super::token::refusal;
use crate::credentials::encode_form;
use crate::{Error, lock};

impl Session {
    /// Revokes the tokens of `record`, if its provider offers that.
    pub(super) async fn revoke(&self, record: &Record) -> Result<(), Error> {
        let Some(access_token) = record.access_token() else { return Ok(()) };
        let found =
            lock(&self.state).found.clone().filter(|it| it.provider.issuer == record.issuer);
        let new_fetcher;
        let (fetcher, provider) = match &found {
            Some(found) => (&found.fetcher, found.provider.clone()),
            None => {
                new_fetcher = fetcher_for(&self.settings, &self.server, None);
                (&new_fetcher, known_provider(&self.settings, &new_fetcher, &record.issuer).await?)
            }
        };
        let Some(url) = &provider.revocation_endpoint else { return Ok(()) };

        let registered = record.client.as_ref();
        let mut client =
            registered.map(Registration::credentials).or_else(|| self.settings.credentials.clone());
        // A provider that wants its token endpoint as an assertion's audience wants each endpoint's own URL.
        if let Some(client) = &mut client
            && client.assertion_audience.is_some()
            && client.assertion_audience == provider.token_endpoint
        {
            client.assertion_audience = Some(url.clone());
        }
        let method = registered.and_then(|client| client.token_endpoint_auth_method.as_ref());
        let offered = provider.token_endpoint_auth_methods_supported.as_deref();
        let methods = method.map(std::slice::from_ref).or(offered);
        // Not every provider revokes an access token along with its refresh token.
        let refresh = record.refresh_token().map(|token| ("refresh_token", token));
        for (kind, token) in refresh.into_iter().chain([("access_token", access_token)]) {
            let mut form = vec![("token", token.to_owned()), ("token_type_hint", kind.into())];
            let mut headers = HeaderMap::new();
            let client = client.as_ref();
            if let Some(client) = client {
                client.prove(&provider.issuer, methods, &mut form, &mut headers)?;
            }
            let body = encode_form(&form, &mut headers);
            let answer = fetcher.post(url, headers, body).await?;
            if answer.status.is_success() {
                continue;
            }
            let secrets = [token].into_iter().chain(client.and_then(|it| it.secret_text()));
            match refusal("the revocation", url, &answer, secrets) {
                // A provider of JWTs may be unable to take one back.
                Error::Refused { code, .. } if code == "unsupported_token_type" => {}
                // Google says this of a token that has expired, or has gone with its refresh token.
                Error::Refused { code, .. } if code == "invalid_token" => {}
                error => return Err(error),
            }
        }
        Ok(())
    }
}
