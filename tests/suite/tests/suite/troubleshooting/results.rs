//! The texts of results that have `isError`.

use std::time::Duration;

use compere::{Tool, ToolError};
use serde_json::json;

use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let server = demo(&Gate::default()).build().unwrap();
    let client = client().connect(server.clone()).await.unwrap();
    let mut texts = Vec::new();
    for (tool, arguments) in [
        ("forecast", json!({ "city": "Atlantis" })),
        ("forecast", json!({ "city": 7 })),
        ("forecast", json!({})),
        ("forecast", json!({ "city": "London", "cty": "London" })),
        ("get_forecast", json!({})),
    ] {
        texts.push(client.call_tool(tool, arguments).await.unwrap().text());
    }

    let halved = modern(1, "tools/call", json!({ "name": "forecast", "arguments": { "city": "@" } }));
    let answer = Wire::to(&server).ask(halved.to_string().replace('@', r"\ud83d")).await;
    texts.extend(answer["result"]["content"][0]["text"].as_str().map(Into::into));

    server.remove_tool("forecast");
    server.add_tool(Tool::new("forecast", || async { Ok::<u8, ToolError>("x".parse()?) })).unwrap();
    texts.push(client.call_tool("forecast", ()).await.unwrap().text());

    server.remove_tool("forecast");
    server.add_tool(Tool::new("forecast", std::future::pending::<()>).timeout(Duration::from_millis(1))).unwrap();
    texts.push(client.call_tool("forecast", ()).await.unwrap().text());
    texts
}
