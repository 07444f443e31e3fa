//! A confirmed round that comes again gets the first result, or is told that the action has started.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use compere::server::backend::MemoryBackend;
use compere::server::seal::ManualClock;
use compere::server::{Fleet, Next, ServerBuilder, blocking, from_fn};
use compere::{Call, Server, State, Tool};
use tokio::time::{sleep, timeout};

use crate::support::{Kitchen, Replica, bistro, confirm, keys, says};

const MINUTE: Duration = Duration::from_secs(60);

fn caterer(backend: &MemoryBackend) -> ServerBuilder {
    let feast = Tool::new("feast", |State(kitchen): State<Arc<Kitchen>>| async move {
        kitchen.bell.notified().await;
        "Served"
    });
    let recite = Tool::new("recite", || async { "x".repeat(300_000) });
    bistro(keys().backend(backend.clone()))
        .tool(feast.resolver(confirm))
        .tool(recite.resolver(confirm))
}

fn two() -> [Replica; 2] {
    let backend = MemoryBackend::default();
    [(); 2].map(|()| Replica::new(caterer(&backend)))
}

#[tokio::test(start_paused = true)]
async fn a_copy_waits_for_a_body_that_is_running_on_another_replica() {
    let [one, other] = two();
    let last = one.ask("feast").await;
    let (first, copy, ()) = tokio::join!(
        one.round(&last),
        async {
            sleep(Duration::from_secs(1)).await;
            other.round(&last).await
        },
        async {
            // Longer than a lease.
            sleep(Duration::from_secs(40)).await;
            one.kitchen.bell.notify_one();
        }
    );
    says(&first, "Served");
    assert_eq!(copy, first);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_was_interrupted_is_not_run_again_and_invites_no_repeat() {
    let [one, other] = two();
    let last = one.ask("feast").await;
    assert!(timeout(Duration::from_secs(1), one.round(&last)).await.is_err());
    let refusal = other.round(&last).await;
    says(&refusal, "This action has already started, and it was interrupted. Do not repeat it");
    assert_eq!(refusal["error"]["data"]["reason"], "already_started");
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_too_large_to_keep_is_given_once() {
    let [one, other] = two();
    let last = one.ask("recite").await;
    says(&one.round(&last).await, "xxx");
    says(
        &other.round(&last).await,
        "This action has already started, and its result was too large",
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_same_caller_gets_the_first_result() {
    let [one, other] = two();
    let last = one.as_user("ada").ask("book").await;
    says(&one.as_user("ada").round(&last).await, "Booked");
    says(&other.as_user("bob").round(&last).await, "Invalid or expired requestState");
    says(&other.as_user("ada").round(&last).await, "Booked");
}

#[tokio::test(start_paused = true)]
async fn a_round_that_did_not_run_still_works() {
    let backend = MemoryBackend::default();
    let replica = Replica::new(caterer(&backend));
    let last = replica.ask("book").await;
    backend.set_down(true);
    says(&replica.round(&last).await, "Cannot make sure that this action runs only once");
    backend.set_down(false);
    says(&replica.round(&last).await, "Booked");
    assert_eq!(replica.bookings(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_clock_is_behind_does_not_book_again_once_the_record_has_gone() {
    let backend = MemoryBackend::default();
    let at = |time| Replica::new(caterer(&backend).clock(ManualClock::at(time)));
    let (right, behind) = (at(SystemTime::now()), at(SystemTime::now() - 15 * MINUTE));
    let last = right.ask("book").await;
    says(&right.round(&last).await, "Booked");
    for _ in 0..3 {
        sleep(7 * MINUTE).await;
        // Other bookings keep the store's epoch alive.
        right.ask("book").await;
    }
    says(&behind.round(&last).await, "Invalid or expired requestState");
    assert_eq!(behind.bookings(), 0);
}

#[test]
fn keys_alone_are_refused_for_a_tool_that_a_second_run_could_harm() {
    let tool = || Tool::new("pay", || async {}).resolver(confirm);
    let build = |fleet: Fleet, tool| Server::builder("s", "1").fleet(fleet).tool(tool).build();
    let fault = build(keys(), tool()).unwrap_err().to_string();
    for way_out in ["COMPERE_REDIS_URL", "`idempotent`", "`FlowId`", "dangerously"] {
        assert!(fault.contains(way_out), "{fault}");
    }
    assert!(build(keys(), tool().idempotent()).is_ok());
    assert!(build(keys().spent_flows(MemoryBackend::default()), tool()).is_ok());
    assert!(
        bistro(keys()).state(Arc::<Kitchen>::default()).build().unwrap().add_tool(tool()).is_err()
    );
}

#[tokio::test]
async fn a_blocking_body_whose_call_was_cancelled_still_gives_its_result_to_a_copy() {
    let (started, mut has_started) = tokio::sync::mpsc::unbounded_channel();
    let oven = Arc::new(std::sync::Barrier::new(2));
    let door = oven.clone();
    let bake = blocking(move || {
        started.send(()).unwrap();
        door.wait();
        "Baked"
    });
    let (replays, mut replayed) = tokio::sync::mpsc::unbounded_channel();
    let note_replay = from_fn(move |call: Call, next: Next| {
        let replays = replays.clone();
        async move {
            let reply = next.run(call.clone()).await;
            replays.send(call.was_replayed()).unwrap();
            reply
        }
    });
    let bake = Tool::new("bake", bake).resolver(confirm).layer(note_replay);
    let replica = Replica::new(caterer(&MemoryBackend::default()).tool(bake));
    let last = replica.ask("bake").await;
    tokio::select! {
        _ = replica.round(&last) => unreachable!("the oven is shut"),
        _ = has_started.recv() => {}
    }
    oven.wait();
    says(&replica.round(&last).await, "Baked");
    assert_eq!([replayed.try_recv(), replayed.try_recv()], [Ok(false), Ok(true)]);
}
