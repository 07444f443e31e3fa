//! The logs of all streams that can be resumed here, within one budget for those that have finished.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use compere_transport::__private::lock;
use tokio::sync::watch;
use tokio::time::Instant;

use super::log::ReplayLog;
use super::{KEPT_FOR, NOTIFICATION_STREAM};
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
    budget: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    logs: HashMap<LogKey, WatchedLog>,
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
    pub(super) fn new(budget: usize) -> Self {
        Self { budget, table: Mutex::default() }
    }

    pub(super) fn open(&self, key: LogKey) -> WatchedLog {
        // Numbers start from the time, so a session's next stream of notifications repeats none.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let log = Arc::new(watch::Sender::new(ReplayLog::new(now)));
        lock(&self.table).logs.insert(key, log.clone());
        log
    }

    pub(super) fn find(&self, key: LogKey) -> Option<WatchedLog> {
        let mut table = lock(&self.table);
        table.trim(self.budget);
        table.logs.get(&key).cloned()
    }

    pub(super) fn finish(&self, key: LogKey, log: &WatchedLog) {
        log.send_modify(ReplayLog::finish);
        let mut table = lock(&self.table);
        if key.stream == NOTIFICATION_STREAM {
            // A newer stream may already have taken this one's key.
            if table.logs.get(&key).is_some_and(|current| Arc::ptr_eq(current, log)) {
                table.logs.remove(&key);
            }
            return;
        }
        let bytes = log.borrow().bytes() + OVERHEAD;
        table.finished.push_back(Finished { key, at: Instant::now(), bytes });
        table.finished_bytes += bytes;
        table.trim(self.budget);
    }
}

impl Table {
    fn trim(&mut self, budget: usize) {
        while let Some(oldest) = self.finished.front()
            && (self.finished_bytes > budget || oldest.at.elapsed() > KEPT_FOR)
        {
            self.logs.remove(&oldest.key);
            self.finished_bytes -= oldest.bytes;
            self.finished.pop_front();
        }
    }
}
