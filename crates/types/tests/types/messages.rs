//! What a newer or odder peer adds to a message survives, and what it leaves null is unset.

use compere_types::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn through<T: Serialize + DeserializeOwned>(wire: &Value) -> Value {
    let typed: T = serde_json::from_str(&wire.to_string()).unwrap();
    serde_json::from_str(&serde_json::to_string(&typed).unwrap()).unwrap()
}

#[test]
fn unknown_fields_meta_keys_and_content_kinds_survive() {
    let result = json!({
        "content": [
            { "type": "text", "text": "a", "annotations": { "priority": 0.5, "mood": "calm" } },
            { "type": "scent", "notes": [1.5] },
        ],
        "_meta": { "example.com/trace": 7 },
        "later": { "x": null },
    });
    assert_eq!(through::<CallToolResult>(&result), result);

    let handshake = json!({
        "protocolVersion": "2099-01-01",
        "capabilities": { "tools": true, "telepathy": { "range": 3 } },
        "serverInfo": { "name": "s", "version": "1", "build": 9 },
    });
    assert_eq!(through::<InitializeResult>(&handshake), handshake);

    let asked =
        json!({ "inputRequests": { "k": { "method": "later/ask", "params": { "a": 1 } } } });
    assert_eq!(through::<InputRequired>(&asked), asked);
}

#[test]
fn null_reads_as_unset_except_in_structured_content() {
    let page = json!({ "tools": [], "nextCursor": null, "_meta": null, "ttlMs": null });
    assert_eq!(through::<ListToolsResult>(&page), json!({ "tools": [] }));
    let result = json!({ "content": [], "structuredContent": null });
    assert_eq!(through::<CallToolResult>(&result), result);
}

#[test]
fn the_fields_of_a_form_keep_their_order() {
    let wire = r#"{"method":"elicitation/create","params":{"message":"m","requestedSchema":{"type":"object","properties":{"z":{},"a":{}}}}}"#;
    let question: InputRequest = serde_json::from_str(wire).unwrap();
    assert_eq!(serde_json::to_string(&question).unwrap(), wire);
}
