//! Tokens that the operator hands out.

use std::fmt;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use compere_types::Principal;

use super::{Audiences, Rejection, Verifier};
use crate::{BoxFuture, jose};

const SHORTEST: usize = 16;

/// A fixed list of tokens, for a server with a few known callers and no identity provider.
///
/// ```
/// use compere_auth::StaticTokens;
/// use compere_types::Principal;
///
/// # let from_the_environment = "0123456789abcdef";
/// let nightly = Principal::new("nightly-job").with_scopes(["read"]);
/// let verifier = StaticTokens::new().token(from_the_environment, nightly);
/// ```
#[derive(Default)]
pub struct StaticTokens {
    /// Digests, so that the time of a comparison does not tell even a token's length.
    known: Vec<(String, Principal)>,
    faults: Vec<String>,
}

impl StaticTokens {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes `token` as proof of being `principal`.
    #[must_use]
    pub fn token(mut self, token: &str, principal: Principal) -> Self {
        let token = token.trim();
        let id = principal.id();
        let digest = jose::hash(token);
        if token.len() < SHORTEST || !token.bytes().all(|c| c.is_ascii_graphic()) {
            self.faults.push(format!(
                "The token of '{id}' must be at least {SHORTEST} characters of visible ASCII. Make \
                 one with: openssl rand -hex 32"
            ));
        } else if self.known.iter().any(|(other, _)| *other == digest) {
            self.faults.push(format!("The token of '{id}' is listed twice. Give each their own"));
        }
        self.known.push((digest, principal));
        self
    }
}

impl Verifier for StaticTokens {
    fn verify<'a>(
        &'a self,
        token: &'a str,
        _: &'a Audiences,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        let digest = jose::hash(token);
        let mut found = None;
        for (known, principal) in &self.known {
            if verify_slices_are_equal(known.as_bytes(), digest.as_bytes()).is_ok() {
                found = Some(principal.clone());
            }
        }
        Box::pin(std::future::ready(found.ok_or(Rejection::Invalid("it is not known"))))
    }

    fn faults(&self) -> Vec<String> {
        self.faults.clone()
    }
}

impl fmt::Debug for StaticTokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticTokens").field("count", &self.known.len()).finish_non_exhaustive()
    }
}
