//! The stored sessions that this process knows. Clients rarely end one, so there is a cap and an
//! expiry.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use compere_transport::__private::lock;
use compere_types::{ErrorObject, Principal};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::SessionKey;
use crate::legacy::{InUse, Session, SessionSettings};

/// Calls of different sessions seldom meet at one lock.
const SHARDS: usize = 64;

/// Sessions, by key. One that is in use is never dropped.
pub(crate) struct SessionTable {
    limit: usize,
    idle_timeout: Duration,
    shards: Box<[Mutex<HashMap<SessionKey, Entry>>]>,
    ages: Mutex<Ages>,
    sweeper: OnceLock<AbortOnDropHandle<()>>,
}

struct Entry {
    session: Arc<Session>,
    principal: Option<Principal>,
}

/// Finds the longest idle session. A call does not touch this, so a time in it may be too early,
/// and is corrected when it comes to the top.
#[derive(Default)]
struct Ages {
    oldest_first: BinaryHeap<Reverse<(Instant, SessionKey)>>,
    count: usize,
}

impl SessionTable {
    pub(crate) fn new(settings: &SessionSettings) -> Arc<Self> {
        Arc::new(Self {
            limit: settings.max_sessions,
            idle_timeout: settings.idle_timeout,
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            ages: Mutex::default(),
            sweeper: OnceLock::new(),
        })
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    /// Keeps `session` under `key` and gives it back, unless another got there first.
    pub(super) fn insert(
        self: &Arc<Self>,
        key: SessionKey,
        session: Arc<Session>,
        principal: Option<&Principal>,
    ) -> Result<InUse, ErrorObject> {
        self.sweeper.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(self), self.idle_timeout)))
        });
        let now = Instant::now();
        // Sessions hold an author's values, so they are dropped after the locks, which come later.
        let _dropped;
        let mut ages = lock(&self.ages);
        _dropped = self.shrink(&mut ages, now, self.limit.saturating_sub(1));
        if ages.count >= self.limit {
            return Err(ErrorObject::internal(format!(
                "Too many sessions: the limit is {}, and all are busy. Try again later, or raise \
                 `max_sessions`.",
                self.limit
            )));
        }
        let mut shard = lock(self.shard(key));
        let entry = shard.entry(key).or_insert_with(|| {
            ages.oldest_first.push(Reverse((now, key)));
            ages.count += 1;
            session.set_key(key);
            Entry { session, principal: principal.cloned() }
        });
        Ok(InUse::new(entry.session.clone()))
    }

    /// The session with that key, if it is alive and is this `principal`'s.
    pub(super) fn find(&self, key: SessionKey, principal: Option<&Principal>) -> Option<InUse> {
        let shard = lock(self.shard(key));
        let entry = shard.get(&key)?;
        let has_expired =
            entry.session.idle_since().is_some_and(|since| since.elapsed() >= self.idle_timeout);
        if has_expired || entry.principal.as_ref() != principal {
            return None;
        }
        Some(InUse::new(entry.session.clone()))
    }

    /// This process's part of a session that is known to exist, and to be this `principal`'s.
    pub(super) fn find_or_insert(
        self: &Arc<Self>,
        key: SessionKey,
        principal: Option<&Principal>,
        make: impl FnOnce() -> Arc<Session>,
    ) -> Result<InUse, ErrorObject> {
        match self.find(key, principal) {
            Some(session) => Ok(session),
            None => self.insert(key, make(), principal),
        }
    }

    /// The session, whoever's it is. This does not count as using it.
    pub(crate) fn peek(&self, key: SessionKey) -> Option<Arc<Session>> {
        Some(lock(self.shard(key)).get(&key)?.session.clone())
    }

    /// The sessions that have a call or a stream open here.
    pub(crate) fn busy(&self) -> Vec<Arc<Session>> {
        let mut busy = Vec::new();
        for shard in &self.shards {
            for entry in lock(shard).values() {
                if entry.session.idle_since().is_none() {
                    busy.push(entry.session.clone());
                }
            }
        }
        busy
    }

    /// Closes the session, and forgets it.
    pub(crate) fn remove(&self, key: SessionKey) {
        let mut ages = lock(&self.ages);
        let Some(entry) = lock(self.shard(key)).remove(&key) else { return };
        ages.count -= 1;
        if ages.oldest_first.len() > 2 * ages.count + SHARDS {
            ages.oldest_first.retain(|Reverse((_, key))| lock(self.shard(*key)).contains_key(key));
        }
        drop(ages);
        entry.session.close();
    }

    pub(crate) fn remove_idle(&self) {
        let _dropped = self.shrink(&mut lock(&self.ages), Instant::now(), 0);
    }

    /// Takes out the sessions that have expired, and then the longest idle until `most` are left.
    fn shrink(&self, ages: &mut Ages, now: Instant, most: usize) -> Vec<Entry> {
        let mut removed = Vec::new();
        let mut busy = Vec::new();
        while let Some(&Reverse((noted, key))) = ages.oldest_first.peek()
            && (ages.count > most || now - noted >= self.idle_timeout)
        {
            ages.oldest_first.pop();
            let mut shard = lock(self.shard(key));
            let Some(entry) = shard.get(&key) else { continue };
            match entry.session.idle_since() {
                None => busy.push(Reverse((now, key))),
                Some(since) if since > noted => ages.oldest_first.push(Reverse((since, key))),
                Some(_) => {
                    removed.extend(shard.remove(&key));
                    ages.count -= 1;
                }
            }
        }
        ages.oldest_first.extend(busy);
        removed
    }

    fn shard(&self, key: SessionKey) -> &Mutex<HashMap<SessionKey, Entry>> {
        &self.shards[usize::from(key.0[0]) % SHARDS]
    }
}

/// Drops sessions soon after they expire, so that what they hold is let go even on a quiet server.
async fn sweep(table: Weak<SessionTable>, idle_timeout: Duration) {
    let pause = (idle_timeout / 4).clamp(Duration::from_millis(250), Duration::from_secs(60));
    loop {
        tokio::time::sleep(pause).await;
        let Some(table) = table.upgrade() else { return };
        let _dropped = table.shrink(&mut lock(&table.ages), Instant::now(), usize::MAX);
    }
}
