//! Arguments as models really send them.

use compere::server::ServerBuilder;
use compere::{JsonSchema, Server, Tool, schemars, tool};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Filter {
    sizes: Vec<u8>,
}

#[tool]
async fn search(
    #[schemars(range(min = 1, max = 50))] limit: Option<u32>,
    dry_run: Option<bool>,
    #[schemars(regex(pattern = "^[a-z0-9]*$"))] query: Option<String>,
    filter: Option<Filter>,
) -> String {
    format!("{limit:?} {dry_run:?} {query:?} {:?}", filter.map(|filter| filter.sizes))
}

fn server(tool: Tool) -> ServerBuilder {
    Server::builder("search", "1").tool(tool)
}

/// The text of the result, for `arguments` exactly as they are written.
async fn raw(server: ServerBuilder, arguments: &str) -> Value {
    let request = modern(1, "tools/call", json!({ "name": "search", "arguments": "@" }));
    let answer = Wire::start(server).ask(request.to_string().replace(r#""@""#, arguments)).await;
    answer["result"]["content"][0]["text"].clone()
}

#[tokio::test]
async fn what_loses_nothing_is_mended() {
    matrix(async |cell| {
        let client = cell.start(server(search())).await;
        for (arguments, seen) in [
            (Value::Null, "None None None None"),
            (
                json!({ "limit": "5", "dry_run": "true", "query": "5" }),
                r#"Some(5) Some(true) Some("5") None"#,
            ),
            (json!({ "limit": "", "dry_run": null, "query": "" }), r#"None None Some("") None"#),
            (json!({ "limit": 30.0 }), "Some(30) None None None"),
            (json!({ "filter": r#"{"sizes":"[1,\"2\"]"}"# }), "None None None Some([1, 2])"),
        ] {
            assert_eq!(client.call_tool("search", arguments).await.unwrap().text(), seen);
        }
    })
    .await;
}

#[tokio::test]
async fn what_breaks_the_schema_is_a_result_that_names_the_field() {
    matrix(async |cell| {
        let client = cell.start(server(search())).await;
        for (arguments, fault) in [
            (json!({ "limit": 30.5 }), "limit: expected integer, got 30.5"),
            (json!({ "limit": "51" }), "limit: expected at most 50, got 51"),
            (
                json!({ "query": "A" }),
                r#"query: expected a string that matches ^[a-z0-9]*$, got "A""#,
            ),
            (json!({ "filter": {} }), "filter.sizes: required, but missing"),
            (
                json!({ "filter": { "sizes": [1, 256] } }),
                "filter.sizes[1]: expected at most 255, got 256",
            ),
            (json!({ "dryrun": true }), "dryrun: unknown key, did you mean 'dry_run'?"),
            (
                json!({ "filter": { "sizes": [], "size": 1 } }),
                "filter.size: unknown key, did you mean 'sizes'?",
            ),
        ] {
            let result = client.call_tool("search", arguments).await.unwrap();
            assert!(result.failed());
            assert_eq!(result.text(), format!("Error executing tool search: {fault}"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_server_or_one_tool_can_be_stricter_or_more_lenient() {
    let ran = "Some(5) None None None";
    for strict in [server(search().strict_arguments()), server(search()).strict_arguments()] {
        assert_has(raw(strict, r#"{"limit":"5"}"#).await, "limit: expected integer");
    }
    let ignoring = || {
        [
            server(search().ignore_keys(["callId", "limit"])),
            server(search()).ignore_keys(["callId"]),
        ]
    };
    let accepting =
        [server(search().accept_unknown_keys()), server(search()).accept_unknown_keys()];
    for lenient in ignoring().into_iter().chain(accepting) {
        assert_eq!(raw(lenient, r#"{"limit":5,"callId":"x"}"#).await, ran);
    }
    for lenient in ignoring() {
        assert_has(raw(lenient, r#"{"other":1}"#).await, "other: unknown key");
    }
}

#[tokio::test]
async fn arguments_may_be_null_or_an_object_inside_a_string() {
    assert_eq!(raw(server(search()), "null").await, "None None None None");
    assert_eq!(raw(server(search()), r#""{\"limit\":5}""#).await, "Some(5) None None None");
}

#[tokio::test]
async fn a_repeated_key_cannot_carry_a_value_past_validation() {
    for arguments in
        [r#"{"limit":5,"limit":99}"#, r#"{"limit":99,"limit":5}"#, r#"{"limit":5,"l\u0069mit":99}"#]
    {
        let text = raw(server(search()), arguments).await;
        assert!(!text.as_str().unwrap().contains("Some(99)"), "{arguments}");
    }
}

#[tokio::test]
async fn half_an_emoji_fails_that_call_with_its_cause() {
    assert_has(raw(server(search()), r#"{"query":"\ud83d"}"#).await, "half of a surrogate pair");
}

#[tokio::test]
async fn mending_one_argument_does_not_round_another() {
    #[tool(name = "search")]
    async fn pay(amount: u128, _times: u8) -> String {
        amount.to_string()
    }

    let amount = "123456789012345678901234567890";
    assert_eq!(raw(server(pay()), &format!(r#"{{"amount":{amount},"times":1}}"#)).await, amount);
    // It may be refused, but the tool must never see another number.
    let mended = raw(server(pay()), &format!(r#"{{"amount":{amount},"times":"1"}}"#)).await;
    assert!(mended == amount || mended.as_str().unwrap().starts_with("Error"), "{mended}");
}

#[tokio::test]
async fn a_huge_wrong_value_gets_a_short_answer() {
    let long = "X".repeat(100_000);
    for arguments in [
        json!({ "query": long }),
        json!({ &long: 1 }),
        json!({ "filter": { "sizes": vec!["x"; 50_000] } }),
    ] {
        let text = raw(server(search()), &arguments.to_string()).await.to_string();
        assert!(text.contains("Error executing tool") && text.len() < 2000, "{} bytes", text.len());
    }
}

#[tokio::test]
async fn a_fault_deep_inside_a_recursive_enum_is_answered_briefly() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "op", content = "of")]
    enum Rule {
        All(Vec<Rule>),
        Any(Vec<Rule>),
    }

    fn size((Rule::All(rules) | Rule::Any(rules)): &Rule) -> usize {
        1 + rules.iter().map(size).sum::<usize>()
    }

    #[tool(name = "search")]
    async fn measure(rule: Rule) -> usize {
        size(&rule)
    }

    for (depth, innermost, expected) in [
        (50, json!({ "op": "Any", "of": [] }), "51"),
        (1, json!(7), "rule.of[0]: expected object, got 7"),
        (50, json!(7), "it does not fit the schema"),
    ] {
        let rule = (0..depth).fold(innermost, |inner, _| json!({ "op": "All", "of": [inner] }));
        assert_has(raw(server(measure()), &json!({ "rule": rule }).to_string()).await, expected);
    }
}
