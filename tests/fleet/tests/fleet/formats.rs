//! Version 1 of all that replicas of two releases share. A value here may never be edited: a new
//! format gets new values beside these.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use compere::server::backend::{Bus, MemoryBackend, Sessions, SpentFlows, Streams};
use compere::server::seal::{Binding, ManualClock};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::{MENU, Replica, bistro, call, keys, pair, request, says};

const LONG: Duration = Duration::from_secs(3600);
const ID: &str = "000102030405060708090a0b0c0d0e0f";
/// Sealed with the test key at the Unix epoch, for an anonymous caller.
const SEALED_ID: &str = "v1.UBKLhH5UXkv12707zklWqbKjqPmRuhhJqqKLqxSYk7X9NHPELppiIFJMutGvnUsFoMBMXVufFCU7d3_9W8Q-BFKAXolPSVdk3E7nqrfBNhx_8tn713D6FYKQwa9-t4483fBi4JwTVsYLDcTlJ4mQBNMoQGAP_EWy2jYqJ-qns22wcNEIN0rNiRtbIjGXfisPMsdyCt2_7lHxpQdm_ITrN8szcurk8PwsJlAITLn3oYr3gCoGa7aLA_r3Cw1hOvZU-WdOT9bpKR010SEqYWL_-jpugnb9t6K2DJeUREouQ0bAiFY4O1BvYnkYKB1j-2XdHI4gj3oiaKaSz3uiGCfewNJ74ic";

