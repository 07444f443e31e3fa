//! Our server against clients that are slightly wrong.

use std::collections::BTreeMap;

use compere::{Call, Server, tool};
use serde_json::json;

use crate::support::*;

#[tool]
async fn label(labels: Option<BTreeMap<String, String>>, call: Call) -> String {
    format!("{labels:?}, roots: {}", call.client_capabilities().roots())
}

fn server() -> Server {
    Server::builder("labels", "1").tool(label).build().unwrap()
}

#[tokio::test]
async fn an_empty_list_stands_for_an_empty_object_as_php_writes_it() {
    let wire = Wire::to(&server());
    let mut hello = initialize(LEGACY);
    hello["params"]["capabilities"] = json!({ "roots": [] });
    wire.ask(hello).await;

    let listed = wire.ask(request(2, "tools/list", json!([]))).await;
    assert_eq!(listed["result"]["tools"][0]["name"], "label");
    for (arguments, text) in
        [(json!([]), "None, roots: true"), (json!({ "labels": [] }), "Some({}), roots: true")]
    {
        let params = json!({ "name": "label", "arguments": arguments, "_meta": [] });
        let called = wire.ask(request(3, "tools/call", params)).await;
        assert_eq!(called["result"]["content"][0]["text"], text);
    }
    assert_eq!(wire.ask(request(4, "tools/list", json!([1]))).await["error"]["code"], -32600);
}

#[tokio::test]
async fn an_empty_cursor_is_the_first_page() {
    let listed = Wire::to(&server()).ask(modern(1, "tools/list", json!({ "cursor": "" }))).await;
    assert_eq!(listed["result"]["tools"][0]["name"], "label");
}

#[tokio::test]
async fn a_version_header_may_name_one_revision_twice_but_not_two() {
    let session = Web::of(&server()).session(LEGACY).await;
    let ping = request(2, "ping", json!({}));
    let twice = session.header("mcp-protocol-version", "2025-11-25, 2025-11-25");
    assert_eq!(twice.post(&ping).await.message().await["result"], json!({}));
    let two = session.header("mcp-protocol-version", "2025-11-25, 2025-06-18");
    assert_eq!(two.post(&ping).await.refusal().await.0, 400);
}
