//! The order of a server's layers, and the doors by which one lets a handler outlive its request.

use compere::server::{Middleware, Next, Reply, from_fn};
use compere::types::methods::Logged;
use compere::types::{CallToolResult, ElicitResult, ErrorObject, LogLevel};
use compere::{Ask, Call, Cancellation, Log, Tool};
use futures_util::StreamExt;
use serde_json::json;

use super::*;
use crate::support::refusal;

fn marking(trace: &Trace, name: &'static str) -> impl Middleware {
    let trace = trace.clone();
    from_fn(move |call: Call, next: Next| {
        let trace = trace.clone();
        async move {
            trace.note(name);
            let outcome = next.run(call).await;
            trace.note(format!("/{name}"));
            outcome
        }
    })
}

#[tokio::test]
async fn layers_run_from_the_server_through_each_extension_to_the_item() {
    let trace = Trace::default();
    let mark = |name| marking(&trace, name);
    let server = base()
        .tool(Tool::new("go", || async {}).layer(mark("item")))
        .extension(Extension::new("z.z/first").intercept_tools(mark("z1")).layer(mark("z2")))
        .extension(Extension::new("a.a/second").layer(mark("a")))
        .layer(mark("server"));
    let client = connect(host(), server).await;
    trace.take();

    client.list_tools().await.unwrap();
    assert_eq!(trace.take(), "server z2 a /a /z2 /server");
    client.call_tool("go", ()).await.unwrap();
    assert_eq!(trace.take(), "server z1 z2 a item /item /a /z2 /z1 /server");
}

#[tokio::test]
async fn an_interceptor_may_answer_in_the_tools_place() {
    let veto = from_fn(|_, _| async { Ok(Reply::Tool(CallToolResult::error("Vetoed."))) });
    let server = base().tool(Tool::new("go", || async { "Went." }));
    let client = connect(host(), server.extension(Extension::new(ID).intercept_tools(veto))).await;
    assert_eq!(client.call_tool("go", ()).await.unwrap().text(), "Vetoed.");
}

#[tokio::test]
async fn gates_run_once_between_the_resolver_and_the_body_and_may_stop_it() {
    let trace = Trace::default();
    let gate = |name: &'static str| {
        let trace = trace.clone();
        from_fn(move |mut call: Call, next: Next| {
            let (trace, is_shut) = (trace.clone(), call.params().meta.get(name).is_some());
            call.before_body(move || {
                trace.note(name);
                std::future::ready(if is_shut {
                    Err(ErrorObject::internal("Shut"))
                } else {
                    Ok(())
                })
            });
            next.run(call)
        })
    };
    let (body, asked) = twice(trace.clone());
    let tool = Tool::new("go", move || {
        body.note("body");
        async {}
    })
    .resolver(|ask: Ask| ask.confirm("go", "Go?"))
    .layer(gate("inner"));
    let client = host().on_elicitation(move |_| {
        asked.note("asked");
        async { Ok(ElicitResult::accept(json!({ "confirm": true }))) }
    });
    let client = connect(client, base().tool(tool).layer(gate("outer"))).await;

    client.call_tool("go", ()).await.unwrap();
    assert_eq!(trace.take(), "asked outer inner body");
    assert!(client.call_tool("go", json!({ "bad": 1 })).await.unwrap().failed());
    assert_eq!(refusal(client.call_tool("go", ()).meta("outer", true).await).message, "Shut");
    assert_eq!(trace.take(), "asked outer");
}

#[tokio::test]
async fn a_detached_call_talks_to_its_handle_and_is_cancelled_by_it() {
    let tool = Tool::new("go", |log: Log, cancellation: Cancellation| async move {
        log.info("Started.");
        cancellation.cancelled().await;
        "Stopped."
    });
    let detach = from_fn(|mut call: Call, next: Next| async move {
        let mut handle = call.detach();
        let running = tokio::spawn(next.run(call.clone()));
        assert_eq!(handle.next().await.unwrap().read::<Logged>().unwrap().data, "Started.");
        handle.cancel();
        assert!(handle.next().await.is_none());
        Ok(Reply::Other(call.encode(running.await.unwrap())?.members().unwrap()))
    });
    let (trace, logged) = twice(Trace::default());
    let client = host().on_log(LogLevel::Debug, move |_| logged.note("log"));
    let client = connect(client, base().tool(tool.layer(detach))).await;
    assert_eq!(client.call_tool("go", ()).await.unwrap().text(), "Stopped.");
    assert_eq!(trace.take(), "");
}
