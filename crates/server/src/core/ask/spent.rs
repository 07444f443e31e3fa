//! The record of flows whose body has started, which keeps it from starting twice.

use std::collections::{HashSet, VecDeque};
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use compere_seal::Clock;
use compere_transport::__private::lock;

use crate::core::{StoreError, StoreFuture};

/// A set of keys that expire. When it fails, the call is refused: a body never runs unguarded.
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
}

pub(crate) struct MemorySpentFlows {
    limit: usize,
    clock: Arc<dyn Clock>,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    keys: HashSet<Arc<str>>,
    /// One server keeps every key equally long, so the oldest expires first.
    expiries: VecDeque<(SystemTime, Arc<str>)>,
}

impl MemorySpentFlows {
    pub(crate) fn new(limit: usize, clock: Arc<dyn Clock>) -> Self {
        Self { limit, clock, records: Mutex::default() }
    }

    fn insert(&self, key: &str, keep: Duration) -> Result<bool, StoreError> {
        let now = self.clock.now();
        let Records { keys, expiries } = &mut *lock(&self.records);
        while let Some((_, expired)) = expiries.pop_front_if(|(expires, _)| *expires < now) {
            keys.remove(&expired);
        }
        if keys.contains(key) {
            return Ok(false);
        }
        // Forgetting a key to make room would let its flow run again.
        if keys.len() >= self.limit {
            return Err(StoreError::Full("max_spent_flows"));
        }
        let key: Arc<str> = key.into();
        expiries.push_back((now + keep, key.clone()));
        Ok(keys.insert(key))
    }
}

impl SpentFlows for MemorySpentFlows {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        Box::pin(ready(self.insert(key, keep)))
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        Box::pin(ready(Ok(lock(&self.records).keys.contains(key))))
    }
}
