//! What the replicas of a [`Fleet`](crate::Fleet) keep in common, for those who write a backend.
//!
//! A backend stores and carries strings, and knows no MCP. The server makes every key, starting
//! with its audience, and puts a format version in every value. Whatever is stored expires. When a
//! backend is down, each method must fail within a second or two, and work again when it is back.
//!
//! The module `contract`, of the `backend-contract` feature, tests a backend against these rules.

#[cfg(feature = "backend-contract")]
pub mod contract;
mod memory;
mod spent;

use std::collections::BTreeMap;
use std::time::Duration;

use compere_transport::BoxFuture;
use compere_types::ErrorObject;
use futures_util::stream::BoxStream;

pub use self::memory::MemoryBackend;
pub(crate) use self::spent::MemorySpentFlows;
pub use self::spent::SpentFlows;
pub use crate::fleet::key_prefix;

/// What a backend's methods give.
pub type Stored<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// All that a fleet shares.
pub trait Backend: Sessions + Bus + Streams + SpentFlows {}

impl<B: Sessions + Bus + Streams + SpentFlows> Backend for B {}

/// The rows of legacy sessions. A row is a map of fields, and is never empty.
pub trait Sessions: Send + Sync + 'static {
    /// Makes the row `key`, which goes after `keep` unless it is loaded.
    fn create<'a>(
        &'a self,
        key: &'a str,
        row: &'a BTreeMap<String, String>,
        keep: Duration,
    ) -> Stored<'a, ()>;

    /// The row `key`, if there is one. It is then kept for `keep` from now.
    fn load<'a>(
        &'a self,
        key: &'a str,
        keep: Duration,
    ) -> Stored<'a, Option<BTreeMap<String, String>>>;

    /// Sets one field of the row `key`, or with `None` removes that field, and leaves the others
    /// alone. If there is no such row, this must not make one.
    fn set<'a>(&'a self, key: &'a str, field: &'a str, value: Option<&'a str>) -> Stored<'a, ()>;

    /// Removes the row `key`.
    fn remove<'a>(&'a self, key: &'a str) -> Stored<'a, ()>;
}

/// Carries events between replicas.
pub trait Bus: Send + Sync + 'static {
    /// Sends `event` to every stream that is subscribed to `topic` now.
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> Stored<'a, ()>;

    /// The events of `topics`, in order, from the moment that this returns. The stream must end as
    /// soon as it may have missed one, even if that is only because it cannot reach the backend.
    fn subscribe<'a>(&'a self, topics: &'a [String]) -> Stored<'a, BoxStream<'static, String>>;
}

/// Logs of what was sent on legacy streams, so that another replica can go on with one.
pub trait Streams: Send + Sync + 'static {
    /// Adds `entry`, if one is given, to the log `key`, which is made if need be. The log then goes
    /// after `keep`. It may drop all but its newest 1,024 entries.
    fn append<'a>(&'a self, key: &'a str, entry: Option<&'a str>, keep: Duration)
    -> Stored<'a, ()>;

    /// Some or all of the entries after the cursor `after`, oldest first and each after its cursor,
    /// or `None` if there is no such log. Cursors only grow, even when a log expires and is made
    /// again.
    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> Stored<'a, Option<Vec<(String, String)>>>;
}

/// Why a store could not do its work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It has no room. The text names the setting that gives it more.
    #[error("it is full; raise `{0}`")]
    Full(&'static str),
    /// It cannot be reached. The cause goes only to the log.
    #[error("it is unavailable: {0}")]
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
}

impl StoreError {
    /// Logs the cause, and gives the error for a client. `consequence` is its first sentence.
    pub fn refuse(&self, consequence: &str) -> ErrorObject {
        tracing::error!(error = %self, "A store failed");
        ErrorObject::internal(match self {
            Self::Full(setting) => {
                format!(
                    "{consequence} The server's store is full: try again later, or raise `{setting}`."
                )
            }
            Self::Unavailable(_) => {
                format!("{consequence} The server's store is unavailable: try again later.")
            }
        })
    }
}
