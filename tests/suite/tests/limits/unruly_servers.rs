//! Our client against servers that are endless, slow or wrong.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use compere::Client;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::json;

use crate::MESSAGE;
use crate::caps::{capped, paused};
use crate::support::*;

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

/// A client whose server answers each read with what `body` makes of the read's id.
async fn meeting(
    status: u16,
    kind: &'static str,
    body: impl Fn(&str) -> Body + Send + Sync + 'static,
) -> Client {
    let status = StatusCode::from_u16(status).unwrap();
    let mock = Mock::start(MODERN, move |seen| {
        let id = seen.body["id"].to_string();
        (seen.method == "resources/read")
            .then(|| (status, [("content-type", kind)], body(&id)).into_response())
    })
    .await;
    client().connect(&mock.url).await.unwrap()
}

#[test]
fn a_body_or_an_event_that_never_ends_fails_its_call_at_16_mib() {
    capped(async || {
        let filler = "x".repeat(64 << 10);
        for (status, kind, start, piece) in [
            (200, JSON, r#"{"result":""#, filler.clone()),
            (500, "text/html", "<p>", filler.clone()),
            (200, EVENTS, r#"data: {"result":""#, filler.clone()),
            (200, EVENTS, "event: message\n", format!("data: {filler}\n")),
        ] {
            eprintln!("{status} {start}");
            let client = meeting(status, kind, move |_| {
                let pieces = stream::repeat(piece.clone()).take(4 * MESSAGE / piece.len());
                let all = stream::iter([start.to_owned()]).chain(pieces).chain(stream::pending());
                Body::from_stream(all.map(Ok::<String, io::Error>))
            })
            .await;
            assert_has(client.read_resource("app://x").await.unwrap_err(), "max_message_size");
            client.ping().await.unwrap();
        }
    });
}

#[test]
fn a_list_that_never_ends_is_read_to_64_mib_and_no_further() {
    paused(async || {
        let (wire, client) = Wire::from(client(), MODERN).await;
        let pages = Runs::default();
        let counter = pages.clone();
        tokio::spawn(async move {
            // Each page is just under 1 MiB.
            let description = format!("\"{}\"", "x".repeat((1 << 20) - 1000));
            loop {
                let asked = wire.receive().await;
                let prompt = json!({ "name": "p", "description": null });
                let page = json!({ "prompts": [prompt], "nextCursor": counter.add().to_string() });
                let text = result_for(&asked, page).to_string().replace("null", &description);
                wire.send(text).await;
            }
        });
        assert_has(client.list_prompts().await.map(drop).unwrap_err(), "max_list_size");
        assert_eq!(pages.count(), 65);
    });
}

/// Sockets need the real clock, so the limits are short. `times` has the defaults, on a pipe.
#[test]
fn dripping_bytes_comments_or_progress_does_not_keep_a_call_for_ever() {
    const PROGRESS: &str = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\
                            \"params\":{\"progressToken\":@,\"progress\":1}}\n\n";

    capped(async || {
        let brief = Duration::from_millis(200);
        for (status, kind, drip, setting) in [
            (200, JSON, " ", "timeout"),
            (500, "text/html", "x", "timeout"),
            (200, EVENTS, "x", "timeout"),
            (200, EVENTS, ":\n\n", "timeout"),
            (200, EVENTS, "data: junk\n\n", "timeout"),
            (200, EVENTS, PROGRESS, "total_timeout"),
        ] {
            eprintln!("{status} {drip:?}");
            let client = meeting(status, kind, move |id| {
                Body::from_stream(stream::repeat(drip.replace('@', id)).then(|text| async move {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                    io::Result::Ok(text)
                }))
            })
            .await;
            let call = client.read_resource("app://x");
            let call =
                if setting == "timeout" { call.timeout(brief) } else { call.total_timeout(brief) };
            assert_has(call.await.unwrap_err(), &format!("raise `{setting}`"));
            client.ping().await.unwrap();
        }
    });
}

#[test]
fn a_wrong_answer_with_a_good_status_fails_only_its_call_and_says_how() {
    const UNANSWERED: &str = "without an answer";

    capped(async || {
        for (kind, text, expected) in [
            ("text/html", "<p>Log in</p>", "HTTP 200: <p>Log in</p>"),
            (JSON, "", "HTTP 200"),
            (JSON, r#"{"jsonrpc":"2.0","id":@,"method":"ping"}"#, "HTTP 200"),
            (JSON, r#"{"jsonrpc":"2.0","id":@,"result":{"contents":["#, "Parse error"),
            (JSON, r#"{"jsonrpc":"1.0","id":@,"result":{}}"#, "`jsonrpc` must be"),
            (JSON, r#"{"jsonrpc":"2.0","id":@,"result":{}}"#, "missing field `contents`"),
            (EVENTS, "data: {\"jsonrpc\":\"2.0\",\"id\":\"other\",\"result\":{}}\n\n", UNANSWERED),
            (EVENTS, r#"data: {"jsonrpc":"2.0","id":@,"result":{"contents":[]"#, UNANSWERED),
        ] {
            let client = meeting(200, kind, move |id| Body::from(text.replace('@', id))).await;
            assert_has(client.read_resource("app://x").await.unwrap_err(), expected);
            client.ping().await.unwrap();
        }
    });
}
