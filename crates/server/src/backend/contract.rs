//! The promises of each backend trait, as tests that any backend can be put to.
//!
//! ```
//! use compere_server::backend::{MemoryBackend, contract};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let one = &MemoryBackend::default();
//! let other = &one.clone();
//! contract::sessions(one, other).await;
//! contract::bus(one, other).await;
//! contract::streams(one, other).await;
//! contract::spent_flows(one, other).await;
//! contract::claims(one, other).await;
//! # }
//! ```
//!
//! Each takes two handles to one backend, as two replicas would hold, and panics at the first promise
//! that is broken, which it names. It takes a few seconds of tokio's clock. Its keys are random, and
//! expire within a minute.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use tokio::time::{sleep, timeout};

use super::{Bus, Sessions, SpentFlows, StoreFuture, Streams};

const LONG: Duration = Duration::from_secs(60);
/// The life of whatever must be seen to expire, and what a slow backend has to spare.
const SHORT: Duration = Duration::from_secs(2);
/// Text that a backend might be tempted to read.
const AWKWARD: &str = " \"é'\\ \r\n\0*{}%s 🎭";

/// Tests the rows of legacy sessions.
pub async fn sessions(one: &dyn Sessions, other: &dyn Sessions) {
    let ([kept, idle, edited, absent], field) = (keys(), AWKWARD.to_owned());
    let mut row = BTreeMap::from([(field, AWKWARD.into()), ("empty".into(), String::new())]);
    must(one.create(&kept, &row, LONG)).await;
    assert_eq!(must(other.load(&kept, LONG)).await.as_ref(), Some(&row), "a row must come back");

    must(one.set(&kept, "new", Some("1"))).await;
    must(other.set(&kept, "empty", None)).await;
    row.remove("empty");
    row.insert("new".into(), "1".into());
    let loaded = must(one.load(&kept, LONG)).await;
    assert_eq!(loaded.as_ref(), Some(&row), "`set` must change its own field alone");
    must(one.set(&absent, "new", Some("1"))).await;
    assert_eq!(must(other.load(&absent, LONG)).await, None, "`set` must not make a row");
    must(one.remove(&kept)).await;
    assert_eq!(must(other.load(&kept, LONG)).await, None, "`remove` must remove the row");
    must(one.remove(&kept)).await;

    must(one.create(&kept, &row, SHORT)).await;
    must(other.load(&kept, LONG)).await;
    must(one.create(&idle, &row, SHORT)).await;
    must(one.create(&edited, &row, SHORT)).await;
    must(other.set(&edited, "new", Some("2"))).await;
    outlast().await;
    assert!(must(one.load(&kept, LONG)).await.is_some(), "`load` must renew a row");
    assert_eq!(must(other.load(&idle, LONG)).await, None, "a row must expire");
    assert_eq!(must(other.load(&edited, LONG)).await, None, "a row must expire after `set` too");
}

/// Tests the bus. Whether a stream ends in an outage is for the backend's own tests.
pub async fn bus(one: &dyn Bus, other: &dyn Bus) {
    let topics = keys::<2>();
    let [first, second] = &topics;
    must(one.publish(first, "too early")).await;
    let mut both = must(other.subscribe(&topics)).await;
    let mut single = must(one.subscribe(&topics[1..])).await;

    let events: Vec<_> = (0..32).map(|number| format!("{number}{AWKWARD}")).collect();
    for (event, topic) in events.iter().zip(topics.iter().cycle()) {
        must(one.publish(topic, event)).await;
    }
    for event in &events {
        assert_eq!(&next(&mut both).await, event, "events must come whole, once and in order");
    }
    for event in events.iter().skip(1).step_by(2) {
        assert_eq!(&next(&mut single).await, event, "each stream must get its own topics alone");
    }
    drop(both);
    outlast().await;
    must(other.publish(second, "late")).await;
    assert_eq!(next(&mut single).await, "late", "a quiet stream must stay open");
}

/// Tests the logs of legacy streams.
pub async fn streams(one: &dyn Streams, other: &dyn Streams) {
    let [log, renewed, brief] = keys();
    assert_eq!(must(other.read(&log, None)).await, None, "`read` must tell that there is no log");
    must(one.append(&log, None, LONG)).await;
    assert_eq!(must(other.read(&log, None)).await, Some(vec![]), "a log must be able to be empty");

    let mut cursor = None;
    let entries = ["", AWKWARD, "same", "same"];
    for (entry, handle) in entries.into_iter().zip([one, other].into_iter().cycle()) {
        must(handle.append(&log, Some(entry), LONG)).await;
    }
    must(one.append(&log, None, LONG)).await;
    assert_eq!(rest(other, &log, &mut cursor).await, entries, "entries must come back in order");
    let many: Vec<_> = (0..1024).map(|number| number.to_string()).collect();
    for entry in &many {
        must(one.append(&log, Some(entry), LONG)).await;
    }
    let read = rest(other, &log, &mut cursor).await;
    assert!(read == many, "the newest 1,024 entries must be kept, and be read after a cursor");

    must(one.append(&renewed, Some("old"), SHORT)).await;
    must(one.append(&renewed, None, LONG)).await;
    must(one.append(&brief, Some("old"), LONG)).await;
    let mut cursor = None;
    rest(other, &brief, &mut cursor).await;
    must(one.append(&brief, None, SHORT)).await;
    outlast().await;
    assert_eq!(rest(other, &renewed, &mut None).await, ["old"], "`append` must renew a log");
    assert_eq!(must(other.read(&brief, None)).await, None, "a log must expire");
    must(one.append(&brief, Some("new"), LONG)).await;
    assert_eq!(rest(other, &brief, &mut cursor).await, ["new"], "cursors must only grow");
}

