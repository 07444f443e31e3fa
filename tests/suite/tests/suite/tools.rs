//! Tools: how they are listed, what they return, and how they fail.

use std::time::Duration;

use compere::client::Error;
use compere::server::blocking;
use compere::types::{
    CacheHint, CacheScope, CallToolResult, Content, ErrorObject, Icon, ProtocolVersion,
    ResourceContents, Versions,
};
use compere::{Args, Call, Json, JsonSchema, Server, State, Tool, ToolError, schemars, tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

fn only(tool: impl compere::server::IntoItem<Tool>) -> compere::server::ServerBuilder {
    Server::builder("one", "1").tool(tool)
}

#[tokio::test]
async fn a_function_is_listed_with_its_docs_and_can_be_called() {
    matrix(async |cell| {
        let client = cell.start(demo(&Gate::default())).await;
        let tools = client.list_tools().await.unwrap();
        assert_eq!(
            Vec::from_iter(tools.iter().map(|tool| &tool.name)),
            ["echo", "forecast", "wait"]
        );
        assert_eq!(tools[1].description.as_deref(), Some("Today's forecast for one city."));
        let schema = json!({
            "type": "object",
            "properties": { "city": { "type": "string", "description": "A city's English name." } },
            "required": ["city"],
            "additionalProperties": false,
        });
        assert_eq!(json!(tools[1].input_schema), schema);
        assert_eq!(
            json!(tools[2].input_schema["properties"]),
            json!({ "release": { "type": "boolean" } })
        );

        let result = client.call_tool("forecast", json!({ "city": "London" })).await.unwrap();
        assert_eq!((&result.content[..], result.failed()), (&[Content::text("Rain.")][..], false));
        assert_eq!(result.structured_content, None);
    })
    .await;
}

#[tokio::test]
async fn the_builder_gives_the_same_tool_as_the_macro() {
    #[derive(Deserialize, JsonSchema)]
    struct Sum {
        a: i32,
    }

    /// Adds.
    #[tool(name = "add", idempotent, destructive = false)]
    async fn by_macro(a: i32, State(b): State<i32>) -> i32 {
        a + b
    }

    let by_hand =
        Tool::new("add", |Args(sum): Args<Sum>, State(b): State<i32>| async move { sum.a + b });
    let mut listed = Vec::new();
    for tool in [by_macro(), by_hand.description("Adds.").idempotent().destructive(false)] {
        let client = client().connect(only(tool).state(40).build().unwrap()).await.unwrap();
        assert_eq!(client.call_tool("add", json!({ "a": 2 })).await.unwrap().text(), "42");
        listed.push(client.list_tools().await.unwrap());
    }
    assert_eq!(listed[0], listed[1]);
}

#[tokio::test]
async fn only_text_that_the_author_wrote_reaches_the_client() {
    #[tool]
    async fn fail(how: String) -> Result<Json<u8>, ToolError> {
        match how.as_str() {
            "openly" => Err(ToolError::new("Try later.")),
            "by ?" => Err(anyhow::anyhow!("secret path"))?,
            "on purpose" => Err(ErrorObject::invalid_request("Closed."))?,
            _ => panic!("secret panic"),
        }
    }

    matrix(async |cell| {
        let (logs, client) = (Logs::start(), cell.start(only(fail)).await);
        let call = |how| client.call_tool("fail", json!({ "how": how }));
        for (how, text) in [("openly", ": Try later."), ("by ?", ""), ("by panic", "")] {
            let result = call(how).await.unwrap();
            assert_eq!(result.structured_content, None);
            assert_eq!(
                result.into_result().unwrap_err().to_string(),
                format!("Error executing tool fail{text}")
            );
        }
        assert_eq!(
            protocol_error(call("on purpose").await),
            ErrorObject::invalid_request("Closed.")
        );
        let logged = logs.take();
        assert_has(&logged, "secret path");
        assert_has(&logged, "secret panic");
    })
    .await;
}

#[tokio::test]
async fn an_unknown_tool_is_a_result_unless_the_server_chooses_an_error() {
    let text = "Unknown tool: get_forecast. Did you mean 'forecast'?";
    matrix(async |cell| {
        let client = cell.start(demo(&Gate::default())).await;
        let result = client.call_tool("get_forecast", ()).await.unwrap();
        assert_eq!((result.failed(), result.text().as_str()), (true, text));

        let client = cell.start(demo(&Gate::default()).unknown_tool_as_protocol_error()).await;
        assert_eq!(
            protocol_error(client.call_tool("get_forecast", ()).await),
            ErrorObject::invalid_params(text)
        );
    })
    .await;
}

#[tokio::test]
async fn structured_output_goes_where_the_revision_allows_and_always_as_text() {
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
    struct Reading {
        degrees: Option<i8>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        warnings: Vec<String>,
    }

    matrix(async |cell| {
        let object = Tool::new("object", || async { Json(Reading::default()) });
        let client =
            cell.start(only(object).tool(Tool::new("list", || async { Json([1, 2]) }))).await;
        let tools = client.list_tools().await.unwrap();
        let cases =
            [(json!({ "degrees": null }), ProtocolVersion::V2025_06_18), (json!([1, 2]), MODERN)];
        for (tool, (value, since)) in tools.iter().zip(cases) {
            let result = client.call_tool(&tool.name, ()).await.unwrap();
            assert_eq!(tool.output_schema.is_some(), cell.version >= since);
            assert_eq!(result.structured_content.is_some(), cell.version >= since);
            assert_eq!(result.text(), value.to_string());
            assert_eq!(result.json::<Value>().unwrap(), value);
        }
    })
    .await;
}

#[tokio::test]
async fn output_that_breaks_the_advertised_schema_is_not_sent() {
    let logs = Logs::start();
    let wrong = Tool::new("wrong", || async {
        CallToolResult::new([]).structured_content(json!({ "n": "x" }))
    });
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let client =
        client().connect(only(wrong.output_schema(schema)).build().unwrap()).await.unwrap();
    assert_eq!(client.call_tool("wrong", ()).await.unwrap().text(), "Error executing tool wrong");
    assert_has(logs.take(), "its output breaks its schema: n: expected integer");
}

#[tokio::test]
async fn every_kind_of_content_arrives_in_a_form_that_the_revision_has() {
    fn blocks() -> Vec<Content> {
        vec![
            Content::image([1, 2], "image/png"),
            Content::resource(ResourceContents::new("note://1").text("Hello.")),
            Content::audio([3, 4], "audio/wav"),
            Content::link("note://2", "second"),
        ]
    }

    matrix(async |cell| {
        let client = cell.start(only(Tool::new("all", || async { blocks() }))).await;
        let mut expected = blocks();
        if cell.version < ProtocolVersion::V2025_03_26 {
            expected[2] = Content::resource(
                ResourceContents::new("attachment:audio").mime_type("audio/wav").binary([3, 4]),
            );
        }
        if cell.version < ProtocolVersion::V2025_06_18 {
            expected[3] = Content::text("second: note://2");
        }
        assert_eq!(client.call_tool("all", ()).await.unwrap().content, expected);
    })
    .await;
}

#[tokio::test]
async fn a_list_has_only_the_fields_that_the_revision_has() {
    matrix(async |cell| {
        let icon = || Icon::new("https://example.com/icon.png");
        let tool = Tool::new("t", || async {}).title("Tool").read_only().icon(icon()).meta("k", 1);
        let server = only(tool).title("One").icon(icon()).instructions("Use t.");
        let client = cell.start(server.list_cache(CacheHint::public(Duration::from_secs(2)))).await;
        let page = client.list_tools_page(None).await.unwrap();
        let (tool, info) = (&page.tools[0], client.server_info().unwrap());

        assert_eq!(tool.is_repeatable(), cell.version >= ProtocolVersion::V2025_03_26);
        for title in [&tool.title, &info.title] {
            assert_eq!(title.is_some(), cell.version >= ProtocolVersion::V2025_06_18);
        }
        for icons in [&tool.icons, &info.icons] {
            assert_eq!(icons.is_some(), cell.version >= LEGACY);
        }
        assert_eq!(
            page.ttl_ms.zip(page.cache_scope),
            cell.version.is_modern().then_some((2000, CacheScope::Public))
        );
        assert_eq!(json!(tool.meta), json!({ "k": 1 }));
        assert_eq!(client.instructions().as_deref(), Some("Use t."));
    })
    .await;
}

#[tokio::test]
async fn a_schema_from_run_time_goes_out_unchanged_and_is_enforced() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": { "n": { "$ref": "#/$defs/small" }, "any": true },
        "$defs": { "small": { "type": ["integer", "null"], "maximum": 3 } },
    });
    matrix(async |cell| {
        let tool = Tool::new("raw", |Args(sent): Args<Value>| async move { sent.to_string() });
        let client = cell.start(only(tool.input_schema(schema.clone()))).await;
        assert_eq!(json!(client.list_tools().await.unwrap()[0].input_schema), schema);
        assert_eq!(
            client.call_tool("raw", json!({ "n": "3" })).await.unwrap().text(),
            r#"{"n":3}"#
        );
        assert_has(
            client.call_tool("raw", json!({ "n": 4 })).await.unwrap().text(),
            "n: expected at most 3",
        );
    })
    .await;
}

