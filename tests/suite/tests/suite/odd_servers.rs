//! Our client against servers that are slightly wrong. Once a tool has run, its result arrives.

use std::error::Error as _;
use std::io::Write;

use axum::response::IntoResponse;
use compere::client::{Error, HttpTransport, InvalidOutput};
use compere::types::{CallToolResult, Content, LogLevel, ProtocolVersion};
use http::StatusCode;
use serde_json::{Value, json};

use crate::support::*;

fn json_body(status: u16, body: impl Into<axum::body::Body>) -> axum::response::Response {
    let status = StatusCode::from_u16(status).unwrap();
    (status, [("content-type", "application/json")], body.into()).into_response()
}

fn error_for(request: &Value, error: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }).to_string()
}

/// A server that answers `method` with these bytes as its result, and lists `tool`.
async fn answering(method: &'static str, result: &[u8], tool: Value) -> Mock {
    let result = result.to_vec();
    Mock::start(LEGACY, move |seen| {
        let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, seen.body["id"]);
        match seen.method.as_str() {
            name if name == method => {
                Some(json_body(200, [start.as_bytes(), &result, b"}"].concat()))
            }
            "tools/list" => Some(seen.answer(json!({ "tools": [tool] }))),
            _ => None,
        }
    })
    .await
}

async fn call_giving(
    result: impl AsRef<[u8]>,
    output_schema: Value,
) -> Result<CallToolResult, Error> {
    let tool = json!({ "name": "t", "inputSchema": {}, "outputSchema": output_schema });
    let mock = answering("tools/call", result.as_ref(), tool).await;
    client().connect(&mock.url).await.unwrap().call_tool("t", ()).await
}

