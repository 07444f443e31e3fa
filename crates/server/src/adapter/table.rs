//! This process's legacy sessions over HTTP. Clients rarely end one, so it has a cap and an expiry.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::lock;
use compere_types::{ErrorObject, Principal};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Session;

/// Calls of different sessions seldom meet at one lock.
const SHARDS: usize = 64;

/// Legacy sessions, by id. A session with a call or a stream open is never dropped.
pub(crate) struct Table {
    limit: usize,
    idle_timeout: Duration,
    shards: Box<[Mutex<HashMap<SessionKey, Row>>]>,
    ages: Mutex<Ages>,
}

struct Row {
    session: Arc<Session>,
    principal: Option<Principal>,
    used: Instant,
}

/// Finds the longest idle session. A call does not touch this, so an entry's time may be stale, and
/// is mended when it comes to the top.
#[derive(Default)]
struct Ages {
    oldest_first: BinaryHeap<Reverse<(Instant, SessionKey)>>,
    count: usize,
}

impl Row {
    /// Whatever works for a session holds a handle to it.
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.session) > 1
    }

    fn idle_since(&self) -> Instant {
        self.session.last_ended().map_or(self.used, |ended| ended.max(self.used))
    }
}

impl Table {
    pub(crate) fn new(limit: usize, idle_timeout: Duration) -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { limit, idle_timeout, shards, ages: Mutex::default() }
    }

    /// Keeps `session` under `id` and gives it back, unless another got there first.
    pub(super) fn insert(
        &self,
        id: SessionKey,
        session: Arc<Session>,
        principal: Option<&Principal>,
    ) -> Result<Arc<Session>, ErrorObject> {
        let now = Instant::now();
        let mut ages = lock(&self.ages);
        self.make_room(&mut ages, now);
        if ages.count >= self.limit {
            return Err(ErrorObject::internal(format!(
                "Too many sessions: the limit is {}, and all are busy. Try again later, or raise \
                 `max_sessions`.",
                self.limit
            )));
        }
        let mut shard = lock(self.shard(id));
        let row = shard.entry(id).or_insert_with(|| {
            ages.oldest_first.push(Reverse((now, id)));
            ages.count += 1;
            let _ = session.key.set(id);
            Row { session, principal: principal.cloned(), used: now }
        });
        row.used = now;
        Ok(row.session.clone())
    }

    /// The session, whoever's it is, for news that another replica has already checked.
    pub(crate) fn peek(&self, id: SessionKey) -> Option<Arc<Session>> {
        Some(lock(self.shard(id)).get(&id)?.session.clone())
    }

    /// The session with that id, if it is alive and is this `principal`'s.
    pub(super) fn find(
        &self,
        id: SessionKey,
        principal: Option<&Principal>,
    ) -> Option<Arc<Session>> {
        let now = Instant::now();
        let mut shard = lock(self.shard(id));
        let row = shard.get_mut(&id).filter(|row| row.principal.as_ref() == principal)?;
        (row.is_busy() || now - row.idle_since() < self.idle_timeout).then(|| {
            row.used = now;
            row.session.clone()
        })
    }

    /// The sessions that have a call or a stream open here.
    pub(crate) fn busy(&self) -> Vec<SessionKey> {
        let mut busy = Vec::new();
        for shard in &self.shards {
            busy.extend(lock(shard).iter().filter(|(_, row)| row.is_busy()).map(|(id, _)| *id));
        }
        busy
    }

    /// Closes the session, and forgets it.
    pub(crate) fn remove(&self, id: SessionKey) {
        let mut ages = lock(&self.ages);
        let Some(row) = lock(self.shard(id)).remove(&id) else { return };
        row.session.close();
        ages.count -= 1;
        if ages.oldest_first.len() > 2 * ages.count + SHARDS {
            ages.oldest_first.retain(|Reverse((_, id))| lock(self.shard(*id)).contains_key(id));
        }
    }

    /// Drops the sessions that have expired and, if the table is full, the longest idle one.
    fn make_room(&self, ages: &mut Ages, now: Instant) {
        let mut busy = Vec::new();
        while let Some(&Reverse((noted, id))) = ages.oldest_first.peek()
            && (ages.count >= self.limit || now - noted >= self.idle_timeout)
        {
            ages.oldest_first.pop();
            let mut shard = lock(self.shard(id));
            match shard.get_mut(&id) {
                None => {}
                Some(row) if row.is_busy() => {
                    row.used = now;
                    busy.push(Reverse((now, id)));
                }
                Some(row) if row.idle_since() > noted => {
                    ages.oldest_first.push(Reverse((row.idle_since(), id)))
                }
                Some(_) => {
                    shard.remove(&id);
                    ages.count -= 1;
                }
            }
        }
        ages.oldest_first.extend(busy);
    }

    fn shard(&self, id: SessionKey) -> &Mutex<HashMap<SessionKey, Row>> {
        &self.shards[usize::from(id.0[0]) % SHARDS]
    }
}

/// What a session is filed under. For all but a sealed session, it is the id that the client holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SessionKey([u8; 16]);

impl SessionKey {
    pub(super) fn random() -> Self {
        Self(compere_seal::random())
    }

    /// The key of a sealed id.
    pub(super) fn of(sealed: &str) -> Self {
        let digest = compere_seal::digest(&[sealed.as_bytes()]);
        Self(std::array::from_fn(|index| digest[index]))
    }

    pub(super) fn parse(id: &str) -> Option<Self> {
        u128::from_str_radix(id, 16)
            .ok()
            .filter(|_| id.len() == 32)
            .map(|key| Self(key.to_be_bytes()))
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
