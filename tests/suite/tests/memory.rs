//! A message of 2 MiB takes at most eight times its size, wherever in it the bulk sits.
//!
//! This is a binary with one test, since it reads the allocator's peak.

#[allow(dead_code, unused_imports, reason = "another binary uses the rest")]
#[path = "suite/support/mod.rs"]
mod support;

use std::alloc::System;

use cap::Cap;
use compere::types::ProtocolVersion;
use compere::{JsonSchema, schemars, tool};
use serde_json::{Value, json};

use crate::support::*;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 1 << 30);

const SIZE: usize = 2 << 20;
/// Stands for the bulk in a message.
const BULK: &str = "@";

/// Sends `message` with the bulk in it, and checks the peak until `handled` has completed.
async fn check(wire: &Wire, message: &Value, handled: impl Future) {
    let rows = format!(r#"[{}{{"a":0}}]"#, r#"{"a":0},"#.repeat(SIZE / 8));
    let text = message.to_string().replace(&json!(BULK).to_string(), &rows);
    let before = HEAP.allocated();
    tokio::join!(wire.send(&text), settles(handled));
    // The peak is of all the cases so far. The wire has a copy of its own.
    let taken = HEAP.max_allocated() - before - SIZE;
    assert!(taken <= 8 * SIZE, "{message} took {} times its size", taken / SIZE);
}

fn to_a_server() -> Vec<Value> {
    let call = |params| modern(1, "tools/call", params);
    let mut handshakes = [(); 2].map(|()| initialize(LEGACY));
    handshakes[0]["params"]["capabilities"]["experimental"] = json!({ "a": { "b": BULK } });
    handshakes[1]["params"]["clientInfo"]["icons"] = BULK.into();
    let mut capable = call(json!({ "name": "buy" }));
    capable["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["a"] = BULK.into();
    let others = [
        capable,
        call(json!({ "name": "buy", "arguments": { "unknown": BULK } })),
        call(json!({ "name": "buy", "arguments": { "note": BULK } })),
        call(json!({ "name": "buy", "arguments": { "order": BULK } })),
        call(json!({ "name": "buy", "arguments": BULK })),
        call(json!({ "name": "count", "arguments": { "rows": BULK, "note": "" } })),
        call(json!({ "name": "buy", "_meta": { "a": BULK } })),
        call(
            json!({ "name": "buy", "inputResponses": { "pay": { "action": "accept", "content": { "a": BULK } } } }),
        ),
        call(json!({ "name": BULK })),
        modern(1, "prompts/get", json!({ "name": "a", "arguments": { "a": BULK } })),
        modern(1, "completion/complete", json!({ "ref": { "a": BULK }, "argument": {} })),
        modern(1, "tools/list", json!({ "cursor": BULK })),
        request(BULK, "ping", json!({})),
        json!(BULK),
    ];
    handshakes.into_iter().chain(others).collect()
}

fn to_a_client() -> Vec<Value> {
    let text = |more: Value| json!([{ "type": "text", "text": "", "_meta": more }]);
    vec![
        json!({ "result": { "content": [], "structuredContent": { "a": BULK } } }),
        json!({ "result": { "content": [], "_meta": { "a": BULK } } }),
        json!({ "result": { "content": [], "unknown": BULK } }),
        json!({ "result": { "content": BULK } }),
        json!({ "result": { "content": text(json!({ "a": BULK })) } }),
        json!({ "result": { "resultType": "input_required", "inputRequests": { "a": BULK } } }),
        json!({ "error": { "code": 1, "message": "", "data": BULK } }),
    ]
}

#[derive(serde::Deserialize, JsonSchema)]
struct Row {
    a: u8,
}

#[tool]
async fn count(rows: Vec<Row>, _note: Value) -> usize {
    rows.iter().filter(|row| row.a == 0).count()
}

/// Answers each list of tools, until another request comes.
async fn next_call(wire: &Wire) -> Value {
    loop {
        let request = wire.receive().await;
        if request["method"] != "tools/list" {
            return request;
        }
        wire.send(result_for(&request, json!({ "tools": [] }))).await;
    }
}

#[tokio::test]
async fn bulk_is_kept_as_text_or_refused() {
    for message in to_a_server() {
        let wire = Wire::start(shop(&Runs::default()).tool(count));
        check(&wire, &message, async {
            let answer = wire.line().await.unwrap();
            let is_typed = message["params"]["name"] == "count";
            assert!(!is_typed || answer.contains("262145"), "typed bulk was refused: {answer}");
        })
        .await;
    }
    for mut message in to_a_client() {
        let client = client().accept_unchecked_output();
        let (wire, client) = Wire::from(client, ProtocolVersion::LATEST).await;
        let call = tokio::spawn(client.call_tool("t", ()).into_future());
        message["jsonrpc"] = "2.0".into();
        message["id"] = next_call(&wire).await["id"].take();
        let answered = async {
            tokio::select! {
                _ = call => {}
                _ = next_call(&wire) => {}
            }
        };
        check(&wire, &message, answered).await;
    }
}
