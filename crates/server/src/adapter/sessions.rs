//! The table of legacy sessions over HTTP. Clients rarely end one, so it has a cap and an expiry.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::lock;
use compere_types::{ErrorObject, Principal};
use tokio::time::Instant;

use super::Session;

/// Calls of different sessions seldom meet at one lock.
const SHARDS: usize = 64;

/// Legacy sessions, by id. A session with a call or a stream open is never dropped.
pub struct Sessions {
    limit: usize,
    idle_timeout: Duration,
    shards: Box<[Mutex<HashMap<u128, Row>>]>,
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
    oldest_first: BinaryHeap<Reverse<(Instant, u128)>>,
    count: usize,
}

impl Row {
    /// Whatever works for a session holds a handle to it.
    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.session) > 1
    }
}

impl Sessions {
    pub(crate) fn new(limit: usize, idle_timeout: Duration) -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { limit, idle_timeout, shards, ages: Mutex::default() }
    }

    /// Keeps `session` for `principal`, and gives its id.
    ///
    /// # Errors
    /// If the table is full of sessions that are all busy.
    pub fn insert(
        &self,
        session: Arc<Session>,
        principal: Option<&Principal>,
    ) -> Result<String, ErrorObject> {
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
        let id = u128::from_be_bytes(compere_seal::random());
        lock(self.shard(id)).insert(id, Row { session, principal: principal.cloned(), used: now });
        ages.oldest_first.push(Reverse((now, id)));
        ages.count += 1;
        Ok(format!("{id:032x}"))
    }

    /// The session with that id, if it is alive and is this `principal`'s.
    pub fn find(&self, id: &str, principal: Option<&Principal>) -> Option<Arc<Session>> {
        let (id, now) = (parse(id)?, Instant::now());
        let mut shard = lock(self.shard(id));
        let row = shard.get_mut(&id).filter(|row| row.principal.as_ref() == principal)?;
        (row.is_busy() || now - row.used < self.idle_timeout).then(|| {
            row.used = now;
            row.session.clone()
        })
    }

    /// Ends the session with that id, and says whether this `principal` had one.
    pub fn remove(&self, id: &str, principal: Option<&Principal>) -> bool {
        let (Some(session), Some(id)) = (self.find(id, principal), parse(id)) else { return false };
        session.close();
        let mut ages = lock(&self.ages);
        ages.count -= usize::from(lock(self.shard(id)).remove(&id).is_some());
        if ages.oldest_first.len() > 2 * ages.count + SHARDS {
            ages.oldest_first.retain(|Reverse((_, id))| lock(self.shard(*id)).contains_key(id));
        }
        true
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
                Some(row) if row.used > noted => ages.oldest_first.push(Reverse((row.used, id))),
                Some(_) => {
                    shard.remove(&id);
                    ages.count -= 1;
                }
            }
        }
        ages.oldest_first.extend(busy);
    }

    fn shard(&self, id: u128) -> &Mutex<HashMap<u128, Row>> {
        &self.shards[id as usize % SHARDS]
    }
}

fn parse(id: &str) -> Option<u128> {
    u128::from_str_radix(id, 16).ok().filter(|_| id.len() == 32)
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions").field("count", &lock(&self.ages).count).finish_non_exhaustive()
    }
}
