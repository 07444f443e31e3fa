//! A gateway with one mount that misbehaves.

use compere::server::{Next, Reply, from_fn};
use compere::types::{ErrorObject, InputRequired, RawObject};
use compere::{Call, Client, Resource, Server};
use compere_host::Remote;
use serde_json::json;

type Script = fn(&Call) -> Option<Result<Reply, ErrorObject>>;

/// The odd mount answers `method` by `script`, and never if that gives `None`.
async fn gateway(method: &'static str, script: Script) -> Client {
    let odd = from_fn(move |call: Call, next: Next| async move {
        if call.method() != method {
            return next.run(call).await;
        }
        match script(&call) {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    });
    let odd = Server::builder("odd", "1").dynamic().layer(odd).build().unwrap();
    let page = Resource::new("good://page", "page", || async { "Found." });
    let good = Server::builder("good", "1").resource(page).build().unwrap();
    let mut gateway = Server::builder("gateway", "1");
    for (name, server) in [("good", good), ("odd", odd)] {
        gateway = Remote::connect(server).await.unwrap().mount(name, gateway);
    }
    Client::connect(gateway.build().unwrap()).await.unwrap()
}

#[tokio::test]
async fn a_mount_that_lacks_a_resource_or_fails_does_not_hide_it_in_another() {
    let scripts: [Script; 2] = [
        |_| Some(Err(ErrorObject::invalid_params("No such thing"))),
        |_| Some(Ok(Reply::Other(RawObject::default()))),
    ];
    for script in scripts {
        let client = gateway("resources/read", script).await;
        assert_eq!(client.read_resource("good://page").await.unwrap().text(), "Found.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mount_that_hangs_is_left_out_of_a_list() {
    let client = gateway("resources/list", |_| None).await;
    assert_eq!(client.list_resources().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_tool_with_a_bad_header_mark_is_left_out() {
    let client = gateway("tools/list", |_| {
        let tool = |kind| {
            let marked = json!({ "a": { "type": kind, "x-mcp-header": "A" } });
            json!({ "name": kind, "inputSchema": { "type": "object", "properties": marked } })
        };
        let mut list = RawObject::default();
        list.insert("tools", json!([tool("number"), tool("string")]));
        Some(Ok(Reply::Other(list)))
    });
    let tools = client.await.list_tools().await.unwrap();
    assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool.name)), ["odd_string"]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_state_goes_back_as_it_came() {
    let client = gateway("tools/call", |call| {
        Some(match call.params().fields.get("requestState") {
            Some(state) => Err(ErrorObject::internal(format!("Got {state}"))),
            None => Ok(Reply::InputRequired(InputRequired::new().request_state(""))),
        })
    });
    let error = client.await.call_tool("odd_any", ()).await.unwrap_err();
    assert_eq!(error.to_string(), r#"Got "" (-32603)"#);
}
