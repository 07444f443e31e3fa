use std::time::Duration;

use compere::client::{Error, Round, reqwest};
use compere::tasks::{AsTask, Tasks, TasksClient};
use compere::types::jsonrpc::Params;
use compere::types::{ElicitResult, InputResponses};
use compere::{Ask, Client, Principal, Server, Tool};
use compere_layers::RateLimit;
use compere_testing::{Caller, ProtocolVersion, Script, TestApp, connect, every_revision};
use serde_json::json;
use tokio::time::advance;

use crate::files;

const SECOND: Duration = Duration::from_secs(1);

fn limited(calls: u32) -> Server {
    let twice = |ask: Ask| async move {
        ask.confirm("first", "Sure?").await?;
        ask.confirm("second", "Quite sure?").await
    };
    let once = |ask: Ask| async move { ask.confirm("sure", "Sure?").await };
    let work = || tokio::time::sleep(5 * SECOND);
    let server = files()
        .tool(Tool::new("job", work).resolver(twice).task())
        .tool(Tool::new("peek", || async {}).resolver(once).read_only());
    server.extension(Tasks::new()).layer(RateLimit::per_minute(calls)).build().unwrap()
}

/// How long the client is told to wait, or `None` if its call is served.
async fn wait_of(client: &Client) -> Option<Duration> {
    match client.call_tool("files_read", ()).await {
        Ok(_) => None,
        Err(Error::Protocol(error)) => Some(error.retry_after().unwrap()),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_than_the_limit_and_each_caller_has_its_own() {
    let server = limited(2);
    let client = |name| {
        connect(Caller::of(&server).principal(Principal::new(name)), ProtocolVersion::LATEST)
    };
    let (ada, bob) = (client("ada").await, client("bob").await);
    assert_eq!(wait_of(&ada).await, None);
    advance(40 * SECOND).await;
    assert_eq!([wait_of(&ada).await, wait_of(&ada).await], [None, Some(20 * SECOND)]);
    assert_eq!(wait_of(&bob).await, None);
    advance(20 * SECOND).await;
    assert_eq!([wait_of(&ada).await, wait_of(&ada).await], [None, Some(40 * SECOND)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_counts_once_whatever_its_rounds_and_polls() {
    every_revision(async |version| {
        let script = Script::new().accept().accept().client(|it| it.extension(TasksClient::new()));
        let client = script.connect(limited(1), version).await;
        assert!(!client.call_tool("job", ()).await.unwrap().failed());
        client.assert_script_done();
        assert!(wait_of(&client).await.is_some());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_only_claims_to_be_a_round_counts() {
    let client = connect(limited(3), ProtocolVersion::LATEST).await;
    let mut refusals = Vec::new();
    for number in 0..6 {
        let params = json!({ "name": "files_read", "requestState": number.to_string() });
        let sent = client.request_raw("tools/call", Params::encode(&params).unwrap()).await;
        refusals.push(matches!(sent, Err(Error::Protocol(error)) if error.retry_after().is_some()));
    }
    assert_eq!(refusals, [false, false, false, false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_round_that_is_sent_in_a_loop_counts_in_the_end() {
    let client = Script::new().accept().connect(limited(1), ProtocolVersion::LATEST).await;
    let Round::Paused(paused) = client.call_tool("peek", ()).round().await.unwrap() else {
        panic!("it asks first");
    };
    let yes = json!(ElicitResult::accept(json!({ "confirm": true })));
    let answers = InputResponses::from_iter([("sure".into(), yes)]);
    let mut served = 0;
    for _ in 0..20 {
        served += u32::from(client.resume(&paused, answers.clone()).await.is_ok());
    }
    assert_eq!(served, 8);
}

#[tokio::test]
async fn over_http_a_refusal_is_a_429_with_retry_after() {
    let app = TestApp::serve(
        compere::http::HttpService::builder(limited(1)).sessionless().build().unwrap(),
    )
    .await;
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "files_read" } });
    for (status, has_header) in [(200, false), (429, true)] {
        let request = reqwest::Client::new().post(app.url("/mcp")).body(call.to_string());
        let response = request.header("content-type", "application/json").send().await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers().contains_key("retry-after"), has_header);
    }
    for version in [ProtocolVersion::LATEST, ProtocolVersion::V2025_11_25] {
        assert!(wait_of(&*connect(app.mcp("/mcp"), version).await).await.is_some());
    }
}

#[tokio::test]
async fn one_listen_counts_once_and_callers_with_no_tenant_do_not_share_a_count() {
    let rows = compere::Resource::new("row://{id}", "row", || async { "A row." });
    let limit = RateLimit::per_minute(2).per_tenant();
    let server = files().resource(rows).tenant_of(|_| None).layer(limit).build().unwrap();
    for name in ["ada", "bob"] {
        let client =
            connect(Caller::of(&server).principal(Principal::new(name)), ProtocolVersion::LATEST)
                .await;
        let mut filter = compere::types::SubscriptionFilter::new();
        for id in 0..8 {
            filter = filter.resource(format!("row://{id}"));
        }
        assert_eq!(client.listen(filter).await.unwrap().accepted().uris().len(), 8);
        assert_eq!(wait_of(&client).await, None);
        assert!(wait_of(&client).await.is_some());
    }
}
