//! With a backend, each message may land on the wrong replica.

use std::time::Duration;

use compere::server::backend::{MemoryBackend, contract};
use http::Method;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{MENU, Replica, bistro, call, consent, handshake, keys, pair, request, says};

#[tokio::test(start_paused = true)]
async fn the_memory_backend_keeps_every_contract() {
    let backend = MemoryBackend::default();
    let (one, other) = (&backend, &backend.clone());
    contract::sessions(one, other).await;
    contract::bus(one, other).await;
    contract::streams(one, other).await;
    contract::spent_flows(one, other).await;
    contract::claims(one, other).await;
}

#[tokio::test(start_paused = true)]
async fn a_body_runs_once_in_the_whole_fleet() {
    let (one, other, _) = pair().await;
    let last = one.ask("book").await;
    let booked = other.round(&last).await;
    says(&booked, "Booked");
    assert_eq!(one.round(&last).await, booked);
    assert_eq!((one.bookings(), other.bookings()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_session_is_its_owners_on_every_replica_until_it_is_ended_on_any() {
    let (one, other, backend) = pair().await;
    let (one, other) = (one.as_user("owner"), other.as_user("owner"));
    let session = one.initialize().await;
    assert_eq!(other.as_user("stranger").ping(&session).await, 404);
    assert_eq!(other.as_user("stranger").delete(&session).await, 404);
    let elsewhere = Replica::new(bistro(keys().backend(backend)).audience("another service"));
    assert_eq!(elsewhere.as_user("owner").ping(&session).await, 404);

    let mut stream = one.get(&session, None).await;
    assert_eq!(other.delete(&session).await, 200);
    assert_eq!(stream.data().await, None);
    assert_eq!(one.ping(&session).await, 404);
}

#[tokio::test(start_paused = true)]
async fn an_answer_reaches_the_replica_that_asked_but_only_from_its_own_session() {
    let (one, other, _) = pair().await;
    let (session, stranger) = (other.initialize().await, one.initialize().await);
    let mut booking = one.post(&session, call("book")).await;
    let question = booking.next().await;
    let refusal =
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "decline" } });
    other.post(&stranger, refusal).await;
    assert_eq!(other.post(&session, consent(&question)).await.status, 202);
    // Once it has acknowledged the answer, the replica is free to die.
    drop(other);
    says(&booking.next().await, "Booked");
    assert_eq!(one.bookings(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reaches_the_replica_that_runs_the_call() {
    let (one, other, _) = pair().await;
    let session = one.initialize().await;
    let mut cooking = one.post(&session, call("cook")).await;
    assert_eq!(cooking.next().await["method"], "notifications/progress");
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(other.post(&session, cancel).await.status, 202);
    assert_eq!(cooking.data().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_log_level_holds_on_every_replica() {
    let (one, other, _) = pair().await;
    let session = one.initialize().await;
    assert_eq!(one.post(&session, call("greet")).await.next().await["params"]["data"], "chatter");
    other.post(&session, request(2, "logging/setLevel", json!({ "level": "error" }))).await;
    assert_eq!(one.post(&session, call("greet")).await.next().await["params"]["data"], "alarm");
}

#[tokio::test(start_paused = true)]
async fn a_change_reaches_both_eras_on_every_replica_once() {
    let (one, other, _) = pair().await;
    let session = one.initialize().await;
    let mut legacy = one.get(&session, None).await;
    assert_eq!(other.subscribe(&session).await["result"], json!({}));
    let (mut far, mut near) = (one.listen().await, other.listen().await);
    other.server.resource_updated(MENU);
    for stream in [&mut legacy, &mut far, &mut near] {
        assert_eq!(stream.next().await["params"]["uri"], MENU);
    }

    other.post(&session, request(3, "resources/unsubscribe", json!({ "uri": MENU }))).await;
    other.server.resource_updated(MENU);
    other.server.remove_tool("peek");
    assert_eq!(legacy.next().await["method"], "notifications/tools/list_changed");
    other.server.end_streams();
    assert_eq!(near.next().await["params"]["uri"], MENU);
    assert!(near.next().await["result"].is_object(), "a replica skips its own events");
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_resumes_on_another_replica_however_long_the_call() {
    let (one, other, _) = pair().await;
    let session = one.initialize().await;
    let mut broken = one.post(&session, call("cook")).await;
    broken.next().await;
    let seen = broken.last_event.take();
    drop(broken);
    sleep(Duration::from_secs(120)).await;

    let stranger = other.initialize().await;
    assert_eq!(other.get(&stranger, seen.as_deref()).await.status, 400);
    let mut resumed = other.get(&session, seen.as_deref()).await;
    one.kitchen.bell.notify_one();
    says(&resumed.next().await, "Served");
    assert_eq!(resumed.data().await, None);
    assert_eq!(other.get(&session, resumed.last_event.as_deref()).await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn old_sse_posts_reach_a_stream_on_another_replica() {
    let (one, other, _) = pair().await;
    let mut stream = one.send(Method::GET, "", &[], None).await;
    let endpoint = stream.data().await.unwrap();
    let post = async |replica: &Replica, message| {
        replica.send(Method::POST, &endpoint, &[], Some(message)).await.status
    };
    assert_eq!(post(&other, handshake()).await, 202);
    assert_eq!(stream.next().await["result"]["serverInfo"]["name"], "bistro");
    for (asker, taker) in [(&one, &other), (&other, &one)] {
        post(asker, call("book")).await;
        post(taker, consent(&stream.next().await)).await;
        says(&stream.next().await, "Booked");
        assert_eq!(asker.bookings(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_stream_keeps_a_session_that_would_otherwise_expire() {
    let (backend, idle) = (MemoryBackend::default(), Duration::from_secs(30));
    let [one, other] = [(); 2]
        .map(|()| Replica::new(bistro(keys().backend(backend.clone())).session_idle_timeout(idle)));
    let (listening, silent) = (one.initialize().await, one.initialize().await);
    let _stream = one.get(&listening, None).await;
    sleep(5 * idle).await;
    assert_eq!(other.ping(&listening).await, 200);
    assert_eq!(other.ping(&silent).await, 404);
}

#[tokio::test(start_paused = true)]
async fn a_session_hears_only_of_the_lists_that_it_was_offered() {
    let (one, other, _) = pair().await;
    let before = one.initialize().await;
    for replica in [&one, &other] {
        replica.server.add_prompt(compere::Prompt::new("tip", || async { "Tip?" })).unwrap();
    }
    let after = one.initialize().await;
    let mut streams = [other.get(&before, None).await, other.get(&after, None).await];
    other.server.publish(compere::types::Change::Prompts);
    other.server.publish(compere::types::Change::Tools);
    assert_eq!(streams[0].next().await["method"], "notifications/tools/list_changed");
    assert_eq!(streams[1].next().await["method"], "notifications/prompts/list_changed");
}
