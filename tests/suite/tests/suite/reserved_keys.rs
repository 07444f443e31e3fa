//! The keys that serde_json gives a meaning of its own.

use compere::types::{CallToolResult, Content};
use compere::{Server, tool};
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "$serde_json::private::RawValue";

#[tool]
async fn count(rows: Vec<Value>) -> String {
    json!(rows).to_string()
}

fn wire() -> Wire {
    Wire::start(Server::builder("s", "1").tool(count))
}

fn call(rows: Value) -> Value {
    modern(1, "tools/call", json!({ "name": "count", "arguments": { "rows": rows } }))
}

/// Shallow as text, and thousands of levels deep to serde_json.
fn deep() -> String {
    (0..100).fold("0".to_owned(), |inner, _| {
        let inner = inner.replace('\\', r"\u005c").replace('"', r"\u0022");
        format!(r#"{}{{"{KEY}":"{inner}"}}{}"#, "[".repeat(100), "]".repeat(100))
    })
}

#[tokio::test]
async fn a_message_with_a_reserved_key_is_refused_however_that_is_spelt() {
    let wire = wire();
    for rows in [
        deep(),
        format!(r#"[{{ "{KEY}" : "1" }}]"#),
        r#"[{"\u0024serde_json::private::RawValue":"1"}]"#.into(),
        r#"[{"a":"\\","$\u0073erde_json::private::Number":"1"}]"#.into(),
    ] {
        let answer = wire.ask(call(json!("ROWS")).to_string().replace(r#""ROWS""#, &rows)).await;
        assert_eq!(answer["id"], 1);
        assert_has(&answer["error"]["message"], "a key may not start with");
    }
}

#[tokio::test]
async fn text_that_only_mentions_the_key_is_text() {
    let rows = json!([KEY, format!(r#"{{"{KEY}":"1"}}"#), { "$ref": 1 }]);
    let answer = wire().ask(call(rows.clone())).await;
    assert_eq!(answer["result"]["content"][0]["text"], rows.to_string());
}

#[tokio::test]
async fn json_inside_a_string_is_not_unpacked_if_it_has_one() {
    assert_eq!(wire().ask(call(json!(deep()))).await["result"]["isError"], true);
    assert!(CallToolResult::new([Content::text(deep())]).json::<Value>().is_err());
}
