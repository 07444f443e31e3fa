//! Access tokens that are signed JWTs (RFC 9068).

use std::fmt;
use std::iter::once;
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
    issuer: Issuer,
    other_issuers: Vec<Issuer>,
    algorithms: Vec<String>,
    audience_claim: &'static str,
}

/// Each issuer has its own keys, so that none can sign for another.
struct Issuer {
    source: KeySource,
    keys: Keys,
}

impl Issuer {
    fn new(issuer: String, fetcher: Arc<Fetcher>) -> Self {
        Self { source: KeySource { issuer, url: None, fetcher }, keys: Keys::default() }
    }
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
        Self {
            issuer: Issuer::new(issuer.into(), fetcher),
            other_issuers: Vec::new(),
            algorithms: ALGORITHMS.map(Into::into).into(),
            audience_claim: "aud",
        }
    }

    /// Also takes the tokens of `issuer`, such as a second tenant's, by the keys that its own metadata
    /// names. It is trusted as much as the first, and its users have other ids.
    #[must_use]
    pub fn also_issuer(mut self, issuer: impl Into<String>) -> Self {
        self.other_issuers.push(Issuer::new(issuer.into(), self.issuer.source.fetcher.clone()));
        self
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

    /// Fetches the first issuer's keys from `url`, for one that has no metadata.
    #[must_use]
    pub fn jwks_url(mut self, url: impl Into<String>) -> Self {
        self.issuer.source.url = Some(url.into());
        self
    }

    /// Changes the HTTP client that reaches the issuer, as for a proxy.
    #[must_use]
    pub fn configure_http(
        mut self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        let network = Network { configure: Some(Arc::new(configure)), resolver: None };
        let fetcher = Arc::new(Fetcher::for_own_provider(network));
        for issuer in once(&mut self.issuer).chain(&mut self.other_issuers) {
            issuer.source.fetcher = fetcher.clone();
        }
        self
    }

    fn all_issuers(&self) -> impl Iterator<Item = &Issuer> {
        once(&self.issuer).chain(&self.other_issuers)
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
        let named = claims.get("iss").and_then(|named| named.as_str());
        let issuer = self.all_issuers().find(|issuer| named == Some(&issuer.source.issuer));
        let Issuer { source, keys } =
            issuer.ok_or(Rejection::Invalid("it is from another issuer"))?;
        let signed = Signed { key_id: header.kid.as_deref(), algorithm, message, signature };
        keys.verify(source, &signed).await?;
        if !claims.contains_key("exp") {
            return Err(Rejection::Invalid("it has no expiry"));
        }
        claims::principal(claims, &source.issuer, audiences, self.audience_claim)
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
        self.all_issuers().map(|issuer| issuer.source.issuer.clone()).collect()
    }

    fn faults(&self) -> Vec<String> {
        let KeySource { issuer, url, fetcher } = &self.issuer.source;
        let url = match url {
            Some(url) => url_fault(fetcher, "jwks_url", url),
            None => url_fault(fetcher, "Jwt::new", issuer),
        };
        let others = self.other_issuers.iter();
        let others =
            others.filter_map(|other| url_fault(fetcher, "also_issuer", &other.source.issuer));
        let empty = self.algorithms.is_empty().then(|| "`algorithms` needs at least one".into());
        let unknown = self.algorithms.iter().filter_map(|name| jose::asymmetric(name).err());
        url.into_iter().chain(others).chain(empty).chain(unknown).collect()
    }
}

impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuers", &self.issuers()).finish_non_exhaustive()
    }
}
