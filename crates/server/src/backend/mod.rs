//! What the replicas of a [`Fleet`](crate::Fleet) keep in common, for those who write a backend.
//!
//! A backend stores and carries strings, and knows no MCP. The server makes every key, starting
//! with its audience, and puts a format version in every value. Whatever is stored expires. When a
//! backend is down, each method must fail within a second or two, and work again when it is back.
//!
//! The module `contract`, of the `backend-contract` feature, tests a backend against these rules.

#[cfg(feature = "backend-contract")]
pub mod contract;
#[cfg(test)]
pub(crate) mod laggy;
mod memory;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::stream::BoxStream;

pub use self::memory::MemoryBackend;
pub use crate::core::{SpentFlows, StoreError, StoreFuture};
pub use crate::fleet::key_prefix;

/// All that a fleet shares.
pub trait Backend: Sessions + Bus + Streams + SpentFlows {}

impl<B: Sessions + Bus + Streams + SpentFlows> Backend for B {}

/// The rows of legacy sessions. A row is a map of fields, and is never empty. A backend that is full
/// may drop rows early; the field `owner` says which of them are one caller's.
pub trait Sessions: Send + Sync + 'static {
    /// Makes the row `key`, which goes after `keep` unless it is loaded.
    fn create<'a>(
        &'a self,
        key: &'a str,
        row: &'a BTreeMap<String, String>,
        keep: Duration,
    ) -> StoreFuture<'a, ()>;

    /// The row `key`, if there is one. It is then kept for `keep` from now.
    fn load<'a>(
        &'a self,
        key: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, Option<BTreeMap<String, String>>>;

    /// Sets one field of the row `key`, or with `None` removes that field, and leaves the others
    /// alone. If there is no such row, this must not make one.
    fn set<'a>(
        &'a self,
        key: &'a str,
        field: &'a str,
        value: Option<&'a str>,
    ) -> StoreFuture<'a, ()>;

    /// Removes the row `key`.
    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()>;
}

/// Carries events between replicas.
pub trait Bus: Send + Sync + 'static {
    /// Sends `event` to every stream that is subscribed to `topic` now.
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> StoreFuture<'a, ()>;

    /// The events of `topics`, in order, from the moment that this returns. The stream must end as
    /// soon as it may have missed one, even if that is only because it cannot reach the backend.
    fn subscribe<'a>(&'a self, topics: &'a [String])
    -> StoreFuture<'a, BoxStream<'static, String>>;

    /// Finds what is wrong with how the whole backend is set up, for the service whose keys start
    /// with `key_prefix`. A replica asks when it starts and every ten seconds, logs what is new, and
    /// reports it in its readiness check.
    fn check<'a>(&'a self, key_prefix: &'a str) -> StoreFuture<'a, Vec<Problem>> {
        let _ = key_prefix;
        Box::pin(std::future::ready(Ok(Vec::new())))
    }
}

/// Something wrong with a backend that can be reached.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// One word for it, which anyone may read in the readiness check.
    pub name: &'static str,
    /// What is wrong and how to fix it, for the log.
    pub advice: String,
}

impl Problem {
    /// Makes one from its fields.
    pub fn new(name: &'static str, advice: impl Into<String>) -> Self {
        Self { name, advice: advice.into() }
    }
}

/// Logs of what was sent on legacy streams, so that another replica can go on with one.
pub trait Streams: Send + Sync + 'static {
    /// Adds `entry`, if one is given, to the log `key`, which is made if need be. The log then goes
    /// after `keep`. It may drop all but its newest 1,024 entries.
    fn append<'a>(
        &'a self,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()>;

    /// As [`append`](Self::append), for a backend that shares its room out. `caller` is the id of the
    /// principal whose log it is.
    fn append_for<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        let _ = caller;
        self.append(key, entry, keep)
    }

    /// Some or all of the entries after the cursor `after`, oldest first and each after its cursor,
    /// or `None` if there is no such log. Cursors only grow, even when a log expires and is made
    /// again.
    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> StoreFuture<'a, Option<Vec<(String, String)>>>;
}
