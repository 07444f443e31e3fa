//! A client's layers, and the results that its extensions claim.

use std::time::Duration;

use compere::client::{Error, Middleware, Next, Outgoing, Started, from_fn};
use compere::server::Reply;
use compere::types::{ElicitResult, RawJson};
use compere::{Ask, Call, Progress, Tool};
use serde_json::json;
use tower::timeout::TimeoutLayer;

use super::*;
use crate::support::documented;

fn marking(trace: &Trace, name: &'static str) -> impl Middleware {
    let trace = trace.clone();
    from_fn(move |request: Outgoing, next: Next| {
        trace.note(format!("{name}:{}", request.name().unwrap_or(request.method().into())));
        next.run(request)
    })
}

/// A server whose every tool call gives a result of the type `receipt`.
fn issuing() -> ServerBuilder {
    let receipt = RawJson::from(json!({ "resultType": "receipt", "word": "Redeemed." }));
    let issue = compere::server::from_fn(move |_, _| {
        std::future::ready(Ok(Reply::Other(receipt.members().unwrap())))
    });
    base().extension(echo().intercept_tools(issue))
}

#[tokio::test]
async fn layers_run_from_the_client_through_each_extension() {
    let trace = Trace::default();
    let client = host()
        .extension(ClientExtension::new(ID).layer(marking(&trace, "first")))
        .extension(ClientExtension::new("a.a/a").layer(marking(&trace, "second")))
        .layer(marking(&trace, "own"));
    connect(client, base().extension(echo())).await.request::<Echo>(word("x")).await.unwrap();
    assert_eq!(trace.take(), "own:x first:x second:x");
}

#[tokio::test]
async fn a_layer_sees_each_request_of_a_call_and_may_change_it_and_its_notifications() {
    let tool = Tool::new("go", |call: Call, progress: Progress| async move {
        progress.report(1, 2);
        call.params().meta.get_str("com.example/tenant").unwrap().into_owned()
    });
    let server = base().tool(tool.resolver(|ask: Ask| ask.confirm("go", "Go?")));
    let (trace, progress) = twice(Trace::default());
    let client = host()
        .on_elicitation(|_| async { Ok(ElicitResult::accept(json!({ "confirm": true }))) })
        .layer(marking(&trace, "own"))
        .layer(from_fn(|mut request: Outgoing, next: Next| {
            request.params.meta.insert("com.example/tenant", "blue");
            request.tap(|_| None);
            next.run(request)
        }));
    let call = connect(client, server).await.call_tool("go", ());
    assert_eq!(call.on_progress(move |_| progress.note("progress")).await.unwrap().text(), "blue");
    assert_eq!(trace.take(), "own:tools/list own:go own:go");
}

#[tokio::test(start_paused = true)]
async fn a_tower_layer_fits_and_passes_the_clients_own_errors_through() {
    let server = base().tool(Tool::new("hang", std::future::pending::<()>));
    let client = connect(host().layer(TimeoutLayer::new(Duration::from_secs(1))), server).await;
    let Err(Error::Other(late)) = client.call_tool("hang", ()).await else { panic!("no time-out") };
    assert!(late.is::<tower::timeout::error::Elapsed>());
    assert!(matches!(client.request::<Echo>(word("x")).await, Err(Error::Protocol(_))));
}

#[tokio::test]
async fn a_claimed_result_is_finished_or_handed_back() {
    let redeem = ClientExtension::new(ID).result_type("receipt", |claimed| async move {
        assert_eq!(claimed.method, "tools/call");
        let code = claimed.result.members().unwrap().get_str("word").map(|it| word(&it)).unwrap();
        let text = claimed.client.request::<Echo>(code).await?.said;
        Ok(json!({ "content": [{ "type": "text", "text": text }] }).into())
    });
    let client = connect(host().extension(redeem), issuing()).await;
    assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "Redeemed.");
    let started = client.call_tool("buy", ()).unfinished().await.unwrap();
    assert!(matches!(started, Started::Unfinished(it) if it.as_str().contains("receipt")));
}

#[tokio::test]
async fn a_result_that_nobody_claims_or_that_comes_back_unfinished_is_an_error() {
    let circle = ClientExtension::new(ID).result_type("receipt", |it| async { Ok(it.result) });
    for client in [host(), host().extension(circle)] {
        let error = connect(client, issuing()).await.call_tool("buy", ()).await.unwrap_err();
        documented(PAGE, "The server's answer cannot be used: its resultType is …", error);
    }
}

#[tokio::test]
async fn connect_refuses_a_clash_in_the_same_words_in_either_order() {
    let claim = |id: &str| {
        let keep = |claimed: compere::client::Claimed| async { Ok(claimed.result) };
        let extension = ClientExtension::new(id).requires("c.c/c").on_notification::<Heard>(drop);
        extension.result_type("receipt", keep).result_type("complete", keep)
    };
    let refuse = async |ids: [&str; 2]| {
        let client = ids.into_iter().map(claim).fold(host(), ClientBuilder::extension);
        client.connect(base().build().unwrap()).await.unwrap_err().to_string()
    };
    let faults = refuse(["a.a/a", "b.b/b"]).await;
    assert_eq!(faults, refuse(["b.b/b", "a.a/a"]).await);
    for fault in [
        "The result type 'receipt' has more than one owner: 'a.a/a' and 'b.b/b'",
        "The method 'com.example/echo.heard' has more than one owner",
        "'b.b/b' claims the core result type 'complete'",
        "'a.a/a' needs the extension 'c.c/c'",
    ] {
        assert!(faults.contains(fault), "{faults}");
    }
}
