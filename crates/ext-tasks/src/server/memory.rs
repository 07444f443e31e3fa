//! The default store: one process, within the server's memory budget.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::lock;
use compere_server::{BoxFuture, Charge, Standing, StoreError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{LONGEST, Stored, TaskStore};

/// The least that a record counts for. So a task in a full store can still be marked as failed.
pub(super) const LEAST_SIZE: usize = 2048;

/// Keeps tasks in this process. Its clones share them.
///
/// The records count against the server's memory budget. When that needs room, those that were fetched
/// go. Any other is kept until its time, and a new task is refused.
#[derive(Clone, Default)]
pub struct MemoryStore {
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
struct Records {
    by_id: HashMap<Arc<str>, Entry>,
    expiries: BTreeSet<(Instant, Arc<str>)>,
}

struct Entry {
    record: String,
    revision: watch::Sender<u64>,
    expires: Instant,
    leased_until: Instant,
    /// It has a lock of its own, since making room takes the lock of the records.
    charge: Option<Arc<Mutex<Charge>>>,
}

impl Records {
    fn remove(&mut self, id: &str) {
        if let Some((id, entry)) = self.by_id.remove_entry(id) {
            self.expiries.remove(&(entry.expires, id));
        }
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// The records that have not expired.
    fn live(&self) -> MutexGuard<'_, Records> {
        let mut records = lock(&self.records);
        let now = Instant::now();
        while let Some((_, id)) = records.expiries.first().filter(|(end, _)| *end <= now).cloned() {
            records.remove(&id);
        }
        records
    }

    fn charge_of(&self, id: &str) -> Option<Arc<Mutex<Charge>>> {
        self.live().by_id.get(id)?.charge.clone()
    }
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
            let entry = Entry {
                record: record.to_owned(),
                revision: watch::Sender::new(0),
                expires: after(ttl),
                leased_until: after(lease),
                charge: None,
            };
            records.expiries.insert((entry.expires, id.clone()));
            records.by_id.insert(id, entry);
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
            let charge = self.charge_of(id);
            let mut charge = charge.as_deref().map(lock);
            let is_current = |entry: &&mut Entry| *entry.revision.borrow() == revision;
            if self.live().by_id.get_mut(id).filter(is_current).is_none() {
                return Ok(false);
            }
            if let Some(charge) = &mut charge {
                charge.try_resize(record.len().max(LEAST_SIZE))?;
            }
            let mut records = self.live();
            let Some(entry) = records.by_id.get_mut(id).filter(is_current) else {
                return Ok(false);
            };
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

    fn release<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<(), StoreError>> {
        if let Some(charge) = self.charge_of(id) {
            let (records, id) = (Arc::downgrade(&self.records), id.to_owned());
            lock(&charge).offer(Standing::Unattended, move || {
                if let Some(records) = records.upgrade() {
                    lock(&records).remove(&id);
                }
                true
            });
        }
        Box::pin(ready(Ok(())))
    }

    fn attach_charge(&self, id: &str, charge: Charge) {
        if let Some(entry) = self.live().by_id.get_mut(id) {
            entry.charge = Some(Arc::new(Mutex::new(charge)));
        }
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

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
