//! Tools, resources and prompts that are looked up at run time.

use std::time::Duration;

use compere::server::{Page, Reply, Source, Subscription};
use compere::types::{ErrorCode, PromptInfo, ResourceInfo, SubscriptionFilter, ToolInfo};
use compere::{Args, Call, HandlerError, Prompt, Resource, Server, Tool};
use serde_json::{Value, json};

use crate::support::{
    LEGACY, Signal, Web, Wire, agreeing, assert_has, confirm, initialize, matrix, modern,
    protocol_error, request, settles,
};

/// Five reports for each caller, two to a page. Each tool, resource and prompt is one report.
#[derive(Clone, Default)]
struct Reports {
    unwatched: Signal,
}

fn names(call: &Call) -> impl Iterator<Item = String> {
    let owner = call.principal().map_or("guest", |principal| principal.id()).to_owned();
    (0..5).map(move |number| format!("{owner}_{number}"))
}

fn page<T>(
    call: &Call,
    cursor: Option<&str>,
    item: impl Fn(String) -> T,
) -> Result<Page<T>, HandlerError> {
    let start: usize = cursor.map_or(Ok(0), str::parse)?;
    let mut page: Page<T> = names(call).skip(start).take(2).map(item).collect();
    page.next_cursor = (start + 2 < 5).then(|| (start + 2).to_string());
    Ok(page)
}

fn tool(name: &str) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": { "year": { "type": "integer", "x-mcp-header": "Year" } },
        "required": ["year"],
    });
    let run = |Args(arguments): Args<Value>| async move { format!("Of {}", arguments["year"]) };
    Tool::new(name, run).input_schema(schema).resolver(confirm)
}

struct GiveOnDrop(Signal);

impl Drop for GiveOnDrop {
    fn drop(&mut self) {
        self.0.give();
    }
}