#[tokio::test]
async fn a_blocking_function_runs_off_the_runtime_and_its_panic_is_a_result() {
    #[tool]
    fn thread() -> String {
        format!("{:?}", std::thread::current().id())
    }

    let server = only(thread).tool(Tool::new("panic", blocking(|| -> String { panic!("boom") })));
    let client = client().connect(server.build().unwrap()).await.unwrap();
    let there = client.call_tool("thread", ()).await.unwrap().text();
    assert!(there.starts_with("ThreadId") && there != format!("{:?}", std::thread::current().id()));
    assert_eq!(client.call_tool("panic", ()).await.unwrap().text(), "Error executing tool panic");
}

#[tokio::test]
async fn a_handler_sees_who_calls_and_with_which_meta() {
    matrix(async |cell| {
        let who = Tool::new("who", |call: Call| async move {
            format!(
                "{} {}",
                call.client_info().unwrap().name,
                call.params().meta.get("trace").unwrap()
            )
        });
        let client = cell.start(only(who)).await;
        assert_eq!(client.call_tool("who", ()).meta("trace", 7).await.unwrap().text(), "suite 7");
    })
    .await;
}

#[tokio::test]
async fn pages_are_gathered_and_a_cursor_survives_a_removal() {
    matrix(async |cell| {
        let server = demo(&Gate::default()).page_size(2).build().unwrap();
        let client = cell.connect(client(), &server).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 3);

        let first = client.list_tools_page(None).await.unwrap();
        assert!(first.tools.len() == 2 && server.remove_tool("echo"));
        let second = client.list_tools_page(first.next_cursor.as_deref()).await.unwrap();
        assert_eq!((second.tools[0].name.as_str(), second.next_cursor), ("wait", None));
        assert_eq!(protocol_error(client.list_tools_page(Some("?")).await).code.0, -32602);
    })
    .await;
}

