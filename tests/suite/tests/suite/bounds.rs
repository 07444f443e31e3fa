//! What a peer, or a burst, could otherwise make a server hold or do without end.

use std::sync::{Arc, Barrier};

use compere::server::blocking;
use compere::types::jsonrpc::{Message, Packet};
use compere::types::{Change, SubscriptionFilter};
use compere::{Server, Tool};
use serde_json::json;

use crate::support::*;

fn dynamic() -> compere::server::ServerBuilder {
    Server::builder("bounds", "1").dynamic()
}

#[test]
fn a_progress_token_of_over_a_kibibyte_is_ignored() {
    for (length, is_kept) in [(1000, true), (1100, false)] {
        let text = request(1, "ping", json!({ "_meta": { "progressToken": "x".repeat(length) } }));
        let packet = Packet::parse(text.to_string().into(), &Default::default());
        let Packet::One(Ok(Message::Request(request))) = packet else { panic!("{packet:?}") };
        assert_eq!(request.progress_token().is_some(), is_kept);
    }
}

#[tokio::test]
async fn a_session_cannot_keep_megabytes_of_uris() {
    let session = Web::start(dynamic()).session(LEGACY).await;
    let subscribe = |index| {
        request(index, "resources/subscribe", json!({ "uri": format!("a://{index:08000}") }))
    };
    for index in 0..16 {
        assert!(session.post(subscribe(index)).await.message().await["result"].is_object());
    }
    let refused = session.post(subscribe(16)).await.message().await;
    assert_has(&refused["error"]["message"], "`max_subscriptions`");
}

#[tokio::test]
async fn repeats_of_a_uri_count_against_the_limit() {
    let filter = json!({ "notifications": { "resourceSubscriptions": vec!["a://b"; 1025] } });
    let answer = Wire::start(dynamic()).ask(modern(1, "subscriptions/listen", filter)).await;
    assert_has(&answer["error"]["message"], "`max_subscriptions`");
}

#[tokio::test]
async fn a_burst_of_one_change_does_not_close_the_stream_for_the_next() {
    let server = dynamic().build().unwrap();
    let client = client().connect(server.clone()).await.unwrap();
    let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
    (0..2000).for_each(|_| server.publish(Change::Tools));
    server.publish(Change::Prompts);
    for expected in [Change::Tools, Change::Prompts] {
        assert_eq!(settles(changes.next()).await.unwrap().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_drained_service_opens_no_more_streams() {
    let service = compere::http::service(dynamic().build().unwrap());
    let url = serve_app(axum::Router::new().nest_service("/mcp", service.clone())).await + "/mcp";
    let client = client().connect(url).await.unwrap();
    settles(service.drain()).await;
    let refused = client.listen(SubscriptionFilter::lists()).await;
    assert_has(refused.map(drop).unwrap_err(), "The server is stopping");
}

#[tokio::test]
async fn a_rebinding_page_gets_403_though_its_host_is_bad_too() {
    let web = Web::start(dynamic()).header("host", "evil.example");
    let answer = web.header("origin", "http://evil.example").post(initialize(LEGACY)).await;
    assert_eq!(answer.status, 403);
}

#[test]
fn a_blocking_tool_that_is_cancelled_before_it_has_a_thread_never_runs() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.max_blocking_threads(1).enable_all().build().unwrap();
    let (runs, meeting) = (Runs::default(), Arc::new(Barrier::new(2)));
    let (counter, inside) = (runs.clone(), meeting.clone());
    let act = Tool::new("act", blocking(move || counter.add().to_string()));
    runtime.block_on(async {
        tokio::task::spawn_blocking(move || inside.wait());
        let wire = Wire::start(dynamic().tool(act));
        let call = |id| modern(id, "tools/call", json!({ "name": "act" }));
        wire.send(call(1)).await;
        wire.ask(modern(2, "tools/list", json!({}))).await;
        wire.send(notification("cancelled", json!({ "requestId": 1 }))).await;
        wire.ask(modern(3, "tools/list", json!({}))).await;
        meeting.wait();
        assert_eq!(wire.ask(call(4)).await["id"], 4);
    });
    assert_eq!(runs.count(), 1);
}

/// A text that remembers whether it was decoded on a thread other than its test's own.
#[derive(compere::JsonSchema)]
#[schemars(crate = "compere::schemars", with = "String")]
struct Decoded {
    thread: std::thread::ThreadId,
}

impl<'de> serde::Deserialize<'de> for Decoded {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?;
        Ok(Self { thread: std::thread::current().id() })
    }
}

#[tokio::test]
async fn only_large_arguments_are_decoded_off_the_async_workers() {
    #[compere::tool]
    async fn was_moved(text: Decoded) -> bool {
        text.thread != std::thread::current().id()
    }

    let server = compere::Server::builder("threads", "1").tool(was_moved).build().unwrap();
    let client = compere::Client::connect(server).await.unwrap();
    for (length, expected) in [(10, "false"), (100_000, "true")] {
        let result = client.call_tool("was_moved", json!({ "text": "a".repeat(length) })).await;
        assert_eq!(result.unwrap().text(), expected);
    }
}