impl Source for Reports {
    async fn list_tools(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<ToolInfo>, HandlerError> {
        page(call, cursor, |name| tool(&name).describe(call).unwrap().unwrap())
    }

    async fn list_prompts(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<PromptInfo>, HandlerError> {
        page(call, cursor, PromptInfo::new)
    }

    async fn list_resources(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<ResourceInfo>, HandlerError> {
        page(call, cursor, |name| ResourceInfo::new(format!("report://{name}"), name))
    }

    async fn call_tool(&self, call: &Call, name: &str) -> Result<Option<Reply>, HandlerError> {
        if name == "broken" {
            return Err("the password is hunter2".into());
        }
        if !names(call).any(|own| own == name) {
            return Ok(None);
        }
        Ok(Some(tool(name).run(call).await?))
    }

    async fn get_prompt(&self, call: &Call, name: &str) -> Result<Option<Reply>, HandlerError> {
        if !names(call).any(|own| own == name) {
            return Ok(None);
        }
        Ok(Some(Prompt::new(name, || async { "Sum it up." }).run(call).await?))
    }

    async fn read_resource(&self, call: &Call, _: &str) -> Result<Option<Reply>, HandlerError> {
        let read = |Args(values): Args<Value>| async move { values["name"].to_string() };
        Ok(Some(Resource::new("report://{name}", "report", read).run(call).await?))
    }

    async fn subscribe(
        &self,
        _: &Call,
        subscription: &mut Subscription,
    ) -> Result<(), HandlerError> {
        if subscription.filter.uris().iter().any(|uri| uri == "report://secret") {
            return Err(HandlerError::not_found("No such report"));
        }
        if subscription.filter.uris().iter().any(|uri| uri == "report://slow") {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        subscription.hold(GiveOnDrop(self.unwatched.clone()));
        Ok(())
    }
}

fn server(reports: &Reports) -> compere::server::ServerBuilder {
    Server::builder("reports", "1")
        .tool(Tool::new("guest_3", || async { "Own" }))
        .source(reports.clone())
}

#[tokio::test]
async fn a_sources_pages_follow_the_servers_own_items_which_win_a_clash() {
    matrix(async |cell| {
        let client = cell.start(server(&Reports::default())).await;
        let tools: Vec<_> =
            client.list_tools().await.unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!(tools, ["guest_3", "guest_0", "guest_1", "guest_2", "guest_4"]);
        assert_eq!(client.list_tools_page(None).await.unwrap().tools.len(), 3);
        assert_eq!(client.call_tool("guest_3", ()).await.unwrap().text(), "Own");
        assert_eq!(client.list_prompts().await.unwrap().len(), 5);
        assert_eq!(client.list_resources().await.unwrap().len(), 5);
        assert!(client.list_resource_templates().await.unwrap().is_empty());
        assert_has(protocol_error(client.list_tools_page(Some("1:0")).await), "Invalid cursor");
    })
    .await;
}

#[tokio::test]
async fn a_sources_items_are_checked_and_can_ask_as_registered_ones_do() {
    matrix(async |cell| {
        let client = cell.connect(agreeing(), &server(&Reports::default()).build().unwrap()).await;
        let call = async |name, arguments| client.call_tool(name, arguments).await.unwrap().text();
        assert_eq!(call("guest_1", json!({ "year": 2026 })).await, "Of 2026");
        assert_has(call("guest_1", json!({})).await, "year");
        assert_has(call("guest_9", json!({})).await, "Unknown tool: guest_9");
        assert_eq!(call("broken", json!({})).await, "Error executing tool broken");

        assert_eq!(client.get_prompt("guest_0", ()).await.unwrap().messages.len(), 1);
        assert_has(protocol_error(client.get_prompt("other", ()).await), "Unknown prompt");
        let read = client.read_resource("report://q1").await.unwrap();
        assert_eq!(read.contents[0].text.as_deref(), Some(r#""q1""#));
        assert!(protocol_error(client.read_resource("other://q1").await).is_resource_not_found());
    })
    .await;
}

#[tokio::test]
async fn a_source_can_refuse_a_subscription_and_what_it_holds_goes_when_one_ends() {
    matrix(async |cell| {
        let reports = Reports::default();
        let client = cell.start(server(&reports)).await;
        let secret = client.listen(SubscriptionFilter::new().resource("report://secret")).await;
        assert_has(protocol_error(secret), "No such report");

        let changes =
            client.listen(SubscriptionFilter::new().resource("report://q1")).await.unwrap();
        client.ping().await.unwrap();
        assert!(!reports.unwatched.is_given());
        drop(changes);
        settles(reports.unwatched.take()).await;
    })
    .await;
}

#[tokio::test]
async fn each_caller_has_their_own_items_and_their_headers_are_checked() {
    let web = Web::start(server(&Reports::default()));
    let (ada, bob) = (web.as_user(Some("ada")), web.as_user(Some("bob")));
    let listed = ada.post_modern(modern(1, "tools/list", json!({}))).await.message().await;
    assert_eq!(listed["result"]["tools"][1]["name"], "ada_0");
    assert_eq!(listed["result"]["cacheScope"], "private");

    let call = modern(2, "tools/call", json!({ "name": "ada_0", "arguments": { "year": 2026 } }));
    assert_has(bob.post_modern(call.clone()).await.message().await, "Unknown tool");
    let lying = ada.header("mcp-param-year", "1999").post_modern(call.clone()).await;
    assert_eq!(lying.refusal().await, (400, ErrorCode::HEADER_MISMATCH.0));
    let mut honest = ada.header("mcp-param-year", "2026").post_modern(call).await;
    assert_eq!(honest.message().await["result"]["resultType"], "input_required");
}

#[tokio::test(start_paused = true)]
async fn an_unsubscribe_undoes_a_subscribe_that_was_sent_first_and_is_slower() {
    let reports = Reports::default();
    let server = server(&reports).build().unwrap();
    let wire = Wire::to(&server);
    wire.ask(initialize(LEGACY)).await;
    for (id, method) in [(1, "resources/subscribe"), (2, "resources/unsubscribe")] {
        wire.send(request(id, method, json!({ "uri": "report://slow" }))).await;
    }
    for _ in 0..2 {
        assert_eq!(wire.receive().await["result"], json!({}));
    }
    assert!(reports.unwatched.is_given());
    server.resource_updated("report://slow");
    wire.assert_idle().await;
}

#[tokio::test]
async fn a_sources_tool_that_is_hidden_without_its_scopes_is_not_described() {
    struct Payroll;
    impl Source for Payroll {
        async fn list_tools(
            &self,
            call: &Call,
            _: Option<&str>,
        ) -> Result<Page<ToolInfo>, HandlerError> {
            let mut page = Page::default();
            page.extend(tool("open").describe(call)?);
            page.extend(tool("secret").scopes(["pay"]).hide_without_scopes().describe(call)?);
            Ok(page)
        }
    }
    let web = Web::start(Server::builder("t", "1").source(Payroll)).as_user(Some("ada"));
    let listed = web.post_modern(modern(1, "tools/list", json!({}))).await.message().await;
    let tools = listed["result"]["tools"].as_array().unwrap();
    assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool["name"])), ["open"]);
}
