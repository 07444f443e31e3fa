//! Opaque access tokens, which only their issuer can explain: by RFC 7662, or as Google does.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use compere_types::{JsonObject, Principal};
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use reqwest::ClientBuilder;
use serde_json::Value;
use tokio::time::Instant;

use super::verifier::url_fault;
use super::{Audiences, Rejection, Verifier, claims};
use crate::credentials::{encode_form, secret_header};
use crate::fetch::{Fetcher, Network, unavailable};
use crate::provider::Provider;
use crate::{BoxFuture, Credentials, Error, jose, lock};

const MOST_CACHED: usize = 10_000;
const NOT_ACTIVE: Rejection = Rejection::Invalid("its issuer says that it is not active");

/// Asks the issuer about each token. Its answer must say that the token is active, and must name
/// this server in `aud`.
pub struct Introspection {
    issuer: String,
    protocol: Protocol,
    cache_for: Duration,
    fetcher: Fetcher,
    provider: OnceLock<Provider>,
    /// Good answers, by the digest of their token.
    cache: Mutex<HashMap<String, (Instant, Principal)>>,
}

enum Protocol {
    Rfc7662(Credentials),
    TokenInfo,
}

impl Introspection {
    /// Takes the tokens of `issuer`, which knows this server by `credentials`.
    pub fn new(issuer: impl Into<String>, credentials: Credentials) -> Self {
        Self::with_protocol(issuer.into(), Protocol::Rfc7662(credentials))
    }

    /// Takes the tokens of `issuer`, which explains them at a `tokeninfo` endpoint at `url`, as Google
    /// does. Their audience is a client's id, which must be given to
    /// [`audience`](crate::ProtectionBuilder::audience).
    pub fn tokeninfo(issuer: impl Into<String>, url: impl Into<String>) -> Self {
        Self::with_protocol(issuer.into(), Protocol::TokenInfo).endpoint(url)
    }

    fn with_protocol(issuer: String, protocol: Protocol) -> Self {
        Self {
            issuer,
            protocol,
            cache_for: Duration::from_secs(30),
            fetcher: Fetcher::for_own_provider(Network::default()),
            provider: OnceLock::new(),
            cache: Mutex::default(),
        }
    }

    /// Asks at `url`, for an issuer whose metadata names no endpoint.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        let provider = Provider { introspection_endpoint: Some(url.into()), ..Provider::default() };
        Self { provider: provider.into(), ..self }
    }

    /// Sets how long a good answer is reused, and so how long a revoked token may still work. The
    /// default is 30 seconds.
    #[must_use]
    pub fn cache_for(self, cache_for: Duration) -> Self {
        Self { cache_for, ..self }
    }

    /// As [`Jwt::configure_http`](crate::Jwt::configure_http).
    #[must_use]
    pub fn configure_http(
        self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        let network = Network { configure: Some(Arc::new(configure)), resolver: None };
        Self { fetcher: Fetcher::for_own_provider(network), ..self }
    }

    async fn check(&self, token: &str, audiences: &Audiences) -> Result<Principal, Rejection> {
        let digest = jose::hash(token);
        if let Some((asked, principal)) = lock(&self.cache).get(&digest)
            && asked.elapsed() < self.cache_for
        {
            return Ok(principal.clone());
        }
        let asked = Instant::now();
        let (provider, url) = self.find_endpoint().await.map_err(Rejection::unavailable)?;
        let answer = match &self.protocol {
            Protocol::Rfc7662(credentials) => {
                let answer = self.introspect(provider, url, credentials, token).await;
                let answer = answer.map_err(Rejection::unavailable)?;
                if answer.get("active") != Some(&Value::Bool(true)) {
                    return Err(NOT_ACTIVE);
                }
                answer
            }
            Protocol::TokenInfo => self.token_info(url, token).await?,
        };
        let principal = claims::principal(answer, &self.issuer, audiences, "aud")?;
        let mut cache = lock(&self.cache);
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.insert(digest, (asked, principal.clone()));
        Ok(principal)
    }

    async fn find_endpoint(&self) -> Result<(&Provider, &str), Error> {
        // Callers do not queue for this, since each would wait out all the failures before theirs.
        let provider = match self.provider.get() {
            Some(provider) => provider,
            None => {
                let found = Provider::discover(&self.fetcher, &self.issuer).await?;
                self.provider.get_or_init(|| found)
            }
        };
        let url = provider.introspection_endpoint.as_deref();
        Ok((provider, provider.needed("introspection_endpoint", url)?))
    }

    async fn introspect(
        &self,
        provider: &Provider,
        url: &str,
        credentials: &Credentials,
        token: &str,
    ) -> Result<JsonObject, Error> {
        let methods = provider.introspection_endpoint_auth_methods_supported.as_deref();
        let mut form = vec![("token", token.into()), ("token_type_hint", "access_token".into())];
        let mut headers = HeaderMap::new();
        credentials.prove(&self.issuer, methods, &mut form, &mut headers)?;
        let body = encode_form(&form, &mut headers);
        let answer = self.fetcher.post(url, headers, body).await?;
        answer.json().filter(|_| answer.status.is_success()).ok_or_else(|| {
            let status = answer.status.as_u16();
            unavailable(url, format!("HTTP {status}. Check the credentials of `Introspection`"))
        })
    }

    /// The claims of a live access token. It is sent in a header, since URLs are logged.
    async fn token_info(&self, url: &str, token: &str) -> Result<JsonObject, Rejection> {
        let bearer = secret_header(format!("Bearer {token}")).ok_or(NOT_ACTIVE)?;
        // The length of an empty body is not sent by default, and a server may answer 411 without it.
        let mut headers =
            HeaderMap::from_iter([(AUTHORIZATION, bearer), (CONTENT_LENGTH, 0.into())]);
        let body = encode_form(&Vec::new(), &mut headers);
        let answer = self.fetcher.post(url, headers, body).await.map_err(Rejection::unavailable)?;
        let status = answer.status.as_u16();
        let mut claims: JsonObject = match (status, answer.json()) {
            (200, Some(claims)) => claims,
            (400 | 401, _) => return Err(NOT_ACTIVE),
            _ => {
                let cause = format!("HTTP {status}. Check the URL of `Introspection::tokeninfo`");
                return Err(Rejection::unavailable(unavailable(url, cause)));
            }
        };
        // The endpoint explains ID tokens too, which have no scope, and whose audience anyone may choose.
        if !claims.contains_key("scope") {
            return Err(Rejection::Invalid("it is not an access token"));
        }
        let expiry = claims.get_mut("exp").ok_or(Rejection::Invalid("it has no expiry"))?;
        if let Some(seconds) = expiry.as_str().and_then(|text| text.parse::<u64>().ok()) {
            *expiry = seconds.into();
        }
        Ok(claims)
    }
}

impl Verifier for Introspection {
    fn verify<'a>(
        &'a self,
        token: &'a str,
        audiences: &'a Audiences,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(self.check(token, audiences))
    }

    fn issuers(&self) -> Vec<String> {
        vec![self.issuer.clone()]
    }

    fn faults(&self) -> Vec<String> {
        Vec::from_iter(
            match self.provider.get().and_then(|it| it.introspection_endpoint.as_ref()) {
                Some(url) => url_fault(&self.fetcher, "endpoint", url),
                None => url_fault(&self.fetcher, "Introspection::new", &self.issuer),
            },
        )
    }
}

impl fmt::Debug for Introspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Introspection").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}
