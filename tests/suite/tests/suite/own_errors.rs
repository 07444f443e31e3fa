//! An author's own error types, `anyhow`, what layers see of a failure, and a tool's time-out.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use compere::server::{Next, ServerBuilder, from_fn};
use compere::{
    Call, Cancellation, Client, ExplainError, Server, State, Tool, ToolError, resource, tool,
};

use crate::support::*;

#[derive(Debug, thiserror::Error)]
enum ShopError {
    #[error("There is no order 7.")]
    NoOrder,
    #[error("the password is hunter2")]
    Secret,
}

impl ExplainError for ShopError {
    fn explain(&self) -> Option<ToolError> {
        matches!(self, Self::NoOrder).then(|| ToolError::not_found(self.to_string()))
    }
}

fn shop_with<E: Into<ToolError> + Send + 'static>(fail: fn() -> E) -> ServerBuilder {
    Server::builder("shop", "1").tool(Tool::new("t", move || async move { Err::<(), E>(fail()) }))
}

async fn told(server: ServerBuilder) -> String {
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    client.call_tool("t", ()).await.unwrap().text()
}

#[tokio::test]
async fn a_returned_error_type_explains_itself_with_no_registration() {
    #[tool]
    async fn order(is_known: bool) -> Result<(), ShopError> {
        Err(if is_known { ShopError::Secret } else { ShopError::NoOrder })
    }

    #[resource("order://7")]
    fn receipt() -> Result<String, ToolError> {
        Err(ShopError::NoOrder)?
    }

    matrix(async |cell| {
        let client = cell.start(Server::builder("shop", "1").tool(order).resource(receipt)).await;
        let call = async |is_known| {
            client.call_tool("order", serde_json::json!({ "is_known": is_known })).await
        };
        assert_eq!(
            call(false).await.unwrap().text(),
            "Error executing tool order: There is no order 7."
        );
        assert_eq!(call(true).await.unwrap().text(), "Error executing tool order");
        assert!(protocol_error(client.read_resource("order://7").await).is_resource_not_found());
    })
    .await;
}

#[tokio::test]
async fn a_known_error_type_is_found_inside_anyhow_and_an_unknown_one_stays_hidden() {
    let bare = || anyhow::Error::from(ShopError::NoOrder);
    let wrapped = || Err::<(), _>(ShopError::NoOrder).context("in /srv/orders").unwrap_err();
    for fail in [bare, wrapped] {
        assert_eq!(told(shop_with(fail)).await, "Error executing tool t");
        let known = shop_with(fail).error_type::<ShopError>();
        assert_eq!(told(known).await, "Error executing tool t: There is no order 7.");
    }
}

#[tokio::test]
async fn a_tool_error_survives_anyhow_and_its_context_stays_hidden() {
    fn by_question_mark() -> anyhow::Result<()> {
        Err(ToolError::new("Sold out."))?
    }

    let trips: [fn() -> anyhow::Error; 3] = [
        || by_question_mark().unwrap_err(),
        || by_question_mark().context("in /srv/orders").unwrap_err(),
        || anyhow::anyhow!(ToolError::new("Sold out.")),
    ];
    for trip in trips {
        assert_eq!(told(shop_with(trip)).await, "Error executing tool t: Sold out.");
    }
}

#[tokio::test]
async fn a_layer_sees_the_cause_that_the_client_does_not() {
    let seen = Arc::new(Mutex::new(None));
    let record = seen.clone();
    let watch = from_fn(move |call: Call, next: Next| {
        let record = record.clone();
        async move {
            let reply = next.run(call.clone()).await;
            *record.lock().unwrap() = call.failure();
            reply
        }
    });
    assert_eq!(told(shop_with(|| ShopError::Secret).layer(watch)).await, "Error executing tool t");
    let failure = seen.lock().unwrap().take().unwrap();
    assert!(matches!(failure.downcast_ref(), Some(ShopError::Secret)));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_a_failure_that_the_model_reads_and_it_sets_off_the_cancellation() {
    #[tool(timeout = Duration::from_secs(5))]
    async fn stall(cancellation: Cancellation, State(stopped): State<Signal>) {
        tokio::spawn(async move {
            cancellation.cancelled().await;
            stopped.give();
        });
        std::future::pending().await
    }

    let stopped = Signal::default();
    let server = Server::builder("shop", "1").state(stopped.clone()).tool(stall);
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    let result = client.call_tool("stall", ()).await.unwrap();
    assert!(result.failed());
    assert_eq!(
        result.text(),
        "Error executing tool stall: It timed out after 5s. It may have run in part."
    );
    settles(stopped.take()).await;
}
