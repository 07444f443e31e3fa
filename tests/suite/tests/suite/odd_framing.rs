//! Our client against servers whose answers are sound, and are sent or wrapped in a wrong way.

use std::convert::Infallible;
use std::sync::Mutex;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use compere::client::{Error, HttpTransport};
use compere::types::{Content, ImageContent, ProtocolVersion};
use http::StatusCode;
use serde_json::{Value, json};

use crate::support::*;

fn status(code: u16, body: &'static str) -> Response {
    (StatusCode::from_u16(code).unwrap(), body).into_response()
}

/// The text of a call that is answered with these events, in which `ID` stands for its id.
async fn call_streaming(stream: &'static str) -> Result<String, Error> {
    let mock = Mock::start(LEGACY, move |seen| {
        let stream = stream.replace("ID", &seen.body["id"].to_string());
        (seen.method == "tools/call").then(|| events(stream))
    });
    let client = client().connect(&mock.await.url).await.unwrap();
    let result = settles(client.call_tool("t", ())).await?;
    Ok(result.structured_content.map(|json| json.to_string()).unwrap_or_default())
}

#[tokio::test]
async fn an_answer_that_is_not_quite_json_rpc_is_repaired() {
    for (stream, expected) in [
        (
            r#"data: {"jsonrpc":"2.0","id":ID,"result":{"structuredContent":[NaN,-Infinity,"\"NaN\\"]}}"#,
            r#"[null,null,"\"NaN\\"]"#,
        ),
        (
            "data: {\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{\"structuredContent\":\"a\tb\"}}\n",
            r#""a\tb""#,
        ),
        ("data: {\"id\":ID,\"result\":{\"structuredContent\":1}}\n\n", "1"),
        (
            "data: {\"level\":\"info\",\"id\":ID,\"error\":\"none\"}\n\n\
             data: {\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{\"structuredContent\":2}}\n\n",
            "2",
        ),
    ] {
        assert_eq!(call_streaming(stream).await.unwrap(), expected, "{stream}");
    }
    let cut_short = call_streaming(r#"data: {"jsonrpc":"2.0","id":ID,"result":{"content":["#).await;
    assert!(matches!(cut_short, Err(Error::Closed(_))), "{cut_short:?}");
}

#[tokio::test]
async fn an_error_keeps_its_message_whatever_its_code_and_its_id() {
    for (stream, code) in [
        (r#"data: {"jsonrpc":"2.0","id":ID,"error":{"code":"GONE","message":"boom"}}"#, -32000),
        (r#"data: {"jsonrpc":"2.0","id":ID,"error":{"code":"-32602","message":"boom"}}"#, -32602),
        (r#"data: {"jsonrpc":"2.0","id":"server-error","error":{"code":1,"message":"boom"}}"#, 1),
    ] {
        let Err(Error::Protocol(error)) = call_streaming(stream).await else { panic!("{stream}") };
        assert_eq!((error.code.0, error.message.as_str()), (code, "boom"));
    }
}

#[tokio::test]
async fn an_answer_may_come_on_the_get_stream() {
    let (answers, stream) = tokio::sync::mpsc::unbounded_channel::<String>();
    let stream = Mutex::new(Some(stream));
    let mock = Mock::start(LEGACY, move |seen| match seen.method.as_str() {
        "GET" => {
            let mut stream = stream.lock().unwrap().take()?;
            let chunks = futures_util::stream::poll_fn(move |context| {
                stream.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
            });
            Some(events(Body::from_stream(chunks)))
        }
        "tools/call" => {
            let name = &seen.body["params"]["name"];
            let answer =
                result_for(&seen.body, json!({ "content": [{ "type": "text", "text": name }] }));
            answers.send(format!("data: {answer}\n\n")).unwrap();
            Some(status(202, "Accepted"))
        }
        _ => None,
    });
    let client = client().connect(&mock.await.url).await.unwrap();
    let (first, second) = tokio::join!(client.call_tool("a", ()), client.call_tool("b", ()));
    assert_eq!([first.unwrap().text(), second.unwrap().text()], ["a", "b"]);
}

#[tokio::test]
async fn a_handshake_survives_each_of_these() {
    type Script = fn(&Seen) -> Option<Response>;
    let scripts: [(Script, ProtocolVersion); 3] = [
        (|seen| (seen.method == "notifications/initialized").then(|| status(500, "")), LEGACY),
        (
            |seen| match seen.body["params"]["protocolVersion"].as_str()? {
                "2025-06-18" => Some(seen.answer(handshake(ProtocolVersion::V2025_06_18))),
                _ => Some(status(400, "Unsupported protocol version")),
            },
            ProtocolVersion::V2025_06_18,
        ),
        (
            |seen| {
                let mut answer = handshake(LEGACY);
                answer["protocolVersion"] = "2024-10-07".into();
                (seen.method == "initialize").then(|| seen.answer(answer))
            },
            ProtocolVersion::V2024_11_05,
        ),
    ];
    for (script, version) in scripts {
        let client = client().connect(&Mock::start(LEGACY, script).await.url).await.unwrap();
        assert_eq!(client.protocol_version(), version);
    }
}

#[tokio::test]
async fn a_401_is_a_lost_session_only_if_it_has_no_challenge() {
    for has_challenge in [false, true] {
        let mock = Mock::start(LEGACY, move |seen| {
            let is_first_session = seen.headers.get("mcp-session-id").is_some_and(|id| id == "0");
            let mut refusal = status(401, "Session not found");
            if has_challenge {
                refusal.headers_mut().insert("www-authenticate", "Bearer".parse().unwrap());
            }
            (is_first_session && seen.body.get("id").is_some()).then_some(refusal)
        });
        let mock = mock.await;
        let listed = client().connect(&mock.url).await.unwrap().list_tools().await;
        assert_eq!(listed.is_ok(), !has_challenge, "{listed:?}");
        assert_eq!(mock.seen("initialize").len(), if has_challenge { 1 } else { 2 });
    }
}

#[tokio::test]
async fn an_empty_cursor_that_is_refused_ends_the_list() {
    let mock =
        Mock::start(LEGACY, |seen| match (seen.method.as_str(), &seen.body["params"]["cursor"]) {
            ("prompts/list", Value::Null) => {
                Some(seen.answer(json!({ "prompts": [{ "name": "p" }], "nextCursor": "" })))
            }
            ("prompts/list", _) => {
                let error = json!({ "code": -32602, "message": "Invalid cursor" });
                let error = json!({ "jsonrpc": "2.0", "id": seen.body["id"], "error": error });
                Some(events(format!("data: {error}\n\n")))
            }
            _ => None,
        });
    let client = client().connect(&mock.await.url).await.unwrap();
    assert_eq!(client.list_prompts().await.unwrap().len(), 1);
}

#[tokio::test]
async fn one_transport_can_be_insisted_on() {
    let old = Mock::start(LEGACY, |seen| match seen.method.as_str() {
        "GET" => {
            Some(events("data: {}\n\nevent: endpoint\ndata: http://other.example/messages\n\n"))
        }
        _ => Some(status(405, "")),
    });
    let old = old.await;
    let refused = client().connect(HttpTransport::new(&old.url).only_streamable_http()).await;
    assert!(
        matches!(refused, Err(Error::Status { status: 405, .. })) && old.seen("GET").is_empty()
    );
    assert_has(client().connect(&old.url).await.unwrap_err().to_string(), "names another origin");

    let new = Mock::start(LEGACY, |_| None).await;
    assert!(client().connect(HttpTransport::new(&new.url).only_old_sse()).await.is_err());
    assert!(new.seen("initialize").is_empty());
}

#[test]
fn base64_is_read_in_the_forms_that_servers_send() {
    let bytes = |data: &str| Content::Image(ImageContent::new(data, "image/png")).bytes();
    for data in ["+/8=", "-_8", "+/\r\n8=\n", "data:image/png;base64,+/8="] {
        assert_eq!(bytes(data).unwrap(), [0xfb, 0xff], "{data}");
    }
    assert_eq!(bytes("not an image!"), None);
}