#[tokio::test]
async fn a_list_is_one_page_until_it_nears_the_size_limit() {
    let many = || {
        (0..500).fold(Server::builder("many", "1"), |all, n| {
            all.tool(Tool::new(format!("t{n}"), || async {}))
        })
    };
    let whole = client().connect(many().build().unwrap()).await.unwrap();
    assert_eq!(whole.list_tools_page(None).await.unwrap().tools.len(), 500);

    let limits = compere::types::jsonrpc::Limits::default().max_message_size(4096);
    let (near, far) = compere::transport::pair();
    tokio::spawn(compere::transport::serve(many().limits(limits).build().unwrap(), far));
    let small =
        client().limits(limits).protocol_versions(Versions::MODERN).connect(near).await.unwrap();
    assert_eq!(small.list_tools().await.unwrap().len(), 500);
}

#[tokio::test]
async fn arguments_that_are_not_an_object_are_refused_before_they_are_sent() {
    let client = client().connect(demo(&Gate::default()).build().unwrap()).await.unwrap();
    assert!(matches!(client.call_tool("echo", [1]).await, Err(Error::Setup(_))));
}

#[tokio::test]
async fn extractors_and_resolved_values_stay_out_of_the_schema() {
    struct Method(String);

    impl compere::server::FromCall for Method {
        fn from_call(call: &Call) -> Result<Self, ToolError> {
            Ok(Self(call.method().into()))
        }
    }

    async fn price() -> Result<u8, ToolError> {
        Ok(40)
    }

    #[tool(resolver = price)]
    async fn charge(#[extract] method: Method, price: compere::Resolved<u8>) -> String {
        format!("{} {}", method.0, price.0)
    }

    let client = client().connect(only(charge).build().unwrap()).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap()[0].input_schema["properties"], json!({}));
    assert_eq!(client.call_tool("charge", ()).await.unwrap().text(), "tools/call 40");
    assert!(client.call_tool("charge", json!({ "price": 1 })).await.unwrap().failed());
}

#[tokio::test]
async fn a_gateway_passes_on_what_it_does_not_know() {
    let listed = json!({ "name": "far", "inputSchema": { "type": "object" }, "later": [1] });
    let result = json!({ "content": [{ "type": "scent", "notes": 3 }], "later": [2] });
    matrix(async |cell| {
        let answer: CallToolResult = serde_json::from_value(result.clone()).unwrap();
        let info = serde_json::from_value(listed.clone()).unwrap();
        let client = cell
            .start(only(Tool::from_info(info, move || std::future::ready(answer.clone()))))
            .await;
        assert_eq!(json!(client.list_tools().await.unwrap()), json!([listed]));
        let mut got = client.call_tool("far", ()).await.unwrap();
        got.meta = None;
        assert_eq!(json!(got), result);
    })
    .await;
}
