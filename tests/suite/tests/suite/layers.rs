//! Tower layers around a server or one tool, and the span of a call.

use std::time::Duration;

use compere::server::{Middleware, Next, Reply, from_fn};
use compere::types::{Content, ErrorObject, Principal};
use compere::{Call, Server, Tool};
use serde_json::json;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;

use crate::support::*;

/// Adds `mark` to a tool's result on the way out.
fn marking(mark: &'static str) -> impl Middleware {
    from_fn(move |call: Call, next: Next| async move {
        let mut reply = next.run(call).await?;
        if let Reply::Tool(result) = &mut reply {
            result.content.push(Content::text(mark));
        }
        Ok(reply)
    })
}

#[tokio::test]
async fn the_first_layer_is_outermost_and_a_tools_own_wraps_only_that_tool() {
    matrix(async |cell| {
        let marked = Tool::new("marked", || async { "body" }).layer(marking("own"));
        let server =
            demo(&Gate::default()).layer(marking("outer")).tool(marked).layer(marking("inner"));
        let client = cell.start(server).await;
        assert_eq!(client.call_tool("marked", ()).await.unwrap().text(), "body\nown\ninner\nouter");
        assert_eq!(
            client.call_tool("echo", json!({ "text": "x" })).await.unwrap().text(),
            "x\ninner\nouter"
        );
    })
    .await;
}

#[tokio::test]
async fn a_layer_can_hide_refuse_authenticate_or_panic() {
    let gatekeeper = from_fn(|mut call: Call, next: Next| async move {
        match call.name().as_deref() {
            Some("wait") => return Err(ErrorObject::invalid_request("Hidden.")),
            Some("echo") => panic!("secret"),
            _ => call.extensions_mut().insert(Principal::new("user-1")),
        };
        let mut reply = next.run(call).await?;
        if let Reply::Tools(page) = &mut reply {
            page.retain(|tool| tool.name == "who");
        }
        Ok(reply)
    });
    matrix(async |cell| {
        let who = Tool::new("who", |caller: Principal| async move { caller.id().to_owned() });
        let client = cell.start(demo(&Gate::default()).tool(who).layer(gatekeeper.clone())).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 1);
        assert_eq!(protocol_error(client.call_tool("wait", ()).await).message, "Hidden.");
        assert_eq!(
            protocol_error(client.call_tool("echo", ()).await),
            ErrorObject::internal("Internal error")
        );
        assert_eq!(client.call_tool("who", ()).await.unwrap().text(), "user-1");
    })
    .await;
}

#[tokio::test]
async fn a_layer_sees_and_can_drop_the_notifications_of_a_call() {
    matrix(async |cell| {
        let (gate, tapped, heard) = (Gate::default(), Runs::default(), Runs::default());
        let (taps, hears) = (tapped.clone(), heard.clone());
        let first_only = from_fn(move |mut call: Call, next: Next| {
            let taps = taps.clone();
            call.tap(move |notification| (taps.add() == 1).then_some(notification));
            next.run(call)
        });
        gate.open.give();
        let client = cell.start(demo(&gate).layer(first_only)).await;
        client.call_tool("wait", ()).on_progress(move |_| _ = hears.add()).await.unwrap();
        assert_eq!((tapped.count(), heard.count()), (2, 1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_stock_tower_layer_goes_only_to_the_log() {
    let (logs, gate) = (Logs::start(), Gate::default());
    let server = demo(&gate).layer(TimeoutLayer::new(Duration::from_secs(1))).build().unwrap();
    let client = client().connect(server).await.unwrap();
    assert_eq!(protocol_error(client.call_tool("wait", ()).await).message, "Internal error");
    assert_has(logs.take(), "request timed out");
}

#[tokio::test]
async fn a_full_server_still_reads_the_cancellation_that_frees_it() {
    let gate = Gate::default();
    let wire = Wire::start(demo(&gate).layer(ConcurrencyLimitLayer::new(1)));
    wire.send(modern(1, "tools/call", json!({ "name": "wait" }))).await;
    gate.reached.take().await;
    wire.send(modern(2, "tools/list", json!({}))).await;
    assert_eq!(wire.ask(notification("cancelled", json!({ "requestId": 1 }))).await["id"], 2);
}

#[tokio::test]
async fn what_a_handler_logs_is_inside_one_span_that_names_the_call() {
    matrix(async |cell| {
        let logs = Logs::start();
        let tool = Tool::new("noisy", || async { tracing::info!("from the body") });
        cell.start(Server::builder("s", "1").tool(tool))
            .await
            .call_tool("noisy", ())
            .await
            .unwrap();
        let logged = logs.take();
        let line = logged.lines().find(|line| line.ends_with("from the body")).unwrap();
        assert_eq!(line.matches("mcp.call").count(), 1, "{line}");
        assert_has(line, r#"method="tools/call" name="noisy""#);
        assert_has(line, cell.version.as_str());
    })
    .await;
}
