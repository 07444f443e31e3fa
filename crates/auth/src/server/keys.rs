//! An issuer's public keys: cached, and fetched again at a rate that no caller can raise.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Rejection;
use crate::fetch::{Fetcher, unavailable};
use crate::provider::Provider;
use crate::{Error, jose, lock};

/// After this, keys are fetched again in the background, so that a withdrawn one stops working.
const FRESH_FOR: Duration = Duration::from_secs(10 * 60);
/// How long keys go on being used while their issuer is down.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const BETWEEN_FETCHES: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct KeySource {
    pub(super) issuer: String,
    pub(super) url: Option<String>,
    pub(super) fetcher: Arc<Fetcher>,
}

pub(super) struct Signed<'a> {
    pub(super) key_id: Option<&'a str>,
    pub(super) algorithm: Algorithm,
    pub(super) message: &'a str,
    pub(super) signature: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Keys {
    cache: Arc<Mutex<Cache>>,
    /// Held during a fetch. It has the time at which the last one ended.
    gate: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Default, Clone)]
struct Cache {
    keys: Option<(Instant, Arc<[Key]>)>,
    /// Why the last fetch failed, if it did.
    failure: Option<Error>,
}

struct Key {
    id: Option<String>,
    algorithm: Option<Value>,
    key: DecodingKey,
}

impl Keys {
    pub(super) async fn verify(
        &self,
        source: &KeySource,
        signed: &Signed<'_>,
    ) -> Result<(), Rejection> {
        let cache = lock(&self.cache).clone();
        if let Some(outcome) = cache.judge(signed) {
            if cache.keys.is_some_and(|(fetched, _)| fetched.elapsed() > FRESH_FOR)
                && let Ok(gate) = self.gate.clone().try_lock_owned()
            {
                self.fetch(source, gate);
            }
            return outcome;
        }
        if let Some(fetching) = self.fetch(source, self.gate.clone().lock_owned().await) {
            fetching.await.map_err(Rejection::unavailable)?;
        }
        let cache = lock(&self.cache).clone();
        cache.judge(signed).unwrap_or_else(|| match cache.failure {
            Some(cause) => Err(Rejection::unavailable(cause)),
            None => Err(Rejection::Invalid("it is signed with an unknown key")),
        })
    }

    /// On a task, so that a caller who hangs up does not use up the turn for nothing.
    fn fetch(
        &self,
        source: &KeySource,
        mut gate: tokio::sync::OwnedMutexGuard<Option<Instant>>,
    ) -> Option<JoinHandle<()>> {
        if gate.is_some_and(|ended| ended.elapsed() < BETWEEN_FETCHES) {
            return None;
        }
        let source = source.clone();
        let cache = self.cache.clone();
        Some(tokio::spawn(async move {
            match source.fetch().await {
                Ok(keys) => {
                    *lock(&cache) = Cache { keys: Some((Instant::now(), keys)), failure: None }
                }
                Err(error) => {
                    tracing::warn!(%error, "Cannot fetch the keys of the identity provider");
                    lock(&cache).failure = Some(error);
                }
            }
            *gate = Some(Instant::now());
        }))
    }
}

impl Cache {
    /// The verdict, unless the token's key may be one that is not here yet.
    fn judge(&self, signed: &Signed<'_>) -> Option<Result<(), Rejection>> {
        let (_, keys) = self.keys.as_ref().filter(|(fetched, _)| fetched.elapsed() < KEPT_FOR)?;
        let Signed { key_id, algorithm, message, signature } = signed;
        let mut named = keys.iter().filter(|key| key_id.is_none() || key.id.as_deref() == *key_id);
        let is_known = key_id.is_some() && named.clone().next().is_some();
        let is_good = named.any(|key| {
            key.key.family() == algorithm.family()
                && key.algorithm.as_ref().is_none_or(|only| *only == json!(algorithm))
                && jose::verifies(&key.key, *algorithm, message, signature)
        });
        if is_good {
            return Some(Ok(()));
        }
        is_known.then_some(Err(Rejection::Invalid("its signature is wrong")))
    }
}

impl KeySource {
    async fn fetch(&self) -> Result<Arc<[Key]>, Error> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let url = match &self.url {
            Some(url) => url.clone(),
            None => {
                let provider = Provider::discover(&self.fetcher, &self.issuer).await?;
                provider.needed("jwks_uri", provider.jwks_uri.as_deref())?.to_owned()
            }
        };
        let answer = self.fetcher.get(&url, &http::HeaderMap::new()).await?;
        let set: Option<KeySet> = answer.and_then(|answer| answer.json());
        let set = set.ok_or_else(|| unavailable(&url, "there is no key set there"))?;
        // One key of a kind that is not known must not sink the others.
        Ok(set.keys.iter().filter_map(Key::read).collect())
    }
}

impl Key {
    fn read(jwk: &Value) -> Option<Self> {
        if jwk.get("use").is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let key = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?;
        Some(Self {
            id: jwk["kid"].as_str().map(Into::into),
            algorithm: jwk.get("alg").cloned(),
            key,
        })
    }
}
