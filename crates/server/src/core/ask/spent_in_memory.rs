//! The record of spent flows for a server that shares none, within its memory budget.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use compere_seal::Clock;
use compere_transport::__private::lock;

use super::SpentFlows;
use crate::core::{Budget, Charge, Standing, StoreError, StoreFuture};

/// What an entry takes beside its text.
const OVERHEAD: usize = 256;

pub(crate) struct MemorySpentFlows {
    budget: Budget,
    clock: Arc<dyn Clock>,
    spent: Mutex<Entries>,
    notes: Arc<Mutex<Entries>>,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Arc<str>, Entry>,
    expiries: BTreeSet<(SystemTime, Arc<str>)>,
    /// How many entries each principal has.
    by_caller: HashMap<Arc<str>, usize>,
}

struct Entry {
    caller: Option<Arc<str>>,
    text: Box<str>,
    expires: SystemTime,
    _charge: Charge,
}

impl Entries {
    fn insert(&mut self, key: Arc<str>, entry: Entry) {
        self.remove(&key);
        self.expiries.insert((entry.expires, key.clone()));
        if let Some(caller) = &entry.caller {
            *self.by_caller.entry(caller.clone()).or_default() += 1;
        }
        self.by_key.insert(key, entry);
    }

    fn remove(&mut self, key: &str) -> Option<Entry> {
        let (key, entry) = self.by_key.remove_entry(key)?;
        self.expiries.remove(&(entry.expires, key));
        if let Some(caller) = &entry.caller
            && let Some(count @ 2..) = self.by_caller.remove(caller)
        {
            self.by_caller.insert(caller.clone(), count - 1);
        }
        // The budget does not count room that is empty.
        self.by_key.shrink_to(4 * self.by_key.len());
        Some(entry)
    }

    /// How many entries there must be room for if `caller` adds one. A principal leaves the others a
    /// third of what it has.
    fn room_needed_by(&self, caller: Option<&str>) -> usize {
        let own = caller.and_then(|caller| self.by_caller.get(caller));
        self.by_key.len() + 1 + own.map_or(0, |count| count / 3)
    }

    fn text(&self, key: &str) -> Option<String> {
        Some(self.by_key.get(key)?.text.to_string())
    }
}

impl MemorySpentFlows {
    pub(crate) fn new(budget: Budget, clock: Arc<dyn Clock>) -> Self {
        Self { budget, clock, spent: Mutex::default(), notes: Arc::default() }
    }

    /// Locks `entries`, without those that have expired.
    fn live<'a>(&self, entries: &'a Mutex<Entries>) -> MutexGuard<'a, Entries> {
        let now = self.clock.now();
        let mut entries = lock(entries);
        while let Some((_, key)) = entries.expiries.first().filter(|(end, _)| *end < now).cloned() {
            entries.remove(&key);
        }
        entries
    }

    fn claim_now(
        &self,
        caller: Option<&str>,
        key: &str,
        claimant: &str,
        keep: Duration,
    ) -> Result<String, StoreError> {
        // Forgetting a key would let its flow run again, so these never give way. They take at
        // most half of the budget, which leaves other work its room.
        if self.live(&self.spent).room_needed_by(caller) * OVERHEAD > self.budget.limit() / 2 {
            return Err(StoreError::Full("memory_budget"));
        }
        let mut charge = self.budget.charge_to(caller);
        charge.try_resize_for_call(OVERHEAD)?;
        let mut entry = Entry {
            caller: caller.map(Arc::from),
            text: claimant.into(),
            expires: self.clock.now() + keep,
            _charge: charge,
        };
        let mut spent = self.live(&self.spent);
        if let Some(first) = spent.remove(key) {
            entry = Entry { expires: first.expires.max(entry.expires), ..first };
        }
        let claimant = entry.text.to_string();
        spent.insert(key.into(), entry);
        Ok(claimant)
    }

    fn set_note_now(
        &self,
        caller: Option<&str>,
        key: &str,
        text: &str,
        keep: Duration,
    ) -> Result<(), StoreError> {
        let key = Arc::<str>::from(key);
        let mut charge = self.budget.charge_to(caller);
        charge.try_resize_for_call(2 * OVERHEAD + text.len())?;
        let (notes, offered) = (Arc::downgrade(&self.notes), key.clone());
        let mut live = self.live(&self.notes);
        // A client that needs a result comes back for it within seconds, so the oldest go first.
        charge.offer(Standing::Unattended, move || {
            notes.upgrade().is_none_or(|notes| lock(&notes).remove(&offered).is_some())
        });
        live.insert(
            key,
            Entry {
                caller: caller.map(Arc::from),
                text: text.into(),
                expires: self.clock.now() + keep,
                _charge: charge,
            },
        );
        Ok(())
    }
}

impl SpentFlows for MemorySpentFlows {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        let own = crate::core::hex(&compere_seal::random::<16>());
        Box::pin(ready(self.claim_now(None, key, &own, keep).map(|claimant| claimant == own)))
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        Box::pin(ready(Ok(self.live(&self.spent).by_key.contains_key(key))))
    }

    fn claim<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        claimant: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, String> {
        Box::pin(ready(self.claim_now(caller, key, claimant, keep)))
    }

    fn claimant<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        Box::pin(ready(Ok(self.live(&self.spent).text(key))))
    }

    fn set_note<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        text: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        Box::pin(ready(self.set_note_now(caller, key, text, keep)))
    }

    fn note<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        Box::pin(ready(Ok(self.live(&self.notes).text(key))))
    }
}

#[cfg(test)]
mod tests {
    use compere_seal::SystemClock;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    fn store() -> MemorySpentFlows {
        MemorySpentFlows::new(Budget::new(1 << 20), Arc::new(SystemClock))
    }

    #[test]
    fn one_principal_cannot_take_all_the_room_for_confirmations() {
        let store = store();
        let claim = |caller, key: &str| store.claim_now(Some(caller), key, "claim", LONG);
        assert!((0..5000).any(|number| claim("careless", &number.to_string()).is_err()));
        claim("careful", "another").unwrap();
    }

    #[test]
    fn the_results_of_the_principal_who_has_most_go_first() {
        let store = store();
        let text = "x".repeat(10_000);
        store.set_note_now(Some("careful"), "oldest", &text, LONG).unwrap();
        for number in 0..500 {
            store.set_note_now(Some("careless"), &number.to_string(), &text, LONG).unwrap();
        }
        let notes = store.live(&store.notes);
        assert!(notes.text("oldest").is_some() && notes.text("0").is_none());
    }
}
