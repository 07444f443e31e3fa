//! The record of flows whose body has started, which keeps it from starting twice.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::core::StoreFuture;

/// A set of keys that expire. When it fails, the call is refused: a body never runs unguarded.
///
/// The first two methods are enough to run each body at most once. With the rest, a round that is
/// sent again gets the first result, and the replicas' clocks do not matter.
///
/// A `caller` is the id of a principal, for a store that shares its room out.
pub trait SpentFlows: Send + Sync + 'static {
    /// Adds `key` for at least `keep`, and says whether it was new. Of any number of calls at once
    /// with one key, exactly one may get `true`.
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool>;

    /// Whether `key` is in the set.
    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool>;

    /// Names the stretch of time in which the store has lost no key. A flow is sealed with the name
    /// that it started under, and is refused under any other, since its record may be among the lost.
    ///
    /// After a loss the name must be one that was never used. Otherwise it must stay for at least
    /// `keep` from now, and may be stored at `key`. The default suits a store that never loses one.
    fn epoch<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, String> {
        let _ = (key, keep);
        Box::pin(ready(Ok(String::new())))
    }

    /// As [`spend`](Self::spend), but it stores `claimant` with a new key, and gives the claimant
    /// that the key has. Old or new, the key then stays for at least `keep` from now. The claimant
    /// of a key that has none is empty.
    fn claim<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        claimant: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, String> {
        let _ = caller;
        Box::pin(async move {
            let is_new = self.spend(key, keep).await?;
            Ok(if is_new { claimant.to_owned() } else { String::new() })
        })
    }

    /// The claimant of `key`, if that is in the set.
    fn claimant<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        Box::pin(async move { Ok(self.is_spent(key).await?.then(String::new)) })
    }

    /// Keeps `text` at `key` for `keep`, in place of any other. Unlike a spent key, a note may be
    /// dropped early to make room. The default keeps none.
    fn set_note<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        text: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        let _ = (caller, key, text, keep);
        Box::pin(ready(Ok(())))
    }

    /// The note at `key`.
    fn note<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        let _ = key;
        Box::pin(ready(Ok(None)))
    }

    /// The time on the clock by which keys expire. With `None`, the replicas' clocks must agree
    /// with that to within a `round_timeout`.
    fn time(&self) -> StoreFuture<'_, Option<SystemTime>> {
        Box::pin(ready(Ok(None)))
    }
}

impl<S: SpentFlows + ?Sized> SpentFlows for Arc<S> {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        S::spend(self, key, keep)
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        S::is_spent(self, key)
    }

    fn epoch<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, String> {
        S::epoch(self, key, keep)
    }

    fn claim<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        claimant: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, String> {
        S::claim(self, caller, key, claimant, keep)
    }

    fn claimant<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        S::claimant(self, key)
    }

    fn set_note<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        text: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        S::set_note(self, caller, key, text, keep)
    }

    fn note<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        S::note(self, key)
    }

    fn time(&self) -> StoreFuture<'_, Option<SystemTime>> {
        S::time(self)
    }
}
