//! Where tasks are kept, and the only way that replicas hear of each other's.

use std::sync::Arc;
use std::time::Duration;

use compere_server::{BoxFuture, Charge, StoreError};

/// Records that expire, each with a revision and a lease.
///
/// A record is text that the store need not read. All times run on the store's own clock, so the
/// replicas' clocks need not agree. An `id` is always 32 hex digits. Test a store with
/// `check_store`, of the `store-contract` feature.
///
/// ```
/// use std::time::Duration;
///
/// use compere_ext_tasks::{MemoryStore, TaskStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), compere_server::StoreError> {
/// let (store, id) = (MemoryStore::new(), &"0".repeat(32));
/// store.create(id, "first", Duration::from_secs(60), Duration::from_secs(5)).await?;
/// let seen = store.load(id).await?.expect("it was just made");
/// assert!(store.replace(id, seen.revision, "second").await?);
/// assert!(!store.replace(id, seen.revision, "too late").await?);
/// # Ok(())
/// # }
/// ```
pub trait TaskStore: Send + Sync + 'static {
    /// Adds a record under a new `id`. It is gone after `ttl` and no sooner, and is leased for
    /// `lease`. Once this returns, every replica can load it.
    fn create<'a>(
        &'a self,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> BoxFuture<'a, Result<(), StoreError>>;

    /// As [`create`](Self::create), for a store that shares its room out. `owner` stands for one
    /// principal, and is hex digits, or empty for the anonymous callers.
    fn create_for<'a>(
        &'a self,
        owner: &'a str,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        let _ = owner;
        self.create(id, record, ttl, lease)
    }

    /// The record as it is now, unless it has expired or never was.
    fn load<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Option<Stored>, StoreError>>;

    /// Replaces the record and gives it a new revision, if it is there and still at `revision`.
    /// Of any number of calls at once with one revision, exactly one may get `true`. The expiry and
    /// the lease stay as they are.
    fn replace<'a>(
        &'a self,
        id: &'a str,
        revision: u64,
        record: &'a str,
    ) -> BoxFuture<'a, Result<bool, StoreError>>;

    /// Leases the record for `lease` from now, if it is there, even if its lease has run out. The
    /// revision and the expiry stay as they are.
    fn renew<'a>(&'a self, id: &'a str, lease: Duration) -> BoxFuture<'a, Result<(), StoreError>>;

    /// Says that the task has ended, and that its client has fetched it. The store may then drop it
    /// before its `ttl`, to make room. The default keeps it.
    fn release<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<(), StoreError>> {
        let _ = id;
        Box::pin(std::future::ready(Ok(())))
    }

    /// Gives a record that was just made its `charge`, which a store in this process keeps at the
    /// record's size. The default drops it.
    fn attach_charge(&self, id: &str, charge: Charge) {
        let _ = (id, charge);
    }

    /// Waits until the record is no longer at `revision`, and not at all if that is so already.
    ///
    /// It may return early, since the caller then loads the record to see. So the default, which
    /// waits a quarter of a second, is right for a store that cannot announce changes. The caller
    /// also stops waiting by itself, so a lost announcement or an expiry only delays it.
    fn changed<'a>(&'a self, id: &'a str, revision: u64) -> BoxFuture<'a, ()> {
        let _ = (id, revision);
        Box::pin(tokio::time::sleep(Duration::from_millis(250)))
    }
}

/// A record, as a store has it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The text that was last written.
    pub record: String,
    /// A number that this record has had with no earlier write.
    pub revision: u64,
    /// Whether its lease still runs.
    pub is_leased: bool,
}

impl Stored {
    /// Makes one from its fields.
    pub fn new(record: impl Into<String>, revision: u64, is_leased: bool) -> Self {
        Self { record: record.into(), revision, is_leased }
    }
}

impl<S: TaskStore + ?Sized> TaskStore for Arc<S> {
    fn create<'a>(
        &'a self,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        S::create(self, id, record, ttl, lease)
    }

    fn create_for<'a>(
        &'a self,
        owner: &'a str,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        S::create_for(self, owner, id, record, ttl, lease)
    }

    fn load<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        S::load(self, id)
    }

    fn replace<'a>(
        &'a self,
        id: &'a str,
        revision: u64,
        record: &'a str,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        S::replace(self, id, revision, record)
    }

    fn renew<'a>(&'a self, id: &'a str, lease: Duration) -> BoxFuture<'a, Result<(), StoreError>> {
        S::renew(self, id, lease)
    }

    fn release<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<(), StoreError>> {
        S::release(self, id)
    }

    fn attach_charge(&self, id: &str, charge: Charge) {
        S::attach_charge(self, id, charge);
    }

    fn changed<'a>(&'a self, id: &'a str, revision: u64) -> BoxFuture<'a, ()> {
        S::changed(self, id, revision)
    }
}
