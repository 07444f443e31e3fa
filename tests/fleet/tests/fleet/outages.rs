//! A backend that is down or has lost its data, and a replica that stops.

use std::time::Duration;

use compere::server::backend::{Bus, MemoryBackend};
use http::Method;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{MENU, Replica, bistro, call, consent, handshake, keys, pair, says};

const UNGUARDED: &str = "Cannot make sure that this action runs only once, so it did not run.";

#[tokio::test(start_paused = true)]
async fn in_an_outage_only_what_needs_the_backend_fails_and_then_service_returns() {
    let (one, other, backend) = pair().await;
    let (session, last) = (one.initialize().await, one.ask("book").await);
    backend.set_down(true);
    let started = Instant::now();

    says(&one.round(&json!({ "name": "greet" })).await, "Hello");
    says(&other.round(&one.ask("peek").await).await, "Free");
    says(&one.round(&json!({ "name": "book" })).await, UNGUARDED);
    says(&other.round(&last).await, UNGUARDED);
    for mut refusal in [
        other.post(&session, call("greet")).await,
        other.send(Method::POST, "", &[], Some(handshake())).await,
    ] {
        assert_eq!(refusal.status, 503);
        says(&refusal.next().await, "Cannot use this legacy session now.");
    }
    assert_eq!((started.elapsed(), other.bookings()), (Duration::ZERO, 0));
    sleep(Duration::from_secs(1)).await;

    backend.set_down(false);
    says(&other.round(&last).await, "Booked");
    let mut booking = one.post(&session, call("book")).await;
    other.post(&session, consent(&booking.next().await)).await;
    says(&booking.next().await, "Booked");
}

#[tokio::test(start_paused = true)]
async fn a_flow_from_before_a_loss_is_refused_whether_or_not_it_ran() {
    let (one, other, backend) = pair().await;
    let (ran, waiting, harmless) =
        (one.ask("book").await, one.ask("book").await, one.ask("peek").await);
    let session = one.initialize().await;
    says(&one.round(&ran).await, "Booked");
    backend.wipe();

    says(&other.round(&ran).await, "Invalid or expired requestState");
    says(&other.round(&waiting).await, "Invalid or expired requestState");
    assert_eq!(other.bookings(), 0);
    says(&other.round(&harmless).await, "Free");
    says(&other.round(&one.ask("book").await).await, "Booked");
    assert_eq!(one.ping(&session).await, 404);
}

#[tokio::test(start_paused = true)]
async fn a_gap_ends_streams_and_open_questions_and_clients_then_fetch_again() {
    let (one, other, backend) = pair().await;
    let session = one.initialize().await;
    one.subscribe(&session).await;
    let (mut modern, mut legacy) = (one.listen().await, one.get(&session, None).await);
    let mut booking = one.post(&session, call("book")).await;
    booking.next().await;

    backend.set_down(true);
    assert!(modern.next().await["result"].is_object());
    assert_eq!(legacy.data().await, None);
    assert_eq!(booking.next().await["method"], "notifications/cancelled");
    says(&booking.next().await, "The client did not answer 'elicitation/create': its answer may");
    let listen = json!({ "notifications": { "toolsListChanged": true } });
    says(
        &one.modern("subscriptions/listen", listen).await.next().await,
        "Cannot listen for changes",
    );

    backend.set_down(false);
    let mut resumed = other.get(&session, legacy.last_event.as_deref()).await;
    while resumed.next().await["params"]["uri"] != MENU {}
    assert_eq!(one.bookings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_could_not_publish_announces_a_gap() {
    let (one, _other, backend) = pair().await;
    backend.set_down(true);
    one.server.resource_updated(MENU);
    sleep(Duration::from_secs(2)).await;
    backend.set_down(false);
    let mut events = backend.subscribe(&["bistro:bus:all".into()]).await.unwrap();
    let event =
        tokio::time::timeout(Duration::from_secs(1), futures_util::StreamExt::next(&mut events));
    assert!(event.await.unwrap().unwrap().ends_with(r#""event":"gap"}"#));
}

#[tokio::test(start_paused = true)]
async fn a_stream_whose_copy_is_no_longer_kept_up_ends_instead_of_hanging() {
    let (one, other, backend) = pair().await;
    let session = one.initialize().await;
    let mut cooking = one.post(&session, call("cook")).await;
    cooking.next().await;
    // One failed renewal makes the writer give up, which to a reader is the same as its death.
    backend.set_down(true);
    sleep(Duration::from_secs(4)).await;
    backend.set_down(false);

    let mut resumed = other.get(&session, cooking.last_event.as_deref()).await;
    assert_eq!((resumed.status.as_u16(), resumed.data().await), (200, None));
    let mut again = other.get(&session, cooking.last_event.as_deref()).await;
    says(&again.next().await, "Cannot resume");
}

#[tokio::test(start_paused = true)]
async fn readiness_reports_the_backend_and_fails_only_at_shutdown() {
    let alone = Replica::new(bistro(keys()));
    assert_eq!(alone.readiness().await, (200, json!({ "ready": true, "backend": "none" })));

    let backend = MemoryBackend::default();
    backend.set_down(true);
    let replica = Replica::new(bistro(keys().backend(backend.clone())));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(replica.readiness().await, (200, json!({ "ready": true, "backend": "down" })));
    backend.set_down(false);
    replica.join_bus().await;
    assert_eq!(replica.readiness().await, (200, json!({ "ready": true, "backend": "up" })));
    replica.service.drain().await;
    assert_eq!(replica.readiness().await, (503, json!({ "ready": false, "backend": "up" })));
}

#[tokio::test(start_paused = true)]
async fn a_draining_replica_ends_its_streams_and_still_gets_its_answers() {
    let (one, other, _) = pair().await;
    let session = one.initialize().await;
    let (mut stream, mut booking) = (one.listen().await, one.post(&session, call("book")).await);
    let question = booking.next().await;
    tokio::join!(one.service.drain(), async {
        assert!(stream.next().await["result"].is_object());
        other.post(&session, consent(&question)).await;
    });
    assert_eq!(one.bookings(), 1, "`drain` waits for the call");
    says(&booking.next().await, "Booked");
}

#[tokio::test(start_paused = true)]
async fn a_pipe_catches_up_on_what_changed_while_its_replica_was_off_the_bus() {
    use compere::types::{Change, ProtocolVersion, SubscriptionFilter};

    let (one, _other, backend) = pair().await;
    let client =
        compere::Client::builder("guest", "1").protocol_versions(ProtocolVersion::V2025_11_25);
    let client = client.connect(one.server.clone()).await.unwrap();
    let mut changes = client.listen(SubscriptionFilter::new().resource(MENU)).await.unwrap();
    let second = Duration::from_secs(1);

    backend.set_down(true);
    // Whatever is said at the start of the outage is said before the changes that it hides.
    while tokio::time::timeout(second, changes.next()).await.is_ok() {}
    backend.set_down(false);
    let caught_up = tokio::time::timeout(second, changes.next()).await.unwrap();
    assert_eq!(caught_up.unwrap().unwrap(), Change::Resource(MENU.into()));
}
