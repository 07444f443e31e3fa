//! The promises of [`TaskStore`], as a test that any store can be put to.

use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::time::{sleep, timeout};

use super::record::new_id;
use super::{Stored, TaskStore};

const LONG: Duration = Duration::from_secs(60);
/// The unit of the timed checks. Each leaves a slow store that much to spare.
const STEP: Duration = Duration::from_millis(500);

/// Tests a store through two handles to it, as two replicas would hold.
///
/// It takes about three seconds of tokio's clock, and what it writes expires within a minute.
///
/// ```
/// use compere_ext_tasks::{MemoryStore, check_store};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let store = MemoryStore::new();
/// check_store(&store, &store.clone()).await;
/// # }
/// ```
///
/// # Panics
/// At the first promise that the store breaks, which it names.
pub async fn check_store(one: &dyn TaskStore, other: &dyn TaskStore) {
    records_are_shared(one, other).await;
    one_writer_wins(one, other).await;
    changes_end_a_wait(one, other).await;
    join(records_expire(one, other), leases_run_out(one, other)).await;
}

async fn create(store: &dyn TaskStore, record: &str, ttl: Duration, lease: Duration) -> String {
    let id = new_id();
    store.create(&id, record, ttl, lease).await.expect("`create` must work");
    id
}

async fn load(store: &dyn TaskStore, id: &str) -> Option<Stored> {
    store.load(id).await.expect("`load` must work")
}

async fn present(store: &dyn TaskStore, id: &str) -> Stored {
    load(store, id).await.expect("a record must be there until it expires")
}

async fn replace(store: &dyn TaskStore, id: &str, revision: u64, record: &str) -> bool {
    store.replace(id, revision, record).await.expect("`replace` must work")
}

async fn renew(store: &dyn TaskStore, id: &str, lease: Duration) {
    store.renew(id, lease).await.expect("`renew` must work");
}

async fn records_are_shared(one: &dyn TaskStore, other: &dyn TaskStore) {
    let text = "{\"é\":\"\\\\ \r\n\0 🎭\"} ".repeat(4096);
    let id = create(one, &text, LONG, LONG).await;
    let unused = new_id();
    let stored = present(other, &id).await;
    assert!(stored.record == text, "a record must come back as it was written");
    assert!(stored.is_leased, "a new record must be leased");

    assert!(!replace(one, &unused, stored.revision, "x").await, "`replace` must not create");
    renew(one, &unused, LONG).await;
    assert_eq!(load(other, &unused).await, None, "only `create` may make a record");
}

async fn one_writer_wins(one: &dyn TaskStore, other: &dyn TaskStore) {
    let id = create(one, "first", LONG, LONG).await;
    let mut seen = Vec::new();
    for _ in 0..3 {
        let revision = present(one, &id).await.revision;
        assert!(!seen.contains(&revision), "each write must give a new revision");
        seen.push(revision);
        let texts: Vec<_> = (0..16).map(|writer| writer.to_string()).collect();
        let writers = texts.iter().zip([one, other].into_iter().cycle());
        let won = join_all(writers.map(|(text, store)| replace(store, &id, revision, text))).await;
        let winners: Vec<_> = texts.iter().zip(won).filter(|(_, won)| *won).collect();
        assert_eq!(winners.len(), 1, "exactly one `replace` of a revision must win");
        assert_eq!(&present(other, &id).await.record, winners[0].0, "the winner must be kept");
    }
}

async fn changes_end_a_wait(one: &dyn TaskStore, other: &dyn TaskStore) {
    let id = create(one, "first", LONG, LONG).await;
    let revision = present(one, &id).await.revision;
    let wait = async {
        let mut returns = 0;
        while present(other, &id).await.revision == revision {
            returns += 1;
            assert!(returns < 100, "`changed` must wait, or its callers spin");
            other.changed(&id, revision).await;
        }
    };
    let write = async {
        sleep(STEP).await;
        replace(one, &id, revision, "second").await
    };
    let woken = timeout(5 * STEP, join(wait, write)).await;
    assert!(woken.is_ok(), "`changed` must end when another handle writes");
    let late = timeout(4 * STEP, other.changed(&id, revision)).await;
    assert!(late.is_ok(), "`changed` must not miss a write that came before it");
}

async fn records_expire(one: &dyn TaskStore, other: &dyn TaskStore) {
    let id = create(one, "first", 3 * STEP, STEP).await;
    sleep(2 * STEP).await;
    let revision = present(other, &id).await.revision;
    assert!(replace(other, &id, revision, "second").await, "`replace` must not need a lease");
    let revision = present(other, &id).await.revision;
    renew(one, &id, LONG).await;
    sleep(2 * STEP).await;
    assert_eq!(load(other, &id).await, None, "a record must expire, whatever was done to it");
    assert!(!replace(one, &id, revision, "third").await, "an expired record must stay gone");
}

async fn leases_run_out(one: &dyn TaskStore, other: &dyn TaskStore) {
    let kept = create(one, "a", LONG, STEP).await;
    let lost = create(one, "b", LONG, STEP).await;
    let before = present(one, &kept).await;
    renew(one, &kept, 3 * STEP).await;
    sleep(2 * STEP).await;
    assert_eq!(present(other, &kept).await, before, "`renew` must extend the lease, and no more");

    let stored = present(other, &lost).await;
    assert!(!stored.is_leased, "a lease must run out");
    replace(other, &lost, stored.revision, "c").await;
    assert!(!present(one, &lost).await.is_leased, "`replace` must not lease a record");
    renew(one, &lost, LONG).await;
    assert!(present(other, &lost).await.is_leased, "`renew` must work after a lease has run out");
    sleep(2 * STEP).await;
    assert!(!present(other, &kept).await.is_leased, "a renewed lease must run out too");
}
