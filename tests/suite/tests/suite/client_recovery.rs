//! A client whose server changes, stalls or never lets go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::response::IntoResponse;
use compere::client::Error;
use compere::types::{Change, LogLevel, SubscriptionFilter};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn error(id: &Value, code: i64, data: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": "No.", "data": data } })
}

#[tokio::test]
async fn a_server_that_is_rolled_back_to_an_earlier_era_is_found_again() {
    for (code, is_resent) in [(-32022, true), (-32000, false)] {
        let is_old = Arc::new(AtomicBool::new(false));
        let switch = is_old.clone();
        let mock = Mock::start(LEGACY, move |seen| {
            let refusal = error(&seen.body["id"], code, json!({ "supported": [LEGACY] }));
            seen.headers.contains_key("mcp-method").then(|| match is_old.load(Ordering::SeqCst) {
                true => (StatusCode::BAD_REQUEST, refusal.to_string()).into_response(),
                false => seen.answer(handshake(MODERN)),
            })
        })
        .await;
        let client = client().connect(&mock.url).await.unwrap();
        assert_eq!(client.protocol_version(), MODERN);
        switch.store(true, Ordering::SeqCst);
        assert_eq!(client.read_resource("app://x").await.is_ok(), is_resent);
        client.read_resource("app://x").await.unwrap();
        assert_eq!(client.protocol_version(), LEGACY);
    }
}

#[tokio::test]
async fn a_stream_of_changes_that_cannot_be_resumed_is_opened_anew_and_the_gap_is_announced() {
    let go = Signal::default();
    let held = go.clone();
    let mock = Mock::start(LEGACY, move |seen| match (seen.method.as_str(), seen.repeat) {
        ("GET", 0) => {
            let held = held.clone();
            let end = futures_util::stream::once(async move {
                held.take().await;
                std::io::Result::Ok("id: old\nretry: 1\n\n")
            });
            Some(events(axum::body::Body::from_stream(end)))
        }
        ("GET", 1) => Some(StatusCode::BAD_REQUEST.into_response()),
        ("GET", 2) => Some(events("")),
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    let mut listener = client.listen(SubscriptionFilter::lists()).await.unwrap();
    go.give();
    assert_eq!(settles(listener.next()).await.unwrap().unwrap(), Change::Tools);
    assert!(!mock.seen("GET")[2].headers.contains_key("last-event-id"));
}

#[tokio::test]
async fn closing_does_not_wait_for_a_reconnection() {
    let mock = Mock::start(LEGACY, |seen| match (seen.method.as_str(), seen.repeat) {
        ("ping", _) => Some(StatusCode::NOT_FOUND.into_response()),
        ("initialize", 1) => {
            let silence = futures_util::stream::pending::<std::io::Result<String>>();
            Some(events(axum::body::Body::from_stream(silence)))
        }
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    let close = async {
        mock.wait_for("initialize", 1).await;
        client.close().await;
    };
    let (pinged, ()) = settles(async { tokio::join!(client.ping(), close) }).await;
    assert_has(pinged.unwrap_err(), "the client was closed");
}

#[tokio::test(start_paused = true)]
async fn the_list_before_a_call_counts_against_its_total_time() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let call = client.call_tool("any", ()).total_timeout(10 * SECOND);
    let pages = async {
        for page in 0..3 {
            let asked = wire.receive().await;
            sleep(4 * SECOND).await;
            wire.send(result_for(&asked, json!({ "tools": [], "nextCursor": page.to_string() })))
                .await;
        }
        unreachable!("the third page came after the limit");
    };
    let outcome = tokio::select! { outcome = call => outcome, () = pages => unreachable!() };
    assert!(matches!(outcome, Err(Error::Timeout { setting: "total_timeout", .. })), "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_cursor_has_gone_stale_is_read_again_once() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let page = |name, next| json!({ "prompts": [{ "name": name }], "nextCursor": next });
    let server = async {
        wire.answer(page("old", json!("1"))).await;
        wire.send(error(&wire.receive().await["id"], -32602, Value::Null)).await;
        assert_eq!(wire.answer(page("new", Value::Null)).await["params"].get("cursor"), None);
    };
    let (prompts, ()) = tokio::join!(client.list_prompts(), server);
    assert_eq!(Vec::from_iter(prompts.unwrap().into_iter().map(|it| it.name)), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_tools_definition_is_listed_again_after_five_minutes() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let result = json!({ "tools": [{ "name": "t", "inputSchema": {} }], "content": [] });
    let (list, call) = ("tools/list", "tools/call");
    for (wait, methods) in [(0, &[list, call][..]), (299, &[call]), (1, &[list, call])] {
        sleep(wait * SECOND).await;
        let calling = tokio::spawn(client.call_tool("t", ()).into_future());
        for &method in methods {
            assert_eq!(wire.answer(result.clone()).await["method"], method);
        }
        calling.await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn questions_without_end_cannot_hold_a_calls_clock_for_ever() {
    let slow = client().on_roots(|| async {
        sleep(10 * SECOND).await;
        Ok(Vec::new())
    });
    let (wire, client) = Wire::from(slow, LEGACY).await;
    let questions = async {
        for id in 0..2000 {
            wire.send(request(id, "roots/list", json!({}))).await;
            wire.receive().await;
        }
    };
    tokio::select! {
        outcome = client.read_resource("app://x") => assert_has(outcome.unwrap_err(), "total_timeout"),
        () = questions => panic!("the call outlasted them"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_is_answered_while_it_holds_up_the_handshake() {
    let (wire, far) = Wire::new();
    let builder = client().on_log(LogLevel::Info, drop).on_roots(|| async { Ok(Vec::new()) });
    let connecting = tokio::spawn(builder.protocol_versions(LEGACY).connect(far));
    let hello = wire.receive().await;
    assert_eq!(wire.ask(request("p", "ping", json!({}))).await["result"], json!({}));
    let mut greeting = handshake(LEGACY);
    greeting["capabilities"]["logging"] = json!({});
    wire.ask(result_for(&hello, greeting)).await;
    let level = wire.receive().await;
    assert_eq!(wire.ask(request("r", "roots/list", json!({}))).await["result"]["roots"], json!([]));
    wire.send(result_for(&level, json!({}))).await;
    connecting.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_given_up_before_it_has_left_is_never_sent() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    // The first fills the pipe, which is not read yet.
    for uri in ["x".repeat(1 << 20), "app://unsent".into()] {
        client.read_resource(&uri).timeout(SECOND).await.unwrap_err();
    }
    let methods = [wire.receive().await, wire.receive().await].map(|it| it["method"].clone());
    assert_eq!(methods, ["resources/read", "notifications/cancelled"]);
    client.close().await;
    assert_eq!(wire.line().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_is_not_read_is_ended_by_the_bytes_that_wait_for_it() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let server = async {
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": wire.receive().await["id"] });
        let filter = json!({ "toolsListChanged": true });
        let first = json!({ "notifications": filter, "_meta": meta });
        wire.send(notification("subscriptions/acknowledged", first)).await;
        notification("tools/list_changed", json!({ "pad": "x".repeat(1 << 20), "_meta": meta }))
    };
    let (listener, change) = tokio::join!(client.listen(SubscriptionFilter::lists()), server);
    let (mut listener, change) = (listener.unwrap(), change.to_string());
    for _ in 0..34 {
        wire.send(&change).await;
    }
    for _ in 0..32 {
        listener.next().await.unwrap().unwrap();
    }
    assert_has(listener.next().await.unwrap().unwrap_err(), "read too slowly");
}