fn row() -> BTreeMap<String, String> {
    let handshake = r#"{"format":1,"version":"2025-11-25","capabilities":{"elicitation":{}},"info":{"name":"guest","version":"1"}}"#;
    let fields = [
        ("owner", "1 e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        ("handshake", handshake),
        ("log-level", r#""error""#),
        ("subscription bistro://menu", ""),
    ];
    fields.map(|(field, value)| (field.into(), value.into())).into()
}

fn event(event: &str) -> String {
    format!(r#"{{"format":1,"from":"0123456789abcdef","event":{event}}}"#)
}

fn session_event(inner: &str) -> String {
    event(&format!(r#"{{"session":[[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15],{inner}]}}"#))
}

#[tokio::test(start_paused = true)]
async fn a_sealed_session_id_still_opens() {
    let replica = Replica::new(bistro(keys()).clock(ManualClock::at(SystemTime::UNIX_EPOCH)));
    says(&replica.post(SEALED_ID, call("greet")).await.next().await, "Hello, guest");
}

#[tokio::test(start_paused = true)]
async fn a_row_is_still_read_and_written() {
    let (replica, _, backend) = pair().await;
    backend.create(&format!("bistro:session:{ID}"), &row(), LONG).await.unwrap();
    let mut greeting = replica.post(ID, call("greet")).await;
    assert_eq!(greeting.next().await["params"]["data"], "alarm");
    says(&greeting.next().await, "Hello, guest");

    let session = replica.initialize().await;
    replica.subscribe(&session).await;
    replica.post(&session, request(2, "logging/setLevel", json!({ "level": "error" }))).await;
    assert_eq!(
        backend.load(&format!("bistro:session:{session}"), LONG).await.unwrap(),
        Some(row())
    );
}

#[tokio::test(start_paused = true)]
async fn events_are_still_read_and_unknown_ones_are_skipped() {
    let (replica, _, backend) = pair().await;
    let publish = async |text: String| backend.publish("bistro:bus:all", &text).await.unwrap();
    backend.create(&format!("bistro:session:{ID}"), &row(), LONG).await.unwrap();
    let mut stream = replica.get(ID, None).await;
    publish("junk".into()).await;
    publish(event(r#"{"changed":"tools"}"#).replace(r#""format":1"#, r#""format":2"#)).await;
    publish(event(r#"{"changed":{"resource":"bistro://menu"}}"#)).await;
    assert_eq!(stream.next().await["params"]["uri"], MENU);
    publish(session_event(r#"{"edited":{"field":"subscription a:b","value":""}}"#)).await;
    publish(event(r#"{"changed":{"resource":"a:b"}}"#)).await;
    assert_eq!(stream.next().await["params"]["uri"], "a:b");

    let mut booking = replica.post(ID, call("book")).await;
    let id = booking.next().await["id"].take();
    let yes = r#"{"Ok":{"action":"accept","content":{"confirm":true}}}"#;
    publish(session_event(&format!(r#"{{"answered":{{"id":{id},"outcome":{yes}}}}}"#))).await;
    says(&booking.next().await, "Booked");

    for ending in [r#"{"cancelled":1}"#, r#""closed""#] {
        let mut cooking = replica.post(ID, call("cook")).await;
        cooking.next().await;
        publish(session_event(ending)).await;
        assert_eq!(cooking.data().await, None);
    }
    let mut modern = replica.listen().await;
    publish(event(r#""gap""#)).await;
    assert!(modern.next().await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn an_event_and_a_spent_flow_are_still_written() {
    let (replica, _, backend) = pair().await;
    let mut events = backend.subscribe(&["bistro:bus:all".into()]).await.unwrap();
    replica.server.resource_updated(MENU);
    let mut sent: Value = events.next().await.unwrap().parse().unwrap();
    sent["from"] = "0123456789abcdef".into();
    assert_eq!(
        sent,
        event(r#"{"changed":{"resource":"bistro://menu"}}"#).parse::<Value>().unwrap()
    );

    let booked = replica.round(&replica.ask("book").await).await;
    let flow = booked["result"]["content"][0]["text"].as_str().unwrap().replace("Booked ", "");
    assert!(backend.is_spent(&format!("bistro:spent:{flow}.0")).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_log_is_still_read() {
    let (replica, _, backend) = pair().await;
    backend.create(&format!("bistro:session:{ID}"), &row(), LONG).await.unwrap();
    for entry in [r#"1 41 {"seen":true}"#, r#"1 42 {"jsonrpc":"2.0","id":1,"result":{}}"#, "1 end"]
    {
        backend.append(&format!("bistro:stream:{ID}:7"), Some(entry), LONG).await.unwrap();
    }
    let mut resumed = replica.get(ID, Some("7-41")).await;
    assert_eq!(resumed.next().await, json!({ "jsonrpc": "2.0", "id": 1, "result": {} }));
    assert_eq!((resumed.data().await, resumed.last_event), (None, Some("7-42".into())));
}

#[tokio::test(start_paused = true)]
async fn each_outcome_of_a_claim_is_still_read() {
    let backend = MemoryBackend::default();
    let clock = ManualClock::at(SystemTime::UNIX_EPOCH);
    let replica = Replica::new(bistro(keys().backend(backend.clone())).clock(clock));
    let last = replica.ask("book").await;
    let booked = replica.round(&last).await;
    let flow = booked["result"]["content"][0]["text"].as_str().unwrap().replace("Booked ", "");
    let claimant = backend.claimant(&format!("bistro:spent:{flow}.0")).await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let key = format!("bistro:outcome:{claimant}");
    assert!(backend.note(&key).await.unwrap().unwrap().starts_with("1 answered v1."));

    let sealer = replica.server.sealer();
    let binding = Binding::new("outcome").request(&[claimant.as_bytes()]);
    let answered = async |payload: &str| {
        let sealed = sealer.seal(&binding, sealer.now() + LONG, payload.as_bytes()).await;
        format!("1 answered {}", sealed.unwrap())
    };
    for (note, expected) in [
        (answered(r#"tool {"content":[{"type":"text","text":"Kept"}]}"#).await, "Kept"),
        (answered(r#"error {"code":-32603,"message":"Burnt"}"#).await, "Burnt"),
        ("1 interrupted".into(), "This action has already started, and it was interrupted"),
        ("1 too-large".into(), "This action has already started, and its result was too large"),
        ("2 of a later release".into(), "This action has already started"),
        ("1 did-not-run".into(), "Booked"),
    ] {
        assert_eq!(replica.bookings(), 1);
        backend.set_note(None, &key, &note, LONG).await.unwrap();
        says(&replica.round(&last).await, expected);
    }
    assert_eq!(replica.bookings(), 2);
}
