//! Access tokens that are signed JWTs (RFC 9068).

use std::fmt;
use std::sync::Arc;

use compere_types::{JsonObject, Principal};
use reqwest::ClientBuilder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::keys::{KeySource, Keys, Signed};
use super::verifier::url_fault;
use super::{Audiences, Rejection, Verifier, claims};
use crate::fetch::{Fetcher, Network};
use crate::{BoxFuture, jose};

const ALGORITHMS: [&str; 9] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

/// Verifies JWTs by the public keys of their issuer.
///
/// The signature, issuer, audience and expiry are always checked. The keys are found through the
/// issuer's metadata when the first token comes, and are fetched again as the issuer rotates them.
pub struct Jwt {
    source: KeySource,
    algorithms: Vec<String>,
    audience_claim: &'static str,
    keys: Keys,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<IgnoredAny>,
}

impl Jwt {
    /// Takes the tokens of `issuer`, which must be written exactly as in their `iss` claim.
    pub fn new(issuer: impl Into<String>) -> Self {
        let fetcher = Arc::new(Fetcher::for_own_provider(Network::default()));
        let source = KeySource { issuer: issuer.into(), url: None, fetcher };
        Self {
            source,
            algorithms: ALGORITHMS.map(Into::into).into(),
            audience_claim: "aud",
            keys: Keys::default(),
        }
    }

    /// Takes only these algorithms. The default is every one that has a public key; `none` and the
    /// HMAC family are never taken.
    #[must_use]
    pub fn algorithms(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { algorithms: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Looks for this server's audience in the claim `name`, and not in `aud`. Cognito's access tokens
    /// have only `client_id`.
    #[must_use]
    pub fn audience_claim(self, name: &'static str) -> Self {
        Self { audience_claim: name, ..self }
    }

    /// Fetches the keys from `url`, for an issuer that has no metadata.
    #[must_use]
    pub fn jwks_url(mut self, url: impl Into<String>) -> Self {
        self.source.url = Some(url.into());
        self
    }

    /// Changes the HTTP client that reaches the issuer, as for a proxy.
    #[must_use]
    pub fn configure_http(
        mut self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        let network = Network { configure: Some(Arc::new(configure)), resolver: None };
        self.source.fetcher = Arc::new(Fetcher::for_own_provider(network));
        self
    }

    async fn check(&self, token: &str, audiences: &Audiences) -> Result<Principal, Rejection> {
        let (header, claims, message, signature) =
            split(token).ok_or(Rejection::Invalid("it is not a JWT"))?;
        let algorithm = jose::asymmetric(&header.alg).ok();
        let algorithm = algorithm.filter(|_| self.algorithms.contains(&header.alg));
        let algorithm = algorithm.ok_or(Rejection::Invalid("its algorithm is not allowed"))?;
        // RFC 7515, 4.1.11.
        if header.crit.is_some() {
            return Err(Rejection::Invalid("it has a critical header that is not understood"));
        }
        // RFC 8725, 3.11: a JWT for another use says so, as with `logout+jwt`.
        let kind = header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        if kind.ends_with("+jwt") && !kind.ends_with("at+jwt") {
            return Err(Rejection::Invalid("it is not an access token"));
        }
        // Before the signature, so that another issuer's token causes no fetch.
        if claims.get("iss").is_none_or(|named| *named != *self.source.issuer) {
            return Err(Rejection::Invalid("it is from another issuer"));
        }
        let signed = Signed { key_id: header.kid.as_deref(), algorithm, message, signature };
        self.keys.verify(&self.source, &signed).await?;
        if !claims.contains_key("exp") {
            return Err(Rejection::Invalid("it has no expiry"));
        }
        claims::principal(claims, &self.source.issuer, audiences, self.audience_claim)
    }
}

fn split(token: &str) -> Option<(Header, JsonObject, &str, Vec<u8>)> {
    let (message, signature) = token.rsplit_once('.')?;
    let (header, claims) = message.split_once('.')?;
    Some((
        jose::decode_json(header)?,
        jose::decode_json(claims)?,
        message,
        jose::decode(signature)?,
    ))
}

impl Verifier for Jwt {
    fn verify<'a>(
        &'a self,
        token: &'a str,
        audiences: &'a Audiences,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(self.check(token, audiences))
    }

    fn issuers(&self) -> Vec<String> {
        vec![self.source.issuer.clone()]
    }

    fn faults(&self) -> Vec<String> {
        let KeySource { issuer, url, fetcher } = &self.source;
        let url = match url {
            Some(url) => url_fault(fetcher, "jwks_url", url),
            None => url_fault(fetcher, "Jwt::new", issuer),
        };
        let empty = self.algorithms.is_empty().then(|| "`algorithms` needs at least one".into());
        let unknown = self.algorithms.iter().filter_map(|name| jose::asymmetric(name).err());
        url.into_iter().chain(empty).chain(unknown).collect()
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuer", &self.source.issuer).finish_non_exhaustive()
    }
}
