//! Keys that an application keeps itself, as in its database.

use std::fmt;
use std::time::Duration;

use compere_types::Principal;
use futures_util::FutureExt;

use super::{Audiences, Rejection, Verifier};
use crate::BoxFuture;

type LookUp = dyn Fn(String) -> BoxFuture<'static, Result<Principal, Rejection>> + Send + Sync;

/// API keys, sent as bearer tokens, whose owners an async function looks up.
///
/// The function is asked on every request, so a key stops working as soon as it is deleted. It is also
/// asked every ten seconds for an open stream of changes, which ends if the answer differs. With
/// `Ok(None)` the caller gets a 401. With an error it gets a 503, and the error goes to the log.
///
/// ```
/// use compere_auth::ApiKeys;
/// use compere_types::Principal;
///
/// # async fn owner_in_database(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
/// let keys = ApiKeys::new(|key| async move {
///     // Store and compare only a key's digest, so that neither a backup nor a timing gives it away.
///     let owner = owner_in_database(&ApiKeys::digest(&key)).await?;
///     Ok::<_, std::io::Error>(owner.map(Principal::new))
/// });
/// ```
pub struct ApiKeys(Box<LookUp>);

impl ApiKeys {
    /// Keys whose owners `look_up` gives.
    pub fn new<F, E>(look_up: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Principal>, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self(Box::new(move |key| {
            Box::pin(look_up(key).map(|found| {
                found.map_err(Rejection::unavailable)?.ok_or(Rejection::Invalid("it is not known"))
            }))
        }))
    }

    /// The SHA-256 of `key`, in URL-safe Base64 with no padding, to store in its place.
    pub fn digest(key: &str) -> String {
        crate::jose::hash(key)
    }
}

impl Verifier for ApiKeys {
    fn verify<'a>(
        &'a self,
        token: &'a str,
        _: &'a Audiences,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        (self.0)(token.to_owned())
    }

    fn recheck_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }
}

impl fmt::Debug for ApiKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiKeys").finish_non_exhaustive()
    }
}
