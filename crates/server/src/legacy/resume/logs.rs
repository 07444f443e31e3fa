//! The logs of all streams that can be resumed here. Those that have finished take at most a share of
//! the memory budget, and give way when room is needed.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use compere_transport::__private::lock;
use tokio::sync::watch;
use tokio::time::Instant;

use super::log::ReplayLog;
use super::{KEPT_FOR, NOTIFICATION_STREAM};
use crate::core::{Charge, Standing};
use crate::legacy::Session;
use crate::legacy::store::SessionKey;

/// What an empty log is taken to cost.
const OVERHEAD: usize = 1024;

/// A log that its writer and its reader can each wait on.
pub(super) type WatchedLog = Arc<watch::Sender<ReplayLog>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LogKey {
    session: Option<SessionKey>,
    stream: u64,
}

impl LogKey {
    pub(super) fn new(session: &Session, stream: u64) -> Self {
        Self { session: session.key(), stream }
    }
}

pub(super) struct Logs {
    most_finished_bytes: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// A log that is still being written is counted by its writer.
    logs: HashMap<LogKey, (WatchedLog, Option<Charge>)>,
    /// The finished ones, oldest first.
    finished: VecDeque<Finished>,
    finished_bytes: usize,
}

struct Finished {
    key: LogKey,
    at: Instant,
    bytes: usize,
}

impl Logs {
    pub(super) fn new(most_finished_bytes: usize) -> Self {
        Self { most_finished_bytes, table: Mutex::default() }
    }

    pub(super) fn open(&self, key: LogKey) -> WatchedLog {
        // Numbers start from the time, so a session's next stream of notifications repeats none.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let log = Arc::new(watch::Sender::new(ReplayLog::new(now)));
        lock(&self.table).logs.insert(key, (log.clone(), None));
        log
    }

    pub(super) fn find(&self, key: LogKey) -> Option<WatchedLog> {
        let mut table = lock(&self.table);
        table.trim(self.most_finished_bytes);
        Some(table.logs.get(&key)?.0.clone())
    }

    /// Ends `log`. With its `charge`, a call's log is kept for a while.
    pub(super) fn finish(self: &Arc<Self>, key: LogKey, log: &WatchedLog, charge: Option<Charge>) {
        log.send_modify(ReplayLog::finish);
        let bytes = log.borrow().bytes() + OVERHEAD;
        let mut table = lock(&self.table);
        let Some(mut charge) = charge.filter(|_| key.stream != NOTIFICATION_STREAM) else {
            // A newer stream of notifications may already have taken this one's key.
            if table.logs.get(&key).is_some_and(|(current, _)| Arc::ptr_eq(current, log)) {
                table.logs.remove(&key);
            }
            return;
        };
        charge.withdraw();
        charge.set(bytes);
        let logs = Arc::downgrade(self);
        charge.offer(Standing::Unattended, move || {
            logs.upgrade().is_none_or(|logs| lock(&logs.table).give_way(key))
        });
        table.logs.insert(key, (log.clone(), Some(charge)));
        table.finished.push_back(Finished { key, at: Instant::now(), bytes });
        table.finished_bytes += bytes;
        table.trim(self.most_finished_bytes);
    }
}

impl Table {
    fn give_way(&mut self, key: LogKey) -> bool {
        let was_there = self.logs.remove(&key).is_some();
        self.trim(usize::MAX);
        was_there
    }

    fn trim(&mut self, most_bytes: usize) {
        while let Some(oldest) = self.finished.front()
            && (self.finished_bytes > most_bytes
                || oldest.at.elapsed() > KEPT_FOR
                || !self.logs.contains_key(&oldest.key))
        {
            self.logs.remove(&oldest.key);
            self.finished_bytes -= oldest.bytes;
            self.finished.pop_front();
        }
        // The budget does not count room that is empty.
        self.logs.shrink_to(4 * self.logs.len());
        if self.finished.capacity() > 8 * self.finished.len() {
            self.finished.shrink_to(2 * self.finished.len());
        }
    }
}
