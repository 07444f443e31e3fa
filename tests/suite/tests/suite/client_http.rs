//! Our client against scripted HTTP servers on loopback.

use axum::body::Body;
use axum::response::IntoResponse;
use compere::client::{Error, HttpTransport};
use compere::types::jsonrpc::Limits;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};

use crate::support::*;

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

/// A body that starts with `start`, and then stays open.
fn endless(start: String) -> Body {
    Body::from_stream(stream::iter([std::io::Result::Ok(start)]).chain(stream::pending()))
}

#[tokio::test]
async fn a_plain_refusal_of_the_probe_means_legacy_and_a_login_or_outage_means_nothing() {
    for (codes, is_legacy) in
        [(&[400, 403, 404, 405, 500, 502][..], true), (&[407, 429, 503, 504], false)]
    {
        for &code in codes {
            let mock = Mock::start(LEGACY, move |seen| {
                (seen.method == "server/discover")
                    .then(|| (status(code), "<p>No</p>").into_response())
            })
            .await;
            match client().connect(&mock.url).await {
                Ok(client) => assert!(is_legacy && client.protocol_version() == LEGACY, "{code}"),
                Err(error) => assert_eq!(
                    error.to_string(),
                    format!("Server returned an error response: HTTP {code}: <p>No</p>")
                ),
            }
            assert_eq!(mock.seen("initialize").len(), usize::from(is_legacy), "{code}");
        }
    }
}

#[tokio::test]
async fn any_2xx_acknowledges_a_notification_and_a_failed_get_is_not_fatal() {
    for (told, get) in [(200, 400), (204, 404), (202, 200), (202, 500)] {
        let mock = Mock::start(LEGACY, move |seen| match seen.method.as_str() {
            "notifications/initialized" => Some(status(told).into_response()),
            "GET" => Some((status(get), "<html>").into_response()),
            _ => None,
        })
        .await;
        let client = client().connect(&mock.url).await.unwrap();
        client.ping().await.unwrap();
        client.close().await;
        assert_eq!(mock.seen("initialize").len(), 1);
        for method in ["ping", "DELETE"] {
            let headers = &mock.seen(method)[0].headers;
            assert_eq!(
                [&headers["mcp-session-id"], &headers["mcp-protocol-version"]],
                ["0", "2025-11-25"]
            );
        }
    }
}