/// Tests the record of spent flows. Whether the epoch changes at a loss is for the backend's own
/// tests.
pub async fn spent_flows(one: &dyn SpentFlows, other: &dyn SpentFlows) {
    let [flow, brief, epoch] = keys();
    let handles = || [one, other].into_iter().cycle().take(32);
    let names = join_all(handles().map(|store| must(store.epoch(&epoch, LONG)))).await;
    assert!(names.iter().all(|name| *name == names[0]), "every handle must see one epoch");

    assert!(!must(other.is_spent(&flow)).await, "a new key must not be spent");
    let firsts = join_all(handles().map(|store| must(store.spend(&flow, LONG)))).await;
    assert_eq!(firsts.iter().filter(|is_first| **is_first).count(), 1, "one `spend` must win");

    must(one.spend(&brief, SHORT)).await;
    must(one.spend(&flow, SHORT)).await;
    must(one.epoch(&epoch, SHORT)).await;
    outlast().await;
    assert!(must(other.is_spent(&flow)).await, "a key must stay for as long as was first asked");
    assert!(!must(other.is_spent(&brief)).await, "a key must expire");
    let name = must(other.epoch(&epoch, LONG)).await;
    assert_eq!(name, names[0], "the epoch must stay while nothing is lost");
}

/// Tests what a record of spent flows needs in order to give a resent round its first result.
pub async fn claims(one: &dyn SpentFlows, other: &dyn SpentFlows) {
    let [flow, renewed, note, brief] = keys();
    assert_eq!(must(other.claimant(&flow)).await, None, "a new key must have no claimant");
    let names: Vec<_> = (0..32).map(|number| format!("{number:032x}")).collect();
    let claims = names.iter().zip([one, other].into_iter().cycle());
    let winners =
        join_all(claims.map(|(name, store)| must(store.claim(None, &flow, name, LONG)))).await;
    let is_agreed = winners.iter().all(|winner| *winner == winners[0]);
    assert!(is_agreed && names.contains(&winners[0]), "every `claim` must give the one that won");
    assert_eq!(must(one.claimant(&flow)).await.as_ref(), Some(&winners[0]));
    assert!(!must(other.spend(&flow, LONG)).await, "a key that is claimed must be spent");

    must(one.claim(None, &renewed, &names[0], SHORT)).await;
    must(other.claim(None, &renewed, &names[1], LONG)).await;
    must(one.set_note(None, &note, "old", SHORT)).await;
    must(other.set_note(None, &note, AWKWARD, LONG)).await;
    must(one.set_note(None, &brief, "", SHORT)).await;
    let before = must(one.time()).await.expect("the store must tell its time");
    outlast().await;
    let claimant = must(other.claimant(&renewed)).await;
    assert_eq!(claimant.as_ref(), Some(&names[0]), "a `claim` that loses must renew the key");
    assert_eq!(must(one.note(&note)).await.as_deref(), Some(AWKWARD), "a note must be replaced");
    assert_eq!(must(other.note(&brief)).await, None, "a note must expire");
    assert!(must(other.time()).await >= Some(before + SHORT), "its time must be that of expiry");
}

fn keys<const N: usize>() -> [String; N] {
    std::array::from_fn(|_| format!("contract:{}", crate::core::hex(&compere_seal::random::<16>())))
}

async fn must<T>(work: StoreFuture<'_, T>) -> T {
    work.await.unwrap_or_else(|error| panic!("the backend must work, but {error}"))
}

async fn outlast() {
    sleep(SHORT * 3 / 2).await;
}

async fn next(events: &mut BoxStream<'static, String>) -> String {
    let event = timeout(LONG, events.next()).await.expect("an event must arrive");
    event.expect("a stream must not end while the backend is up")
}

/// All the entries after `cursor`, which moves past them.
async fn rest(logs: &dyn Streams, key: &str, cursor: &mut Option<String>) -> Vec<String> {
    let mut all = Vec::new();
    loop {
        let page = must(logs.read(key, cursor.as_deref())).await.expect("the log must be there");
        let Some((last, _)) = page.last() else { return all };
        assert_ne!(cursor.replace(last.clone()).as_ref(), Some(last), "`after` must be left out");
        all.extend(page.into_iter().map(|(_, entry)| entry));
    }
}
