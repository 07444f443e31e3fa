//! Lets any replica resume a legacy call's stream, by keeping a copy in the fleet's store.
//!
//! An entry is an event's number and its JSON. The replica that runs the call keeps renewing the
//! copy's short life, so if that replica dies the copy goes, and no client waits on it for ever.

use std::collections::VecDeque;
use std::time::Duration;

use compere_server::adapter::SharedLog;
use compere_types::ErrorObject;
use futures_util::{Stream, stream};
use tokio::sync::Mutex;

const LEASE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(200);
const END: &str = "end";

/// The writing side. After one failure it stops, since a copy with a hole must not be resumed.
pub(crate) struct Mirror(Mutex<Option<SharedLog>>);

impl Mirror {
    pub(crate) fn new(log: Option<SharedLog>) -> Self {
        Self(Mutex::new(log))
    }

    pub(crate) async fn add(&self, number: u64, json: &str) {
        self.append(|| Some(format!("{number} {json}")), LEASE).await;
    }

    /// Makes the copy, and keeps it alive for as long as this is polled.
    pub(crate) async fn renew(&self) {
        while self.append(|| None, LEASE).await {
            tokio::time::sleep(LEASE / 3).await;
        }
        std::future::pending().await
    }

    pub(crate) async fn finish(&self, keep: Duration) {
        self.append(|| Some(END.into()), keep).await;
    }

    async fn append(&self, entry: impl FnOnce() -> Option<String>, keep: Duration) -> bool {
        let mut slot = self.0.lock().await;
        if let Some(log) = &*slot
            && log.append(entry().as_deref(), keep).await.is_err()
        {
            *slot = None;
        }
        slot.is_some()
    }
}

/// The events after number `after`, each as its number and JSON, or `None` if none can come.
pub(crate) async fn follow(
    log: SharedLog,
    after: u64,
) -> Result<Option<impl Stream<Item = (u64, String)>>, ErrorObject> {
    let mut cursor = None;
    let Some(first) = log.read(&mut cursor).await? else { return Ok(None) };
    let is_new = move |entry: &String| parse(entry).is_none_or(|(number, _)| number > after);
    let waiting: VecDeque<_> = first.into_iter().filter(is_new).collect();
    if waiting.front().is_some_and(|entry| entry == END) {
        return Ok(None);
    }
    Ok(Some(stream::unfold(
        (log, cursor, waiting),
        move |(log, mut cursor, mut waiting)| async move {
            while waiting.is_empty() {
                let entries = log.read(&mut cursor).await.ok()??;
                if entries.is_empty() {
                    tokio::time::sleep(POLL).await;
                }
                waiting.extend(entries.into_iter().filter(is_new));
            }
            let entry = waiting.pop_front()?;
            let (number, json) = parse(&entry)?;
            Some(((number, json.to_owned()), (log, cursor, waiting)))
        },
    )))
}

fn parse(entry: &str) -> Option<(u64, &str)> {
    entry.split_once(' ').and_then(|(number, json)| Some((number.parse().ok()?, json)))
}