#[tokio::test]
async fn a_lost_session_is_made_again_once_for_all_its_calls() {
    let mock = Mock::start(LEGACY, |seen| {
        (seen.method == "ping" && seen.headers["mcp-session-id"] == "0")
            .then(|| status(404).into_response())
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    join_all((0..8).map(|_| client.ping())).await.into_iter().for_each(Result::unwrap);
    let hellos = mock.seen("initialize");
    assert!(hellos.len() == 2 && !hellos[1].headers.contains_key("mcp-session-id"));
}

#[tokio::test]
async fn a_server_that_loses_every_session_is_not_tried_for_ever() {
    let mock =
        Mock::start(LEGACY, |seen| (seen.method == "ping").then(|| status(404).into_response()))
            .await;
    assert!(matches!(
        client().connect(&mock.url).await.unwrap().ping().await,
        Err(Error::SessionLost)
    ));
    assert_eq!(mock.seen("ping").len(), 2);
}

#[tokio::test]
async fn a_stream_that_ends_unanswered_is_resent_only_if_that_is_harmless() {
    let mock = Mock::start(MODERN, |seen| match seen.method.as_str() {
        "tools/list" => Some(seen.answer(json!({ "tools": [
            { "name": "look", "inputSchema": {}, "annotations": { "readOnlyHint": true } },
            { "name": "act", "inputSchema": {} },
        ] }))),
        "tools/call" if seen.repeat < 2 => Some(events(": bye\n\n")),
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    assert!(matches!(client.call_tool("act", ()).await, Err(Error::Closed(_))));
    client.call_tool("look", ()).await.unwrap();
    let calls = mock.seen("tools/call");
    assert!(calls.len() == 3 && calls[1].body["id"] != calls[2].body["id"]);
}

#[tokio::test]
async fn an_idempotent_call_is_resent_once_and_no_more() {
    let mock = Mock::start(MODERN, |seen| match seen.method.as_str() {
        "tools/list" => Some(seen.answer(json!({ "tools": [
            { "name": "put", "inputSchema": {}, "annotations": { "idempotentHint": true } },
        ] }))),
        "tools/call" => Some(events(": bye\n\n")),
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    assert!(matches!(client.call_tool("put", ()).await, Err(Error::Closed(_))));
    assert_eq!(mock.seen("tools/call").len(), 2);
}

#[tokio::test]
async fn whatever_comes_in_place_of_an_answer_settles_the_call() {
    type Script = fn() -> axum::response::Response;
    let cases: [(Script, &str); 7] = [
        (
            || {
                (
                    status(400),
                    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad"}}"#,
                )
                    .into_response()
            },
            "Bad (-32000)",
        ),
        (|| (status(502), "upstream\ndown").into_response(), "HTTP 502: upstream down"),
        (|| status(202).into_response(), "HTTP 202"),
        (|| events(""), "without an answer"),
        (|| events(endless("data: {\"jsonrpc\":\"2.0\",\"id\":1}\n\n".into())), "`result`"),
        (|| events(endless(format!("data: {}", "x".repeat(5000)))), "max_message_size"),
        (|| endless("x".repeat(5000)).into_response(), "max_message_size"),
    ];
    for (script, text) in cases {
        let mock = Mock::start(LEGACY, move |seen| {
            (seen.method == "ping" && seen.repeat == 0).then(script)
        })
        .await;
        let client = client()
            .limits(Limits::default().max_message_size(1000))
            .connect(&mock.url)
            .await
            .unwrap();
        assert_has(settles(client.ping()).await.unwrap_err(), text);
        client.ping().await.unwrap();
    }
}

#[tokio::test]
async fn events_are_read_by_the_standard_a_byte_at_a_time() {
    let mock = Mock::start(MODERN, |seen| {
        let answer = result_for(&seen.body, json!({ "contents": [{ "uri": "a:b", "text": "é😀" }] }));
        let data = format!("{answer:#}").replace('\n', "\rdata:");
        let text = format!("\u{feff}: hi\r\n\r\ndata:\n\nevent: ping\ndata: x\n\ndata: not JSON\n\ndata: {data}\r\r");
        let bytes = text.into_bytes().into_iter().map(|byte| std::io::Result::Ok(vec![byte]));
        (seen.method == "resources/read").then(|| events(Body::from_stream(stream::iter(bytes))))
    })
    .await;
    assert_eq!(
        client().connect(&mock.url).await.unwrap().read_resource("a:b").await.unwrap().text(),
        "é😀"
    );
}

#[tokio::test]
async fn a_broken_legacy_stream_is_resumed_from_its_last_event_and_never_resent() {
    for (resumes, expected) in [(true, "Ok"), (false, "could not be resumed")] {
        let mock = Mock::start(LEGACY, move |seen| match seen.headers.get("last-event-id") {
            Some(id) if id == "e1" && resumes => {
                Some(events(format!("data: {}\n\n", result_for(&json!({ "id": 1 }), json!({})))))
            }
            Some(_) => Some(status(404).into_response()),
            None => (seen.method == "ping").then(|| events("id: e1\nretry: 1\ndata:\n\n")),
        })
        .await;
        assert_has(
            format!("{:?}", settles(client().connect(&mock.url).await.unwrap().ping()).await),
            expected,
        );
        assert_eq!(mock.seen("ping").len(), 1);
    }
}

#[tokio::test]
async fn a_get_stream_is_reopened_until_the_server_says_405() {
    let changed = notification("tools/list_changed", json!({}));
    let go = Signal::default();
    let held = go.clone();
    let mock = Mock::start(LEGACY, move |seen| match (seen.method.as_str(), seen.repeat) {
        ("GET", 0) => {
            let held = held.clone();
            let end = stream::once(async move { held.take().await })
                .map(|()| std::io::Result::Ok("retry: 1\n\n"));
            Some(events(Body::from_stream(end)))
        }
        ("GET", 1) => Some(events(format!("data: {changed}\n\n"))),
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    let mut listener = client.listen(compere::types::SubscriptionFilter::lists()).await.unwrap();
    go.give();
    // The first is for the gap, in which the server kept no events.
    for _ in 0..2 {
        assert!(settles(listener.next()).await.unwrap().is_ok());
    }
    assert!(settles(listener.next()).await.unwrap().is_err());
    assert_eq!(mock.seen("GET").len(), 3);
}

#[tokio::test]
async fn dropping_the_last_clone_ends_the_session() {
    let mock = Mock::start(LEGACY, |_| None).await;
    drop(client().connect(&mock.url).await.unwrap());
    assert_eq!(mock.wait_for("DELETE", 0).await.headers["mcp-session-id"], "0");
}

#[tokio::test]
async fn headers_follow_a_redirect_only_within_the_origin() {
    let elsewhere = Mock::start(MODERN, |_| None).await;
    for (code, location, is_followed) in [
        (307, "/moved", true),
        (308, "/moved", true),
        (302, "/moved", false),
        (307, &elsewhere.url, false),
        (308, &elsewhere.url, false),
    ] {
        let location = location.to_owned();
        let mock = Mock::start(MODERN, move |seen| {
            (seen.uri == "/mcp")
                .then(|| (status(code), [("location", location.clone())]).into_response())
        })
        .await;
        let connected =
            client().connect(HttpTransport::new(&mock.url).header("x-key", "secret")).await;
        assert_eq!(connected.is_ok(), is_followed, "{connected:?}");
        assert_eq!(mock.seen("server/discover").pop().unwrap().headers["x-key"], "secret");
    }
    assert!(elsewhere.seen("server/discover").is_empty());
}

#[tokio::test]
async fn an_old_endpoint_in_another_origin_is_not_posted_to() {
    let elsewhere = Mock::start(LEGACY, |_| None).await;
    let opening = format!("event: endpoint\ndata: {}\n\n", elsewhere.url);
    let mock = Mock::start(LEGACY, move |seen| {
        Some(if seen.method == "GET" {
            events(endless(opening.clone()))
        } else {
            status(405).into_response()
        })
    })
    .await;
    assert_has(client().connect(&mock.url).await.unwrap_err(), "names another origin");
    assert!(mock.seen("GET").len() == 1 && elsewhere.seen("initialize").is_empty());
}

/// A server whose one tool has `schema`, and answers with `structured`.
pub(crate) async fn promising(schema: Value, structured: Value) -> Mock {
    Mock::start(MODERN, move |seen| match seen.method.as_str() {
        "tools/list" => Some(seen.answer(
            json!({ "tools": [{ "name": "count", "inputSchema": {}, "outputSchema": schema }] }),
        )),
        "tools/call" => {
            Some(seen.answer(json!({ "content": [], "structuredContent": structured })))
        }
        _ => None,
    })
    .await
}

#[tokio::test]
async fn output_is_checked_against_the_tools_schema_unless_that_is_turned_off() {
    let pair = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "items": [{ "type": "integer" }] });
    let (good, bad) =
        (promising(pair.clone(), json!([1])).await, promising(pair, json!(["x"])).await);
    let call = async |client: compere::client::ClientBuilder, mock: &Mock| {
        client.connect(&mock.url).await.unwrap().call_tool("count", ()).await
    };
    assert_eq!(call(client(), &good).await.unwrap().json::<[u8; 1]>().unwrap(), [1]);
    assert_has(
        call(client(), &bad).await.unwrap_err(),
        "broke its output schema: [0]: expected integer",
    );
    assert!(call(client().accept_unchecked_output(), &bad).await.is_ok());
}

#[tokio::test]
async fn a_tool_with_a_bad_header_mark_is_left_out_and_a_stale_one_is_listed_again() {
    let mock = Mock::start(MODERN, |seen| {
        let tool = |name, mark| json!({ "name": name, "inputSchema": { "properties": { "a": { "type": "string", "x-mcp-header": mark } } } });
        let mismatch = r#"{"jsonrpc":"2.0","error":{"code":-32020,"message":"Header mismatch"}}"#;
        match seen.method.as_str() {
            "tools/list" => Some(seen.answer(json!({ "tools": [tool("bad", "a b"), tool("good", ["Old", "New"][seen.repeat])] }))),
            "tools/call" if !seen.headers.contains_key("mcp-param-new") => Some((status(400), mismatch).into_response()),
            _ => None,
        }
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap().len(), 1);
    client.call_tool("good", json!({ "a": "x" })).await.unwrap();
    assert_eq!(mock.seen("tools/call")[0].headers["mcp-param-old"], "x");
}

#[tokio::test]
async fn a_redirect_that_is_not_followed_does_not_show_the_urls_key() {
    let mock = Mock::start(MODERN, |seen| {
        Some(
            (status(301), [("location", format!("https://new.example{}", seen.uri))])
                .into_response(),
        )
    })
    .await;
    let error = client().connect(format!("{}/secret?key=secret", mock.url)).await.unwrap_err();
    assert_has(&error, "https://new.example/…");
    assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
}

#[tokio::test]
async fn a_legacy_servers_own_32020_does_not_run_the_tool_again() {
    let mock = Mock::start(LEGACY, |seen| {
        let error = json!({ "code": -32020, "message": "Out of stock" });
        let answer = json!({ "jsonrpc": "2.0", "id": seen.body["id"], "error": error });
        (seen.method == "tools/call").then(|| events(format!("data: {answer}\n\n")))
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    assert_eq!(protocol_error(client.call_tool("buy", ()).await).message, "Out of stock");
    assert_eq!(mock.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn a_list_that_fails_neither_ends_the_checks_nor_hides_that_the_tool_ran() {
    let mock = Mock::start(MODERN, |seen| match (seen.method.as_str(), seen.repeat) {
        ("tools/list", 0) => {
            let error = json!({ "code": -32603, "message": "Not now" });
            let answer = json!({ "jsonrpc": "2.0", "id": seen.body["id"], "error": error });
            Some(events(format!("data: {answer}\n\n")))
        }
        ("tools/list", 1) => Some(seen.answer(json!({ "tools": [
            { "name": "buy", "inputSchema": {}, "outputSchema": { "type": "object" } },
        ] }))),
        ("tools/list", _) => Some(status(503).into_response()),
        _ => None,
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    client.call_tool("buy", ()).await.unwrap();
    assert_has(client.call_tool("buy", ()).await.unwrap_err(), "gave no structured output");
}

#[tokio::test]
async fn a_get_stream_that_fails_at_first_is_asked_for_again() {
    let mock = Mock::start(LEGACY, |seen| {
        (seen.method == "GET" && seen.repeat == 0).then(|| status(503).into_response())
    })
    .await;
    let _client = client().connect(&mock.url).await.unwrap();
    assert_eq!(mock.wait_for("GET", 1).await.headers["mcp-session-id"], "0");
}

#[tokio::test]
async fn a_client_says_that_it_accepts_both_forms_of_answer() {
    for version in [LEGACY, MODERN] {
        let mock = Mock::start(version, |_| None).await;
        client().connect(&mock.url).await.unwrap().list_tools().await.unwrap();
        let headers = &mock.seen("tools/list")[0].headers;
        assert_eq!(headers["accept"], "application/json, text/event-stream");
        assert_eq!(headers["content-type"], "application/json");
    }
}
