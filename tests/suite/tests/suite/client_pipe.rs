//! Our client against a scripted server on a pipe.

use std::time::Duration;

use compere::Client;
use compere::client::Error;
use compere::types::jsonrpc::Limits;
use compere::types::{ProtocolVersion, ReadResourceResult, SubscriptionFilter};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::support::*;

fn error_for(request: &Value, code: i64, data: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "No.", "data": data } })
}

fn read(client: &Client) -> JoinHandle<Result<ReadResourceResult, Error>> {
    tokio::spawn(client.read_resource("app://x").into_future())
}

fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

#[tokio::test(start_paused = true)]
async fn any_answer_to_the_probe_but_a_modern_one_leads_to_initialize() {
    let answers: [fn(&Value) -> Value; 6] = [
        |probe| error_for(probe, -32601, Value::Null),
        |probe| error_for(probe, -32602, Value::Null),
        |_| error_for(&Value::Null, -32600, Value::Null),
        |probe| error_for(probe, -32022, json!({ "supported": ["2099-01-01", "2025-06-18"] })),
        |probe| result_for(probe, json!({})),
        |_| notification("silence", json!({})),
    ];
    for answer in answers {
        let (wire, far) = Wire::new();
        let connecting = tokio::spawn(Client::connect(far));
        wire.send(answer(&wire.receive().await)).await;
        assert_eq!(
            wire.answer(handshake(ProtocolVersion::V2025_06_18)).await["method"],
            "initialize"
        );
        assert_eq!(wire.receive().await["method"], "notifications/initialized");
        assert_eq!(
            connecting.await.unwrap().unwrap().protocol_version(),
            ProtocolVersion::V2025_06_18
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_modern_server_that_answers_the_probe_late_is_still_found() {
    for (code, data) in [(-32601, Value::Null), (-32022, json!({ "supported": [MODERN] }))] {
        let (wire, far) = Wire::new();
        let connecting = tokio::spawn(Client::connect(far));
        let (probe, hello) = (wire.receive().await, wire.receive().await);
        wire.send(error_for(&hello, code, data)).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        wire.send(result_for(&probe, handshake(MODERN))).await;
        assert_eq!(connecting.await.unwrap().unwrap().protocol_version(), MODERN);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_times_out_and_its_handshake_is_never_cancelled() {
    let (wire, far) = Wire::new();
    assert!(matches!(Client::connect(far).await, Err(Error::Timeout { .. })));
    assert_eq!(wire.receive().await["method"], "server/discover");
    assert_eq!(wire.receive().await["method"], "initialize");
    assert_eq!(wire.line().await, None);
}

#[tokio::test]
async fn junk_from_the_server_is_skipped_and_not_answered() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let call = read(&client);
    let asked = wire.receive().await;
    for line in [
        "Listening...",
        &format!(r#"[INFO] Saved {{"id":{}}}"#, asked["id"]),
        &format!("Received {asked}"),
        "{",
        "[]",
        r#"{"level":"info"}"#,
        r#"{"jsonrpc":"2.0","id":999,"result":{}}"#,
    ] {
        wire.send(line).await;
    }
    assert_eq!(
        wire.ask(request(0, "ping", Value::Null)).await,
        result_for(&json!({ "id": 0 }), json!({}))
    );
    assert_eq!(wire.ask(request("x", "no/such", json!({}))).await["error"]["code"], -32601);
    wire.send(result_for(&asked, json!({ "contents": [] }))).await;
    assert_eq!(call.await.unwrap().unwrap().contents, []);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_used_fails_its_own_call_at_once() {
    let limits = Limits::default().max_message_size(1000);
    let (wire, client) = Wire::from(client().limits(limits), MODERN).await;
    let _bystander = (read(&client), wire.receive().await);
    let deep = format!(r#""result":{}{},"#, "[".repeat(128), "]".repeat(128));
    let large = format!(r#""result":"{}","#, "x".repeat(100_000));
    for (members, cause) in [
        (r#""result":7,"#, "expected an object"),
        (r#""result":{},"#, "missing field `contents`"),
        (r#""result":{"contents":[{"text":"a"}]},"#, "missing field `uri`"),
        (r#""result":{"resultType":"task"},"#, "resultType"),
        (r#""error":"broken","#, "invalid type"),
        (r#""result":nope,"#, "Parse error"),
        // What a JavaScript handler that returns `undefined` sends.
        ("", "`result`"),
        (&deep, "max_nesting"),
        (&large, "max_message_size"),
    ] {
        let call = read(&client);
        wire.send(format!(r#"{{"jsonrpc":"2.0",{members}"id":{}}}"#, wire.receive().await["id"]))
            .await;
        let error = call.await.unwrap().unwrap_err();
        assert!(matches!(error, Error::BadAnswer(_)), "{cause}: {error}");
        assert_has(error, cause);
    }
}

#[tokio::test]
async fn the_end_of_the_pipe_fails_every_call() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let calls = [read(&client), read(&client)];
    wire.receive().await;
    drop(wire);
    for call in calls {
        assert!(matches!(settles(call).await.unwrap(), Err(Error::Closed(_))));
    }
}

#[tokio::test]
async fn a_call_has_a_progress_token_and_a_drop_cancels_it_by_its_id() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let call = read(&client);
    let asked = wire.receive().await;
    assert_eq!(
        asked["params"],
        json!({ "uri": "app://x", "_meta": { "progressToken": asked["id"] } })
    );
    call.abort();
    assert_eq!(
        wire.receive().await,
        notification("cancelled", json!({ "requestId": asked["id"] }))
    );
    drop(client);
    assert_eq!(settles(wire.line()).await, None);
}

#[tokio::test]
async fn an_empty_cursor_is_followed_a_repeat_is_not_and_an_odd_item_is_left_out() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let script = async {
        wire.answer(json!({ "tools": [tool("a"), { "name": 7 }], "nextCursor": "" })).await;
        assert_eq!(
            wire.answer(json!({ "tools": [tool("b")], "nextCursor": "" })).await["params"]["cursor"],
            ""
        );
    };
    let (tools, ()) = tokio::join!(settles(client.list_tools()), script);
    assert_eq!(json!(tools.unwrap()), json!([tool("a"), tool("b")]));
}

#[tokio::test]
async fn a_list_that_never_ends_stops_at_its_limit() {
    let (wire, client) = Wire::from(client().max_list_size(10_000), MODERN).await;
    tokio::spawn(async move {
        for cursor in 0..100 {
            wire.answer(json!({ "tools": [], "nextCursor": cursor.to_string() })).await;
        }
    });
    assert_has(client.list_tools().await.unwrap_err(), "max_list_size");
}

#[tokio::test(start_paused = true)]
async fn each_round_has_a_new_id_and_only_the_last_rounds_state() {
    let (wire, client) = Wire::from(agreeing().max_rounds(2), MODERN).await;
    let call = read(&client);
    let question = json!({ "method": "elicitation/create", "params": { "message": "?", "requestedSchema": { "type": "object" } } });
    let first =
        wire.answer(json!({ "resultType": "input_required", "requestState": " é\"" })).await;
    let second = wire
        .answer(json!({ "resultType": "input_required", "inputRequests": { "k": question } }))
        .await;
    let third =
        wire.answer(json!({ "resultType": "input_required", "requestState": "more" })).await;
    assert!(first["id"] != second["id"] && second["id"] != third["id"]);
    let round =
        |sent: &Value| json!([sent["params"]["requestState"], sent["params"]["inputResponses"]]);
    assert_eq!(round(&second), json!([" é\"", null]));
    assert_eq!(round(&third), json!([null, { "k": yes() }]));
    assert_has(call.await.unwrap().unwrap_err(), "max_rounds");

    let _next = read(&client);
    assert_eq!(round(&wire.receive().await), json!([null, null]));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_only_chatters_does_not_keep_a_call_alive() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let call = read(&client);
    for _ in 0..13 {
        wire.send(notification("message", json!({ "level": "info", "data": "still here" }))).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
    assert!(call.is_finished());
    assert!(matches!(call.await.unwrap(), Err(Error::Timeout { .. })));
}

/// Servers that are written by hand often answer `notifications/initialized`.
#[tokio::test]
async fn an_answer_to_a_notification_is_not_taken_for_that_of_a_call() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let call = read(&client);
    let asked = wire.receive().await;
    wire.send(error_for(&Value::Null, -32601, Value::Null)).await;
    wire.send(result_for(&Value::Null, json!({}))).await;
    wire.send(result_for(&asked, json!({ "contents": [] }))).await;
    assert_eq!(call.await.unwrap().unwrap().contents, []);
}

#[tokio::test]
async fn a_server_that_could_not_read_the_only_call_fails_it_without_its_id() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    // Until a call is answered, such an error may be about `initialized`.
    tokio::join!(client.ping(), wire.answer(json!({}))).0.unwrap();
    for code in [-32700, -32600] {
        let call = read(&client);
        wire.receive().await;
        wire.send(error_for(&Value::Null, code, Value::Null)).await;
        assert_eq!(protocol_error(settles(call).await.unwrap()).code.0, code);
    }
}

#[tokio::test]
async fn a_listener_that_is_not_read_fails_and_holds_up_no_call() {
    for version in [LEGACY, MODERN] {
        let (wire, client) = Wire::from(client(), version).await;
        let acknowledge = async {
            if !version.is_modern() {
                return json!({});
            }
            let id = wire.receive().await["id"].clone();
            let tag = json!({ "io.modelcontextprotocol/subscriptionId": id });
            let params = json!({ "notifications": {}, "_meta": tag });
            wire.send(notification("subscriptions/acknowledged", params.clone())).await;
            params
        };
        let (listener, params) =
            tokio::join!(client.listen(SubscriptionFilter::lists()), acknowledge);
        let changed = notification("tools/list_changed", params).to_string();
        for _ in 0..5000 {
            wire.send(&changed).await;
        }
        tokio::join!(client.ping(), wire.answer(handshake(version))).0.unwrap();
        let heard: Vec<_> = settles(listener.unwrap().collect()).await;
        assert_has(heard.last().unwrap().as_ref().unwrap_err(), "read too slowly");
    }
}

#[tokio::test(start_paused = true)]
async fn rounds_that_ask_nothing_are_paused_ever_longer_up_to_five_seconds() {
    let (wire, client) = Wire::from(agreeing(), MODERN).await;
    let call = read(&client);
    let only_state = json!({ "resultType": "input_required", "requestState": "busy" });
    let form = json!({ "message": "?", "requestedSchema": { "type": "object" } });
    let question = json!({ "k": { "method": "elicitation/create", "params": form } });
    let mut results = vec![only_state; 9];
    results.push(json!({ "resultType": "input_required", "inputRequests": question }));
    results.push(json!({ "contents": [] }));

    let mut asked_at = Vec::new();
    for result in results {
        wire.answer(result).await;
        asked_at.push(Instant::now());
    }
    let pauses = Vec::from_iter(asked_at.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()));
    assert_eq!(pauses, [50, 100, 200, 400, 800, 1600, 3200, 5000, 5000, 0]);
    assert_eq!(call.await.unwrap().unwrap().contents, []);
}

#[tokio::test]
async fn a_result_is_read_as_its_method_says_whatever_else_it_looks_like() {
    let ambiguous = json!({
        "tools": [tool("listed")],
        "contents": [{ "uri": "app://x", "text": "read" }],
        "content": [{ "type": "text", "text": "called" }],
        "requestState": "not a round, since there is no `resultType`",
    });
    for version in [LEGACY, MODERN] {
        let (wire, client) = Wire::from(client(), version).await;
        let call = read(&client);
        wire.answer(ambiguous.clone()).await;
        assert_eq!(settles(call).await.unwrap().unwrap().text(), "read");
        let (tools, _) = tokio::join!(settles(client.list_tools()), wire.answer(ambiguous.clone()));
        assert_eq!(json!(tools.unwrap()), json!([tool("listed")]));
    }
}

#[tokio::test]
async fn a_client_writes_nothing_that_a_server_might_take_for_a_line_break() {
    let (wire, client) = Wire::from(client(), MODERN).await;
    let _call = tokio::spawn(client.read_resource("app://\u{85}\u{2028}\u{2029}").into_future());
    assert_has(settles(wire.line()).await.unwrap(), r"app://\u0085\u2028\u2029");
}

/// Gives up on a call whose request is far more than the pipe holds, and gives its URI.
async fn abandon_half_written(client: &Client) -> String {
    let uri = format!("app://{}", "x".repeat(200_000));
    let outcome = client.read_resource(&uri).timeout(Duration::from_secs(1)).await;
    assert!(matches!(outcome, Err(Error::Timeout { .. })));
    uri
}

#[tokio::test(start_paused = true)]
async fn a_call_that_ends_while_it_is_being_written_leaves_no_half_line() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let uri = abandon_half_written(&client).await;
    let asked = wire.receive().await;
    assert!(asked["params"]["uri"] == uri);
    assert_eq!(wire.receive().await["params"]["requestId"], asked["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stops_reading_holds_up_neither_its_answers_nor_closing() {
    let (wire, client) = Wire::from(client(), LEGACY).await;
    let call = read(&client);
    let asked = wire.receive().await;
    abandon_half_written(&client).await;
    wire.send(result_for(&asked, json!({ "contents": [] }))).await;
    assert_eq!(settles(call).await.unwrap().unwrap().contents, []);
    settles(client.close()).await;
}
