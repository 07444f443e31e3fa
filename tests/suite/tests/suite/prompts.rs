//! Prompts, and completions of their arguments and of templates' variables.

use compere::server::{Partial, ServerBuilder};
use compere::types::methods::Complete;
use compere::types::{PromptMessage, Reference};
use compere::{HandlerError, JsonSchema, Server, prompt, resource, schemars};
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
enum Tone {
    Firm,
    Friendly,
    Terse,
}

/// Reviews code.
#[prompt(complete(language = languages))]
async fn review(
    /// What it is written in.
    language: String,
    tone: Option<Tone>,
    depth: Option<u8>,
) -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(format!("{language} {tone:?} {depth:?}")),
        PromptMessage::assistant("Ready."),
    ]
}

async fn languages(typed: Partial) -> Result<Vec<String>, HandlerError> {
    Ok(typed
        .matching(["Rust", "Ruby", "Go"])
        .into_iter()
        .chain(typed.others.into_values())
        .collect())
}

#[resource("page://{number}", complete(number = numbers))]
async fn page(number: String) -> String {
    number
}

async fn numbers() -> Result<Vec<String>, HandlerError> {
    Ok((0..150).map(|number| number.to_string()).collect())
}

fn server() -> ServerBuilder {
    Server::builder("reviews", "1").prompt(review).resource(page)
}

#[tokio::test]
async fn a_prompt_lists_its_arguments_in_order_and_takes_them_as_strings() {
    matrix(async |cell| {
        let client = cell.start(server()).await;
        let arguments = json!([
            { "name": "language", "description": "What it is written in.", "required": true },
            { "name": "tone", "required": false },
            { "name": "depth", "required": false },
        ]);
        let listed =
            json!([{ "name": "review", "description": "Reviews code.", "arguments": arguments }]);
        assert_eq!(json!(client.list_prompts().await.unwrap()), listed);

        let got = client
            .get_prompt("review", json!({ "language": "5", "tone": null, "depth": 2 }))
            .await
            .unwrap();
        assert_eq!(
            got.messages,
            [PromptMessage::user("5 None Some(2)"), PromptMessage::assistant("Ready.")]
        );
    })
    .await;
}

#[tokio::test]
async fn a_wrong_name_or_a_missing_argument_is_invalid_params() {
    matrix(async |cell| {
        let client = cell.start(server()).await;
        for (name, text) in [
            ("reveiw", "Unknown prompt: reveiw. Did you mean 'review'? (-32602)"),
            ("review", "Error getting prompt review: language: required, but missing (-32602)"),
        ] {
            assert_eq!(protocol_error(client.get_prompt(name, ()).await).to_string(), text);
        }
    })
    .await;
}

#[tokio::test]
async fn completions_come_from_a_completer_or_an_enum_and_stop_at_100() {
    matrix(async |cell| {
        let client = cell.start(server()).await;
        let values = async |argument, typed| {
            client
                .complete(Reference::prompt("review"), argument, typed)
                .await
                .unwrap()
                .completion
                .values
        };
        assert_eq!(values("language", "ru").await, ["Rust", "Ruby"]);
        assert_eq!(values("tone", "f").await, ["Firm", "Friendly"]);
        assert_eq!(values("depth", "").await, [""; 0]);

        let many = client
            .complete(Reference::template("page://{number}"), "number", "")
            .await
            .unwrap()
            .completion;
        assert_eq!((many.values.len(), many.total, many.has_more), (100, Some(150), Some(true)));
        assert_eq!(
            protocol_error(client.complete(Reference::prompt("x"), "a", "").await).code.0,
            -32602
        );

        let with_context = json!({
            "ref": { "type": "ref/prompt", "name": "review" },
            "argument": { "name": "language", "value": "g" },
            "context": { "arguments": { "tone": "Firm" } },
        });
        let completed =
            client.request::<Complete>(serde_json::from_value(with_context).unwrap()).await;
        assert_eq!(completed.unwrap().completion.values, ["Go", "Firm"]);
    })
    .await;
}
