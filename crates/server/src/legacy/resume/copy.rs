//! Lets any replica resume a call's stream, by keeping a copy of it in the fleet's backend.
//!
//! An entry is an event's number and its JSON. The replica that runs the call keeps renewing the
//! copy's short life, so if that replica dies the copy goes, and no client waits on it for ever.

use std::collections::VecDeque;
use std::time::Duration;

use compere_types::ErrorObject;
use futures_util::{Stream, stream};
use tokio::sync::Mutex;

use crate::legacy::store::SharedLog;

const LEASE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(200);
/// The last entry of a stream that has finished.
const END: &str = "end";

/// The writing side. After one failure it stops, since a copy with a hole must not be resumed.
pub(super) struct StreamCopy(Mutex<Option<SharedLog>>);

impl StreamCopy {
    /// A copy in `log`. With no log, its methods do nothing.
    pub(super) fn new(log: Option<SharedLog>) -> Self {
        Self(Mutex::new(log))
    }

    pub(super) async fn add(&self, number: u64, json: &str) {
        self.append(|| Some(format!("{number} {json}")), LEASE).await;
    }

    /// Makes the copy, and keeps it alive for as long as this is polled. It never returns.
    pub(super) async fn keep_alive(&self) {
        while self.append(|| None, LEASE).await {
            tokio::time::sleep(LEASE / 3).await;
        }
        std::future::pending().await
    }

    pub(super) async fn finish(&self, keep: Duration) {
        self.append(|| Some(END.into()), keep).await;
    }

    /// Says whether the copy is still whole.
    async fn append(&self, entry: impl FnOnce() -> Option<String>, keep: Duration) -> bool {
        let mut copy = self.0.lock().await;
        if let Some(log) = &*copy
            && log.append(entry().as_deref(), keep).await.is_err()
        {
            *copy = None;
        }
        copy.is_some()
    }
}

enum Entry {
    Event { number: u64, json: String },
    End,
}

/// The reading side.
struct Follower {
    log: SharedLog,
    after: u64,
    waiting: VecDeque<Entry>,
}

/// The events after number `after`, each as its number and JSON, or `None` if none can come.
pub(super) async fn follow(
    log: SharedLog,
    after: u64,
) -> Result<Option<impl Stream<Item = (u64, String)>>, ErrorObject> {
    let mut follower = Follower { log, after, waiting: VecDeque::new() };
    let exists = follower.read().await?.is_some();
    if !exists || matches!(follower.waiting.front(), Some(Entry::End)) {
        return Ok(None);
    }
    Ok(Some(stream::unfold(follower, |mut follower| async move {
        Some((follower.next().await?, follower))
    })))
}

impl Follower {
    async fn next(&mut self) -> Option<(u64, String)> {
        while self.waiting.is_empty() {
            // If the copy has gone or cannot be read, the client resumes again and is told which.
            let Ok(Some(count)) = self.read().await else { return None };
            if count == 0 {
                tokio::time::sleep(POLL).await;
            }
        }
        match self.waiting.pop_front()? {
            Entry::Event { number, json } => Some((number, json)),
            Entry::End => None,
        }
    }

    /// Reads more of the copy, and says how many entries came. `None` means that it has gone.
    async fn read(&mut self) -> Result<Option<usize>, ErrorObject> {
        let Some(entries) = self.log.read().await? else { return Ok(None) };
        for entry in &entries {
            match parse(entry) {
                Entry::Event { number, .. } if number <= self.after => {}
                entry => self.waiting.push_back(entry),
            }
        }
        Ok(Some(entries.len()))
    }
}

fn parse(entry: &str) -> Entry {
    if let Some((number, json)) = entry.split_once(' ')
        && let Ok(number) = number.parse()
    {
        return Entry::Event { number, json: json.to_owned() };
    }
    Entry::End
}
