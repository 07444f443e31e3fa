//! Replicas that share nothing, or only their keys.

use std::time::{Duration, SystemTime};

use compere::server::Fleet;
use compere::server::seal::ManualClock;
use serde_json::json;

use crate::support::{MENU, Replica, bistro, call, keys, request, says};

fn two(fleet: fn() -> Fleet) -> [Replica; 2] {
    [(); 2].map(|()| Replica::new(bistro(fleet())))
}

#[tokio::test(start_paused = true)]
async fn by_default_rounds_and_sessions_stay_in_one_process() {
    let [one, other] = two(Fleet::default);
    let last = one.ask("book").await;
    says(&other.round(&last).await, "Invalid or expired requestState");
    says(&one.round(&last).await, "Booked");

    let session = one.initialize().await;
    assert_eq!(other.ping(&session).await, 404);
    assert_eq!(one.ping(&session).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_round_ends_once_on_each_replica_under_one_flow_id() {
    let [one, other] = two(keys);
    let last = one.ask("book").await;
    let booked = other.round(&last).await;
    says(&booked, "Booked");
    assert_eq!(other.round(&last).await, booked);
    assert_eq!(one.round(&last).await, booked);
    assert_eq!((one.bookings(), other.bookings()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_sealed_session_works_on_any_replica_for_seven_days_and_for_its_owner() {
    let clock = ManualClock::at(SystemTime::now());
    let start = || Replica::new(bistro(keys()).clock(clock.clone()));
    let session = start().as_user("owner").initialize().await;
    let other = start().as_user("owner");
    says(&other.post(&session, call("greet")).await.next().await, "Hello, guest");
    assert_eq!(other.as_user("stranger").ping(&session).await, 404);
    assert_eq!(other.delete(&session).await, 405);
    assert_eq!(other.get(&session, None).await.status, 405);

    clock.advance(Duration::from_secs(7 * 24 * 3600 - 1));
    assert_eq!(other.ping(&session).await, 200);
    clock.advance(Duration::from_secs(1));
    assert_eq!(other.ping(&session).await, 404);
}

#[tokio::test(start_paused = true)]
async fn what_a_sealed_session_cannot_do_has_a_named_error() {
    let [one, other] = two(keys);
    let session = one.initialize().await;
    says(
        &other.post(&session, call("book")).await.next().await,
        "Cannot send 'elicitation/create'",
    );
    says(&other.subscribe(&session).await, "Cannot serve 'resources/subscribe'");
    let set_level = request(2, "logging/setLevel", json!({ "level": "error" }));
    says(&other.post(&session, set_level).await.next().await, "Cannot serve 'logging/setLevel'");
    assert_eq!(other.bookings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_change_stays_on_its_replica() {
    let [one, other] = two(keys);
    let (mut near, mut far) = (one.listen().await, other.listen().await);
    one.server.resource_updated(MENU);
    assert_eq!(near.next().await["params"]["uri"], MENU);
    other.server.end_streams();
    assert!(far.next().await["result"].is_object(), "it ends with nothing before");
}
