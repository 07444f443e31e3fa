//! What either side checks of a question before it goes out, or reaches a handler.

use compere::types::{CreateMessageParams, CreateMessageResult, ElicitResult, Role, Root};
use compere::{Ask, Server, Tool};
use serde_json::{Value, json};

use crate::support::*;

fn conversation(turns: &[Value]) -> Value {
    let roles = ["assistant", "user"].into_iter().cycle();
    let messages = roles.zip(turns).map(|(role, it)| json!({ "role": role, "content": it }));
    json!({ "messages": Vec::from_iter(messages), "maxTokens": 1 })
}

fn used(id: &str) -> Value {
    json!({ "type": "tool_use", "id": id, "name": "look", "input": {} })
}

fn result(id: &str) -> Value {
    json!({ "type": "tool_result", "toolUseId": id, "content": [] })
}

fn model() -> compere::client::ClientBuilder {
    client().on_sampling(|_| async { Ok(CreateMessageResult::new(Role::Assistant, "Hi", "m")) })
}

#[tokio::test]
async fn each_tool_use_must_be_answered_by_a_message_of_results_alone() {
    let text = json!({ "type": "text", "text": "And?" });
    for (turns, is_valid) in [
        (vec![json!([used("a"), used("b")]), json!([result("b"), result("a")])], true),
        (vec![json!([used("a"), used("b")]), result("a")], false),
        (vec![used("a"), json!([result("a"), text])], false),
        (vec![used("a")], false),
    ] {
        let asked = conversation(&turns);
        let (wire, _client) = Wire::from(model().sampling_tools(), LEGACY).await;
        let answer = wire.ask(request(1, "sampling/createMessage", asked.clone())).await;
        assert_eq!(answer["error"]["code"], json!((!is_valid).then_some(-32602)));

        let asked: CreateMessageParams = serde_json::from_value(asked).unwrap();
        let tool = Tool::new("t", || async {}).resolver(move |ask: Ask| {
            let asked = asked.clone();
            async move { ask.sample("key", asked).await.map(drop) }
        });
        let server = Server::builder("s", "1").tool(tool).build().unwrap();
        matrix(async |cell| {
            let client = cell.connect(model().sampling_tools(), &server).await;
            match client.call_tool("t", ()).await {
                Ok(result) => assert!(is_valid && !result.failed()),
                Err(error) => assert!(!is_valid && error.to_string().contains("Cannot sample")),
            }
            let plain = cell.connect(model(), &server).await;
            assert_eq!(protocol_error(plain.call_tool("t", ()).await).code.0, -32021);
        })
        .await;
    }
}

#[tokio::test]
async fn a_mode_that_is_unknown_or_undeclared_never_reaches_the_handler() {
    let user = || client().on_elicitation(|_| async { Ok(ElicitResult::decline()) });
    let forms =
        || user().capabilities(|_| serde_json::from_value(json!({ "elicitation": {} })).unwrap());
    for (user, mode, url) in [
        (user(), json!("URL"), "https://example.com"),
        (user(), Value::Null, "javascript:void(0)"),
        (forms(), json!("url"), "https://example.com"),
    ] {
        let (wire, _client) = Wire::from(user, LEGACY).await;
        let asked = json!({ "message": "Go", "mode": mode, "url": url });
        assert_eq!(
            wire.ask(request(1, "elicitation/create", asked)).await["error"]["code"],
            -32602
        );
    }
}

#[tokio::test]
async fn a_root_that_is_a_bare_path_is_not_sent() {
    let host = client().on_roots(|| async { Ok(vec![Root::new("/project")]) });
    let (wire, _client) = Wire::from(host, LEGACY).await;
    assert_has(&wire.ask(request(1, "roots/list", json!({}))).await["error"]["message"], "file://");
}
