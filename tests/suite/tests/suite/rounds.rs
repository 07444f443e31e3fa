//! Rounds taken by hand: storing a paused call, resending one, and running its body at most once.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::IntoResponse;
use compere::client::{Paused, Round};
use compere::server::backend::MemoryBackend;
use compere::server::seal::ManualClock;
use compere::server::{BoxFuture, Fleet, ServerBuilder, SpentFlows, StoreError};
use compere::types::{CallToolResult, GetPromptResult, InputResponses};
use compere::{Ask, Client, FlowId, HandlerError, Tool};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

const KEY: &str = "a key for tests, of 32 bytes....";

async fn connect(server: ServerBuilder) -> Client {
    agreeing().connect(server.build().unwrap()).await.unwrap()
}

fn paused(round: Round<CallToolResult>) -> Paused<CallToolResult> {
    match round {
        Round::Paused(paused) => paused,
        Round::Done(result) => panic!("nothing was asked: {result:?}"),
    }
}

async fn pause(client: &Client, tool: &str) -> Paused<CallToolResult> {
    paused(client.call_tool(tool, ()).round().await.unwrap())
}

fn paid() -> InputResponses {
    InputResponses::from_iter([("pay".into(), json!(yes()))])
}

fn fixed_shop() -> ServerBuilder {
    let clock = ManualClock::at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    let quote = |ask: Ask| async move {
        let price = ask.memo("price", async { Ok::<_, HandlerError>(0) }).await?;
        ask.confirm("terms", "Accept the terms?").await?;
        confirm(ask).await.map(|()| price)
    };
    let body = |compere::Resolved(price): compere::Resolved<i32>,
                _: compere::Args<std::collections::BTreeMap<String, u8>>,
                flow: FlowId| async move { format!("{price} {flow}") };
    shop(&Runs::default())
        .tool(Tool::new("order", body).resolver(quote))
        .fleet(Fleet::with_keys([KEY]))
        .dangerously_allow_repeated_actions()
        .clock(clock)
}

