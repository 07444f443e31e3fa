//! Methods as tools, resources and prompts, and what a group shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use compere::server::Partial;
use compere::types::Reference;
use compere::{Ask, Call, Client, Resolved, Server, Tool, ToolError, Toolset, tool, toolset};
use serde_json::json;
use tower::limit::ConcurrencyLimitLayer;

use crate::support::*;

#[derive(Default)]
struct Counter<const STEP: u32> {
    count: AtomicU32,
}

#[toolset(prefix = "counter")]
impl<const STEP: u32> Counter<STEP> {
    /// Adds to the count.
    #[tool(resolver = Self::confirm)]
    async fn add(
        &self,
        /** How often. */
        times: u32,
        Resolved(before): Resolved<u32>,
    ) -> String {
        format!(
            "{before} to {}",
            self.count.fetch_add(times * STEP, Ordering::Relaxed) + times * STEP
        )
    }

    async fn confirm(&self, ask: Ask, times: u32) -> Result<u32, ToolError> {
        ask.confirm("add", format!("Add {times} times?")).await?;
        Ok(self.count.load(Ordering::Relaxed))
    }

    #[resource("counter://now")]
    fn now(&self) -> String {
        self.count.load(Ordering::Relaxed).to_string()
    }

    #[prompt(complete(style = Self::styles))]
    async fn report(style: String) -> String {
        style
    }

    async fn styles(&self, typed: Partial) -> Result<Vec<String>, ToolError> {
        Ok(typed.matching(["short", "long"]))
    }

    #[tool(visible_to = Self::has_counted)]
    async fn reset(&self) {}

    fn has_counted(&self, _: &Call) -> bool {
        self.count.load(Ordering::Relaxed) > 0
    }

    #[cfg(any())]
    #[tool]
    async fn left_out(&self, _value: NoSuchType) {}
}

async fn names(client: &Client) -> Vec<String> {
    client.list_tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn the_methods_of_a_block_share_one_value_and_stay_callable() {
    matrix(async |cell| {
        let counter = Arc::new(Counter::<10>::default());
        let server = Server::builder("one", "1").toolset(Counter::<10>::toolset(counter.clone()));
        let client = cell.connect(agreeing(), &server.build().unwrap()).await;
        assert_eq!(names(&client).await, ["counter_add"]);
        assert_eq!(
            client.call_tool("counter_add", json!({ "times": 2 })).await.unwrap().text(),
            "0 to 20"
        );
        assert_eq!(counter.add(1, Resolved(20)).await, "20 to 30");
        assert_eq!(client.read_resource("counter://now").await.unwrap().text(), "30");
        assert_eq!(names(&client).await, ["counter_add", "counter_reset"]);
        let found =
            client.complete(Reference::prompt("counter_report"), "style", "l").await.unwrap();
        assert_eq!(found.completion.values, ["long"]);
    })
    .await;
}

#[tokio::test]
async fn an_error_names_a_resolver_that_is_a_method() {
    let server = Server::builder("one", "1").toolset(Counter::toolset(Counter::<1>::default()));
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    let refusal = protocol_error(client.call_tool("counter_add", json!({ "times": 1 })).await);
    assert_has(refusal.message, "resolver 'confirm'");
}

#[tokio::test]
async fn a_free_function_stays_callable_under_its_own_name_with_fn() {
    #[tool(with = |tool| tool.title("Twice"))]
    async fn double(number: u32) -> u32 {
        2 * number
    }

    assert_eq!(double_fn(4).await, 8);
    assert_eq!(double().info().title.as_deref(), Some("Twice"));
}

#[tokio::test]
async fn a_groups_prefix_and_scopes_hold_for_items_and_groups_added_later() {
    let tool = |name| Tool::new(name, || async {});
    let inner = Toolset::new().tool(tool("wipe").scopes(["wipe"])).prefix("disk_");
    let outer = Toolset::new().prefix("admin").scopes(["admin"]).tool(tool("reset")).toolset(inner);
    let client =
        Client::connect(Server::builder("one", "1").toolset(outer).build().unwrap()).await.unwrap();
    assert_eq!(names(&client).await, ["admin_reset", "admin_disk_wipe"]);
    let refusal = protocol_error(client.call_tool("admin_disk_wipe", ()).await);
    assert!(refusal.required_scopes().unwrap().eq(["admin", "wipe"]));
}

#[tokio::test(start_paused = true)]
async fn the_items_of_a_group_share_one_instance_of_its_layer() {
    let second = std::time::Duration::from_secs(1);
    let tool = |name: &'static str| {
        Tool::new(name, move || async move {
            tokio::time::sleep(second).await;
            name
        })
    };
    let group = Toolset::new().layer(ConcurrencyLimitLayer::new(1)).tool(tool("a")).tool(tool("b"));
    let client =
        Client::connect(Server::builder("one", "1").toolset(group).build().unwrap()).await.unwrap();
    let started = tokio::time::Instant::now();
    let (a, b) = tokio::join!(client.call_tool("a", ()), client.call_tool("b", ()));
    assert_eq!([a.unwrap().text(), b.unwrap().text()], ["a", "b"]);
    assert_eq!(started.elapsed(), 2 * second);
}