#[tokio::test]
async fn one_odd_part_does_not_cost_a_tools_result() {
    let cases: [(&[u8], &str); 9] = [
        (b"{\"content\":[{\"type\":\"text\",\"text\":\"21\xb0\"}]}", "21\u{fffd}"),
        (
            br#"{"content":[{"type":"text","text":"\\ud83d \ud83d\ude00 \ud83d"}]}"#,
            "\\ud83d 😀 \u{fffd}",
        ),
        (br#"{"content":[{"type":"text"},{"type":"text","text":"a"}]}"#, "a"),
        (br#"{"content":[{"type":"text","text":"a","annotations":{"priority":1e999}}]}"#, "a"),
        (br#"{"content":[{"text":"a","annotations":"high","type":"text"}]}"#, "a"),
        (br#"{"content":[{"type":"text","text":7}],"_meta":[]}"#, "7"),
        (br#"{"content":{"type":"text","text":"a"},"isError":"false"}"#, "a"),
        (br#"{"content":"a"}"#, "a"),
        (br#"{"content":[null,"a"],"_meta":7}"#, "a"),
    ];
    for (result, text) in cases {
        let read = call_giving(result, Value::Null).await.unwrap();
        assert_eq!(
            (read.text().as_str(), read.failed()),
            (text, false),
            "{}",
            result.escape_ascii()
        );
    }
}

#[tokio::test]
async fn a_block_that_cannot_be_read_is_kept_and_reported() {
    let logs = Logs::start();
    let read = call_giving(r#"{"content":[{"type":"image","data":"AQID"}]}"#, Value::Null).await;
    assert!(
        matches!(&read.unwrap().content[..], [Content::Other(block)] if block["data"] == "AQID")
    );
    assert_has(logs.take(), "missing field `mimeType`");
}

#[tokio::test]
async fn a_flag_of_failure_that_is_odd_never_reads_as_success() {
    for flag in [r#""true""#, "1", r#""yes""#, "{}"] {
        let read = call_giving(format!(r#"{{"content":[],"isError":{flag}}}"#), Value::Null).await;
        assert!(read.unwrap().failed(), "{flag}");
    }
}

#[tokio::test]
async fn a_resource_loses_an_odd_field_but_never_passes_for_empty() {
    for (contents, text) in [
        (r#"{"uri":"a:b","text":"hi","mimeType":["text/plain"]}"#, Some("hi")),
        (r#"{"uri":"a:b","text":{"a":1}}"#, None),
        (r#"{"text":"hi"}"#, None),
    ] {
        let result = format!(r#"{{"contents":[{contents}]}}"#);
        let mock = answering("resources/read", result.as_bytes(), Value::Null).await;
        let read = client().connect(&mock.url).await.unwrap().read_resource("a:b").await;
        assert_eq!(read.ok().map(|read| read.text()).as_deref(), text, "{contents}");
    }
}

#[tokio::test]
async fn a_list_keeps_what_it_can_and_names_what_it_leaves_out() {
    let logs = Logs::start();
    let page = br#"{"nextCursor":5,"tools":[
        {"name":"odd","inputSchema":{"maximum":1e999,"type":"object"},"icons":"x","annotations":{"readOnlyHint":"true"}},
        {"name":"broken","inputSchema":null}]}"#;
    let mock = answering("tools/list", page, Value::Null).await;
    let page = client().connect(&mock.url).await.unwrap().list_tools_page(None).await.unwrap();
    let mut kept = json!({ "name": "odd", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } });
    let mut left_out = vec!["icons", "broken, of tools/list"];
    // With serde_json's `arbitrary_precision`, no number is out of range.
    match "1e999".parse::<Value>() {
        Ok(number) => kept["inputSchema"]["maximum"] = number,
        Err(_) => left_out.push("inputSchema.maximum"),
    }
    assert_eq!(json!(page), json!({ "tools": [kept], "nextCursor": "5" }));
    let logs = logs.take();
    for part in left_out {
        assert_has(&logs, part);
    }
}

#[tokio::test]
async fn only_a_schema_that_compiles_can_refuse_output_and_the_result_is_in_the_error() {
    let output = r#"{"content":[],"structuredContent":{"a":"not base64!"}}"#;
    let with = |field: Value| {
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": { "a": field },
            "definitions": { "Order Line": { "type": "string" }, "Pré<x>": { "type": "number" } },
        })
    };
    for field in [
        json!({ "$ref": "#/definitions/Order Line" }),
        json!({ "$ref": "https://example.com/elsewhere" }),
        json!({ "type": "text" }),
        json!({ "contentEncoding": "base64", "contentMediaType": "application/json", "format": "uuid" }),
    ] {
        call_giving(output, with(field)).await.unwrap();
    }
    let error =
        call_giving(output, with(json!({ "$ref": "#/definitions/Pré<x>" }))).await.unwrap_err();
    let invalid: &InvalidOutput = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(invalid.result.json::<Value>().unwrap()["a"], "not base64!");
}

#[tokio::test]
async fn an_id_may_come_back_as_a_string_after_an_error_about_a_notification() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let listing = tokio::spawn(async move { client.list_prompts().await });
    let id = wire.receive().await["id"].to_string();
    wire.send(error_for(&Value::Null, json!({ "code": -32600, "message": "An id is needed" })))
        .await;
    wire.send(json!({ "jsonrpc": "2.0", "id": id, "result": { "prompts": [{ "name": "p" }] } }))
        .await;
    assert_eq!(settles(listing).await.unwrap().unwrap().len(), 1);

    let mock = Mock::start(LEGACY, |seen| match seen.method.as_str() {
        "notifications/initialized" => Some(json_body(400, "")),
        "ping" => {
            let pong = json!({ "jsonrpc": "2.0", "id": seen.body["id"].to_string(), "result": [] });
            Some(events(format!("data: {pong}\n\n")))
        }
        _ => None,
    });
    self::client().connect(&mock.await.url).await.unwrap().ping().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn connecting_does_not_wait_for_a_log_level_that_is_never_answered() {
    let (wire, far) = Wire::new();
    let connecting = client().protocol_versions(LEGACY).on_log(LogLevel::Info, drop).connect(far);
    let mut hello = handshake(LEGACY);
    hello["capabilities"]["logging"] = json!({});
    let client = tokio::join!(connecting, wire.answer(hello)).0.unwrap();
    assert_eq!(wire.receive().await["method"], "notifications/initialized");
    assert_eq!(wire.receive().await["method"], "logging/setLevel");
    let (pinged, _) = tokio::join!(client.ping(), wire.answer(json!({})));
    pinged.unwrap();
}

#[tokio::test]
async fn a_refused_handshake_is_tried_again_with_the_revision_that_the_server_names() {
    let named = ProtocolVersion::V2025_03_26;
    let mock = Mock::start(named, move |seen| {
        let error = json!({ "code": -32602, "message": "No", "data": { "supported": [named] } });
        let is_wrong =
            seen.method == "initialize" && seen.body["params"]["protocolVersion"] != "2025-03-26";
        is_wrong.then(|| json_body(200, error_for(&seen.body, error)))
    });
    assert_eq!(client().connect(&mock.await.url).await.unwrap().protocol_version(), named);
}

#[tokio::test]
async fn a_server_that_refuses_newer_capabilities_gets_those_of_its_own_revision() {
    let mock = Mock::start(ProtocolVersion::V2025_06_18, |seen| {
        let has_modes = seen.body["params"]["capabilities"]["elicitation"].get("form").is_some();
        has_modes.then(|| json_body(500, "Unrecognized field \"form\""))
    })
    .await;
    agreeing().connect(&mock.url).await.unwrap();
    assert_eq!(mock.seen("initialize")[1].body["params"]["capabilities"]["elicitation"], json!({}));
}

#[tokio::test]
async fn a_401_for_the_probe_alone_leads_to_the_handshake() {
    let mock = Mock::start(LEGACY, |seen| {
        (seen.method == "server/discover").then(|| json_body(401, "{}"))
    });
    client().connect(&mock.await.url).await.unwrap();

    let mock = Mock::start(LEGACY, |_| Some(json_body(401, "{}"))).await;
    assert!(matches!(client().connect(&mock.url).await, Err(Error::Status { status: 401, .. })));
}

#[tokio::test]
async fn a_404_for_an_unknown_method_does_not_end_the_session() {
    let mock = Mock::start(LEGACY, |seen| {
        let error = json!({ "code": -32601, "message": "Method not found" });
        (seen.method == "prompts/list").then(|| json_body(404, error_for(&seen.body, error)))
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    assert_eq!(protocol_error(client.list_prompts().await).message, "Method not found");
    client.ping().await.unwrap();
    assert_eq!(mock.seen("initialize").len(), 1);
}

#[tokio::test]
async fn each_connection_returns_its_own_cookies_until_they_expire() {
    let mock = Mock::start(LEGACY, |seen| match seen.method.as_str() {
        "initialize" => {
            let cookie = format!("node={}; Path=/; HttpOnly", seen.repeat);
            Some(([("set-cookie", cookie)], seen.answer(handshake(LEGACY))).into_response())
        }
        "ping" => {
            Some(([("set-cookie", "node=; Max-Age=0")], seen.answer(json!({}))).into_response())
        }
        _ => None,
    })
    .await;
    let transport = HttpTransport::new(&mock.url).header("cookie", "own=1");
    let first = client().connect(transport.clone()).await.unwrap();
    let second = client().connect(transport).await.unwrap();
    for client in [&first, &second, &first] {
        client.ping().await.unwrap();
    }
    let sent: Vec<_> =
        mock.seen("ping").iter().map(|seen| seen.headers["cookie"].clone()).collect();
    assert_eq!(sent, ["own=1; node=0", "own=1; node=1", "own=1"]);
}

#[tokio::test]
async fn a_gzipped_answer_is_read_and_held_to_the_limit_once_unpacked() {
    let mock = Mock::start(LEGACY, |seen| {
        let length: usize =
            seen.body["params"]["uri"].as_str()?.strip_prefix("a:")?.parse().ok()?;
        let result = json!({ "contents": [{ "uri": "a:b", "text": "a".repeat(length) }] });
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(result_for(&seen.body, result).to_string().as_bytes()).unwrap();
        Some(
            ([("content-encoding", "gzip")], json_body(200, packed.finish().unwrap()))
                .into_response(),
        )
    })
    .await;
    let limits = compere::types::jsonrpc::Limits::default().max_message_size(10_000);
    let client = client().limits(limits).connect(&mock.url).await.unwrap();
    assert_eq!(client.read_resource("a:3").await.unwrap().text(), "aaa");
    assert_has(client.read_resource("a:100000").await.unwrap_err(), "Message too large");
}

/// A server of HTTP+SSE alone, whose stream starts with a ping. A POST to the stream's URL gets `status`,
/// or with 200 opens the stream.
async fn old_server(status: u16) -> Mock {
    let (outbox, _) = tokio::sync::broadcast::channel::<String>(16);
    Mock::start(LEGACY, move |seen| {
        if seen.uri.path() == "/in" {
            if seen.body.get("id").is_some() {
                let result =
                    if seen.method == "initialize" { handshake(LEGACY) } else { json!({}) };
                outbox.send(format!("data: {}\n\n", result_for(&seen.body, result))).unwrap();
            }
            return Some(StatusCode::ACCEPTED.into_response());
        }
        if seen.method != "GET" && status != 200 {
            return Some(json_body(status, "Not here"));
        }
        let start = "event: ping\ndata: 1\n\nevent: endpoint\ndata: /in\n\n".to_owned();
        let stream = futures_util::stream::unfold(
            (Some(start), outbox.subscribe()),
            async |(start, mut rest)| {
                let event = if let Some(start) = start { start } else { rest.recv().await.ok()? };
                Some((std::io::Result::Ok(event), (None, rest)))
            },
        );
        Some(events(axum::body::Body::from_stream(stream)))
    })
    .await
}

#[tokio::test]
async fn the_old_transport_is_found_whatever_a_post_to_its_stream_gets() {
    for status in [200, 405, 500] {
        let mock = old_server(status).await;
        settles(client().connect(&mock.url)).await.unwrap().ping().await.unwrap();
    }
    let mock = old_server(503).await;
    client().connect(&mock.url).await.unwrap_err();
    client().connect(HttpTransport::new(&mock.url).prefer_old_sse()).await.unwrap();

    let migrated = Mock::start(MODERN, |_| None).await;
    client().connect(HttpTransport::new(&migrated.url).prefer_old_sse()).await.unwrap();
}