/// Never make that file again: it stands for the calls that hosts have stored. Its `state` holds a
/// memo of 40, a flow id and an answer to the first question.
#[tokio::test]
async fn a_call_that_was_stored_in_format_version_1_still_resumes() {
    let stored = include_str!("paused_v1.json");
    let paused: Paused<CallToolResult> = serde_json::from_str(stored).unwrap();
    assert_eq!(Vec::from_iter(paused.questions().keys()), ["pay"]);
    let client = connect(fixed_shop()).await;
    let Round::Done(result) = client.resume(&paused, paid()).round().await.unwrap() else {
        panic!("an answer that was sealed was asked for again");
    };
    assert_eq!(result.text(), "40 6109df5d25235abfcdda25976d930921");

    let as_a_prompt: Paused<GetPromptResult> = serde_json::from_str(stored).unwrap();
    assert_has(client.resume(&as_a_prompt, paid()).await.unwrap_err(), "it is a 'tools/call'");
    let later: Paused<CallToolResult> =
        serde_json::from_str(&stored.replace(r#""format": 1"#, r#""format": 2"#)).unwrap();
    assert_has(client.resume(&later, paid()).await.unwrap_err(), "a later release");
}

#[tokio::test]
async fn a_paused_call_is_stored_and_resumed_by_another_client_on_another_replica() {
    matrix(async |cell| {
        let fleet = Fleet::with_keys([KEY]).spent_flows(MemoryBackend::default());
        let replica = || shop(&Runs::default()).fleet(fleet.clone()).build().unwrap();
        // A legacy call cannot pause, so it is answered at once by the one server.
        let alone = || shop(&Runs::default()).build().unwrap();
        let server = if cell.version.is_modern() { replica() } else { alone() };
        let first = cell.connect(agreeing(), &server).await;
        let result = match first.call_tool("buy", json!({ "order": [1.5] })).round().await.unwrap()
        {
            Round::Done(result) => (!cell.version.is_modern()).then_some(result).unwrap(),
            Round::Paused(paused) => {
                let loaded: Paused<CallToolResult> =
                    serde_json::from_str(&json!(paused).to_string()).unwrap();
                cell.connect(client(), &replica()).await.resume(&loaded, paid()).await.unwrap()
            }
        };
        assert_eq!(result.text(), "Purchase 1.");
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_is_missing_invalid_or_unasked_does_not_count() {
    let runs = Runs::default();
    let client = connect(shop(&runs)).await;
    let first = pause(&client, "buy").await;
    for answers in [
        json!({}),
        json!({ "other": yes() }),
        json!({ "pay": 7 }),
        json!({ "pay": { "action": "accept" } }),
    ] {
        let again = client.resume(&first, serde_json::from_value(answers).unwrap()).round().await;
        assert_eq!(Vec::from_iter(paused(again.unwrap()).questions().keys()), ["pay"]);
    }
    let unasked = modern(1, "tools/call", json!({ "name": "buy", "inputResponses": paid() }));
    assert_eq!(
        Wire::start(shop(&runs)).ask(unasked).await["result"]["resultType"],
        "input_required"
    );
    assert_eq!(runs.count(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_hundred_copies_of_a_last_round_run_the_body_once() {
    let runs = Runs::default();
    let client = connect(shop(&runs)).await;
    let last = pause(&client, "buy").await;
    let start = Arc::new(tokio::sync::Barrier::new(100));
    let copies = (0..100).map(|_| {
        let (start, call) = (start.clone(), client.resume(&last, paid()));
        tokio::spawn(async move {
            start.wait().await;
            call.await.map_or_else(|error| error.to_string(), |result| result.text())
        })
    });
    let outcomes = Vec::from_iter(join_all(copies).await.into_iter().map(Result::unwrap));
    assert_eq!(outcomes, ["Purchase 1."; 100]);
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn no_earlier_round_or_fork_of_a_spent_flow_runs_it_again() {
    let runs = Runs::default();
    let client = connect(shop(&runs)).await;
    let first = pause(&client, "buy").await;
    let fork = async || paused(client.resume(&first, InputResponses::new()).round().await.unwrap());
    let (left, right) = (fork().await, fork().await);
    client.resume(&left, paid()).await.unwrap();
    for token in [&first, &left, &right] {
        assert_eq!(client.resume(token, paid()).await.unwrap().text(), "Purchase 1.");
    }
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn an_idempotent_tool_may_be_resent_and_keeps_its_flow_id() {
    let tool = Tool::new("put", |flow: FlowId| async move { flow.to_string() })
        .resolver(confirm)
        .idempotent();
    let client = connect(shop(&Runs::default()).tool(tool)).await;
    let last = pause(&client, "put").await;
    let id = client.resume(&last, paid()).await.unwrap().text();
    assert_eq!(client.resume(&last, paid()).await.unwrap().text(), id);
    assert_ne!(client.call_tool("put", ()).await.unwrap().text(), id);
}

#[tokio::test]
async fn a_full_store_refuses_until_its_records_have_outlived_every_token() {
    let (runs, clock) = (Runs::default(), ManualClock::at(SystemTime::now()));
    let client = connect(shop(&runs).memory_budget(64 << 10).clock(clock.clone())).await;
    // The records may take half of the budget, at 256 bytes each.
    for _ in 0..128 {
        client.call_tool("buy", ()).await.unwrap();
    }
    clock.advance(Duration::from_secs(1200));
    assert_has(protocol_error(client.call_tool("buy", ()).await), "memory_budget");
    clock.advance(Duration::from_secs(1));
    assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "Purchase 129.");
}

#[tokio::test]
async fn a_store_that_is_down_refuses_and_keeps_its_cause_from_the_client() {
    struct Down;

    impl SpentFlows for Down {
        fn spend<'a>(&'a self, _: &'a str, _: Duration) -> BoxFuture<'a, Result<bool, StoreError>> {
            Box::pin(async { Err(StoreError::Unavailable("secret address".into())) })
        }

        fn is_spent<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
            Box::pin(async { Ok(false) })
        }
    }

    let (logs, runs) = (Logs::start(), Runs::default());
    let client = connect(shop(&runs).fleet(Fleet::with_keys([KEY]).spent_flows(Down))).await;
    let error = protocol_error(client.call_tool("buy", ()).await);
    assert!(
        error.message.ends_with("unavailable: try again later.") && runs.count() == 0,
        "{error}"
    );
    assert_has(logs.take(), "secret address");
}

/// Serves `server` behind a proxy that loses the answers to the first two confirmed rounds.
async fn losing_answers(server: ServerBuilder) -> String {
    let calls = Runs::default();
    let lose = move |request: Request, next: Next| {
        let is_call = request.headers().get("mcp-method").is_some_and(|it| it == "tools/call");
        let is_lost = is_call && matches!(calls.add(), 2 | 3);
        async move {
            let response = next.run(request).await;
            if is_lost { http::StatusCode::BAD_GATEWAY.into_response() } else { response }
        }
    };
    let app =
        axum::Router::new().nest_service("/mcp", compere::http::service(server.build().unwrap()));
    serve_app(app.layer(axum::middleware::from_fn(lose))).await + "/mcp"
}

#[tokio::test]
async fn the_client_resends_a_confirmed_round_only_if_the_server_says_that_this_is_safe() {
    let runs = Runs::default();
    let client = agreeing().connect(losing_answers(shop(&runs)).await).await.unwrap();
    assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "Purchase 1.");
    assert_eq!(runs.count(), 1);

    let careless = shop(&runs).fleet(Fleet::with_keys([KEY])).dangerously_allow_repeated_actions();
    let client = agreeing().connect(losing_answers(careless).await).await.unwrap();
    assert_has(client.call_tool("buy", ()).await.unwrap_err(), "502");
}
