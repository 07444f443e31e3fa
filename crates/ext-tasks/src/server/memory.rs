//! The default store: one process, and a bound on its memory.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::lock;
use compere_server::{BoxFuture, StoreError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{LONGEST, Stored, TaskStore};

/// The least that a record counts for. So a task in a full store can still be marked as failed.
const LEAST_SIZE: usize = 2048;

/// Keeps tasks in this process. Its clones share them.
///
/// When it is full it refuses, since a task may not be forgotten before its time.
///
/// ```
/// use compere_ext_tasks::{MemoryStore, Tasks};
///
/// let tasks = Tasks::new().store(MemoryStore::new().max_size(1 << 30));
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    max_size: usize,
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
struct Records {
    by_id: HashMap<Arc<str>, Entry>,
    expiries: BTreeSet<(Instant, Arc<str>)>,
    size: usize,
}

struct Entry {
    record: String,
    revision: watch::Sender<u64>,
    leased_until: Instant,
}

impl MemoryStore {
    /// An empty store of at most 256 MiB.
    pub fn new() -> Self {
        Self { max_size: 256 << 20, records: Arc::default() }
    }

    /// Sets how many bytes the records may take. Each counts for at least 2 KiB.
    #[must_use]
    pub fn max_size(self, max_size: usize) -> Self {
        Self { max_size, ..self }
    }

    /// The records that have not expired.
    fn live(&self) -> MutexGuard<'_, Records> {
        let mut records = lock(&self.records);
        let now = Instant::now();
        let Records { by_id, expiries, size: used } = &mut *records;
        while expiries.first().is_some_and(|(expires, _)| *expires <= now) {
            let expired = expiries.pop_first().and_then(|(_, id)| by_id.remove(&id));
            *used -= expired.map_or(0, |entry| size(&entry.record));
        }
        records
    }

    fn fit(&self, size: usize) -> Result<usize, StoreError> {
        if size <= self.max_size {
            Ok(size)
        } else {
            Err(StoreError::Full("MemoryStore::max_size"))
        }
    }
}

fn size(record: &str) -> usize {
    record.len().max(LEAST_SIZE)
}

fn after(time: Duration) -> Instant {
    Instant::now() + time.min(LONGEST)
}

impl TaskStore for MemoryStore {
    fn create<'a>(
        &'a self,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let mut records = self.live();
            let id = Arc::<str>::from(id);
            records.size = self.fit(records.size + size(record))?;
            records.expiries.insert((after(ttl), id.clone()));
            let record = record.to_owned();
            let revision = watch::Sender::new(0);
            records.by_id.insert(id, Entry { record, revision, leased_until: after(lease) });
            Ok(())
        })
    }

    fn load<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        let stored = self.live().by_id.get(id).map(|entry| {
            let is_leased = Instant::now() < entry.leased_until;
            Stored::new(&entry.record, *entry.revision.borrow(), is_leased)
        });
        Box::pin(ready(Ok(stored)))
    }

    fn replace<'a>(
        &'a self,
        id: &'a str,
        revision: u64,
        record: &'a str,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(async move {
            let Records { by_id, size: used, .. } = &mut *self.live();
            let entry = by_id.get_mut(id).filter(|entry| *entry.revision.borrow() == revision);
            let Some(entry) = entry else { return Ok(false) };
            *used = self.fit(*used - size(&entry.record) + size(record))?;
            entry.record = record.to_owned();
            entry.revision.send_replace(revision + 1);
            Ok(true)
        })
    }

    fn renew<'a>(&'a self, id: &'a str, lease: Duration) -> BoxFuture<'a, Result<(), StoreError>> {
        if let Some(entry) = self.live().by_id.get_mut(id) {
            entry.leased_until = after(lease);
        }
        Box::pin(ready(Ok(())))
    }

    fn changed<'a>(&'a self, id: &'a str, revision: u64) -> BoxFuture<'a, ()> {
        let revisions = self.live().by_id.get(id).map(|entry| entry.revision.subscribe());
        Box::pin(async move {
            if let Some(mut revisions) = revisions {
                // An error means that the record is gone, which is a change too.
                let _ = revisions.wait_for(|now| *now != revision).await;
            }
        })
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("max_size", &self.max_size).finish_non_exhaustive()
    }
}
