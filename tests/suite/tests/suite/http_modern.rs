//! Raw HTTP to our service: the guard, media types, and the rules of 2026-07-28.

use std::time::Duration;

use axum::body::Body;
use compere::types::jsonrpc::Limits;
use compere::{Args, Principal, State, Tool};
use futures_util::stream;
use serde_json::{Value, json};

use crate::support::*;

fn web() -> Web {
    Web::start(demo(&Gate::default()))
}

fn list() -> Value {
    modern(1, "tools/list", json!({}))
}

fn wait() -> Value {
    modern(1, "tools/call", json!({ "name": "wait", "_meta": { "progressToken": 1 } }))
}

#[tokio::test]
async fn only_loopback_names_and_those_that_were_allowed_pass_the_guard() {
    let web = Web::with(demo(&Gate::default()), |http| {
        http.public_url("https://mcp.example/mcp")
            .allow_host("exact.example")
            .allow_host("any.example:*")
    });
    for (name, value, status) in [
        ("host", "127.0.0.1:8000", 200),
        ("host", "[::1]", 200),
        ("host", "MCP.example", 200),
        ("host", "any.example:81", 200),
        ("host", "exact.example:81", 421),
        ("host", "localhost.other.example", 421),
        ("origin", "http://localhost:3000", 200),
        ("origin", "https://mcp.example", 200),
        ("origin", "http://mcp.example", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(web.header(name, value).post_modern(list()).await.status, status, "{value}");
    }
    assert_eq!(web.without("host").get().await.refusal().await, (421, -32600));
    assert_eq!(web.at("http://other.example/mcp").post_modern(list()).await.status, 421);

    let open = Web::with(demo(&Gate::default()), |http| http.dangerously_allow_any_host());
    assert_eq!(open.header("host", "other.example").post_modern(list()).await.status, 200);
}

#[tokio::test]
async fn the_answer_is_in_whichever_form_the_caller_accepts() {
    let legacy = web().session(LEGACY).await;
    for (accept, is_stream) in [
        ("*/*", false),
        ("", false),
        ("Application/JSON; charset=utf-8", false),
        ("text/event-stream", true),
        ("application/json;q=0, */*", true),
    ] {
        let old = legacy.header("accept", accept).post(request(1, "tools/list", json!({}))).await;
        for mut answer in [web().header("accept", accept).post_modern(list()).await, old] {
            assert_eq!(answer.is_stream(), is_stream, "{accept}");
            assert!(answer.message().await["result"]["tools"].is_array());
        }
    }
    assert_eq!(web().without("accept").post_modern(list()).await.status, 200);
    assert_eq!(web().header("accept", "text/html").post_modern(list()).await.status, 406);
}

#[tokio::test]
async fn what_is_not_a_json_rpc_post_gets_its_own_status() {
    let web = web();
    for kind in ["text/plain", "text/plain; x=application/json", ""] {
        assert_eq!(web.header("content-type", kind).post_modern(list()).await.status, 415);
    }
    for method in ["GET", "DELETE", "PUT"] {
        assert_eq!(web.send(method, ()).await.refusal().await, (405, -32600));
    }
    assert_eq!(web.post("{").await.refusal().await, (400, -32700));
    assert_eq!(web.post("").await.refusal().await, (400, -32700));
    assert_eq!(
        web.post_modern(modern(1, "no/such", json!({}))).await.refusal().await,
        (404, -32601)
    );
    assert_eq!(
        web.post_modern(request(1, "tools/list", json!({}))).await.refusal().await,
        (400, -32602)
    );
    let mut told = web.post_modern(notification("cancelled", json!({ "requestId": 1 }))).await;
    assert_eq!((told.status, told.chunk().await), (202, None));
}

#[tokio::test]
async fn headers_must_say_once_what_the_body_says() {
    let call = modern(7, "tools/call", json!({ "name": "echo", "arguments": { "text": "" } }));
    let web = web().mirroring(&call);
    for (name, right, wrong) in [
        ("mcp-protocol-version", "2026-07-28", "2025-11-25"),
        ("mcp-method", "tools/call", "Tools/Call"),
        ("mcp-name", "echo", "wait"),
    ] {
        for web in [web.without(name), web.header(name, wrong), web.repeat(name, right)] {
            assert_eq!(web.post(&call).await.refusal().await, (400, -32020), "{name}");
        }
    }
    assert_eq!(web.header("mcp-name", "=?base64?!?=").post(&call).await.message().await["id"], 7);
    let mut encoded = web
        .header("mcp-name", "=?base64?ZWNobw==?=")
        .header("mcp-session-id", "stale")
        .post(&call)
        .await;
    assert!(
        encoded.message().await.get("result").is_some()
            && !encoded.headers.contains_key("mcp-session-id")
    );

    let later = call.to_string().replace("2026-07-28", "2099-01-01");
    assert_eq!(
        web.header("mcp-protocol-version", "2099-01-01").post(later).await.refusal().await,
        (400, -32022)
    );
}

fn routed() -> compere::server::ServerBuilder {
    let field = |kind, name| json!({ "type": kind, "x-mcp-header": name });
    let properties =
        json!({ "region": field("string", "Region"), "shard": field("integer", "Shard") });
    let tool = Tool::new("rôute", |Args(sent): Args<Value>| async move { sent.to_string() });
    demo(&Gate::default())
        .tool(tool.input_schema(json!({ "type": "object", "properties": properties })))
}

#[tokio::test]
async fn a_marked_argument_must_be_repeated_in_its_header() {
    let web = Web::start(routed());
    for (region, header, status) in [
        (json!("eu"), Some("eu"), 200),
        (Value::Null, None, 200),
        (json!("eu"), Some("us"), 400),
        (json!("eu"), None, 400),
        (Value::Null, Some("eu"), 400),
    ] {
        let call =
            modern(1, "tools/call", json!({ "name": "rôute", "arguments": { "region": region } }));
        let web = web.mirroring(&call);
        let web = header.map_or(web.clone(), |value| web.header("mcp-param-region", value));
        assert_eq!(web.post(call).await.status, status, "{region} with {header:?}");
    }
}

/// A proxy that routes by the header would otherwise be passed by.
#[tokio::test]
async fn arguments_inside_a_string_cannot_avoid_their_header() {
    let call =
        modern(1, "tools/call", json!({ "name": "rôute", "arguments": r#"{"region":"eu"}"# }));
    let web = Web::start(routed()).mirroring(&call);
    assert_eq!(web.post(&call).await.refusal().await, (400, -32020));
    assert_eq!(web.header("mcp-param-region", "eu").post(call).await.status, 200);
}

#[tokio::test]
async fn our_client_sends_marked_arguments_whatever_they_hold() {
    matrix(async |cell| {
        let client = cell.start(routed()).await;
        for arguments in
            [json!({ "region": " é\n", "shard": -3 }), json!({ "region": "" }), json!({})]
        {
            assert_eq!(
                client.call_tool("rôute", &arguments).await.unwrap().text(),
                arguments.to_string()
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_notification_turns_the_answer_into_a_stream_that_ends_after_it() {
    let gate = Gate::default();
    let mut answer = Web::start(demo(&gate)).post_modern(wait()).await;
    assert_eq!(answer.headers["x-accel-buffering"], "no");
    gate.open.give();
    for key in ["method", "method", "result"] {
        assert!(answer.message().await.get(key).is_some());
    }
    assert_eq!(answer.chunk().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_call_gets_a_comment_every_15_seconds() {
    let slow = Tool::new("slow", || tokio::time::sleep(Duration::from_secs(50)));
    let web = Web::start(demo(&Gate::default()).tool(slow));
    let mut answer = web.post_modern(modern(1, "tools/call", json!({ "name": "slow" }))).await;
    // The headers went out at 15 seconds.
    for _at in [30, 45] {
        assert_eq!(answer.chunk().await.unwrap(), ":\n\n");
    }
    assert_has(answer.chunk().await.unwrap(), "complete");
}

#[tokio::test]
async fn a_disconnect_cancels_its_own_call_and_not_another_with_the_same_id() {
    let gate = Gate::default();
    let web = Web::start(demo(&gate));
    let (mut kept, dropped) = (web.post_modern(wait()).await, web.post_modern(wait()).await);
    drop(dropped);
    assert!(gate.abandoned.is_given());
    gate.open.give();
    while kept.event().await.is_some() {}
    assert!(gate.passed.is_given());
}

#[tokio::test]
async fn json_only_drops_progress_and_still_asks_a_modern_client() {
    let gate = Gate::default();
    gate.open.give();
    let mut answer = Web::with(demo(&gate), |http| http.json_only()).post_modern(wait()).await;
    assert!(!answer.is_stream() && answer.message().await.get("result").is_some());

    let web = Web::with(shop(&Runs::default()), |http| http.json_only().sessionless());
    assert_has(
        web.post_modern(modern(1, "tools/call", json!({ "name": "buy" }))).await.message().await,
        "input_required",
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_too_large_endless_or_stalled_is_refused() {
    let web = Web::start(demo(&Gate::default()).limits(Limits::default().max_message_size(1000)));
    let web = web.mirroring(&list());
    assert_eq!(web.post(format!("{:1000}", list().to_string())).await.status, 200);
    assert_eq!(web.post(format!("{:1001}", list().to_string())).await.status, 413);
    let endless = stream::repeat_with(|| std::io::Result::Ok(" "));
    assert_eq!(web.send("POST", Body::from_stream(endless)).await.status, 413);
    let stalled =
        web.send("POST", Body::from_stream(stream::pending::<std::io::Result<String>>())).await;
    assert_eq!(stalled.status, 408);
    assert_has(stalled.error_text().await, "stalled for 30s");
}

#[tokio::test]
async fn two_users_who_send_one_id_at_once_each_get_their_own_answer() {
    let gate = Gate::default();
    let who = Tool::new("who", |caller: Principal, State(gate): State<Gate>| async move {
        gate.pass().await;
        caller.id().to_owned()
    });
    let web = Web::start(demo(&gate).tool(who));
    let call = async |user: &str| {
        let request = modern(1, "tools/call", json!({ "name": "who" }));
        let answer = web.as_user(Some(user)).post_modern(request).await.message().await;
        assert_eq!(answer["result"]["content"][0]["text"], user);
    };
    let release_both = async {
        gate.reached.take().await;
        gate.reached.take().await;
        gate.open.give();
        gate.open.give();
    };
    tokio::join!(call("user-1"), call("user-2"), settles(release_both));
}

#[tokio::test]
async fn an_event_has_nothing_that_a_host_might_take_for_a_line_break() {
    let arguments = json!({ "text": "\u{85}\u{2028}\u{2029}" });
    let call = modern(1, "tools/call", json!({ "name": "echo", "arguments": arguments }));
    let mut answer = web().header("accept", "text/event-stream").post_modern(call).await;
    assert_has(answer.chunk().await.unwrap(), r"\u0085\u2028\u2029");
}
