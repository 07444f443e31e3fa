//! What holds for every transport, because it is done once behind the endpoint.

use std::time::Duration;

use compere::server::{Endpoint, RequestContext};
use compere::transport::pair;
use compere::types::methods::RootsChanged;
use compere::types::{
    Change, ErrorCode, ErrorObject, Principal, ProtocolVersion, SubscriptionFilter,
};
use compere::{Call, HandlerError, Server, Tool};
use serde_json::json;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;

use crate::support::{
    Gate, LEGACY, MODERN, Runs, Web, Wire, assert_has, client, demo, initialize, matrix,
    notification, protocol_error, request, settles, shop,
};

#[tokio::test]
async fn a_connections_context_reaches_handlers_in_every_revision() {
    let who = |caller: Principal, call: Call| async move {
        format!("{} {:?}", caller.id(), call.extensions().get::<u8>())
    };
    let endpoint =
        Endpoint::new(Server::builder("t", "1").tool(Tool::new("who", who)).build().unwrap());
    for &version in ProtocolVersion::ALL {
        let (near, far) = pair();
        let context =
            RequestContext::new().with_principal(Principal::new("ada")).with_extension(7_u8);
        tokio::spawn(endpoint.connect(context).serve(far));
        let client = client().protocol_versions(version).connect(near).await.unwrap();
        assert_eq!(client.call_tool("who", ()).await.unwrap().text(), "ada Some(7)");
    }
}

#[tokio::test]
async fn an_open_stream_of_changes_does_not_hold_a_layers_only_permit() {
    matrix(async |cell| {
        let server = demo(&Gate::default()).layer(ConcurrencyLimitLayer::new(1)).build().unwrap();
        let client = cell.connect(client(), &server).await;
        let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
        assert_eq!(client.call_tool("echo", json!({ "text": "hi" })).await.unwrap().text(), "hi");
        server.publish(Change::Tools);
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_time_out_layer_does_not_end_a_listen_stream() {
    let second = Duration::from_secs(1);
    let server = demo(&Gate::default()).layer(TimeoutLayer::new(second)).build().unwrap();
    let client = client().connect(server.clone()).await.unwrap();
    let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
    assert!(tokio::time::timeout(60 * second, changes.next()).await.is_err());
    server.publish(Change::Tools);
    assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
}

#[tokio::test]
async fn initialize_in_a_batch_is_refused_on_a_pipe_as_over_http() {
    let version = ProtocolVersion::V2025_03_26;
    let batch = json!([initialize(LEGACY), request(1, "ping", json!({}))]);
    let wire = Wire::start(demo(&Gate::default()));
    wire.ask(initialize(version)).await;
    let web = Web::start(demo(&Gate::default())).session(version).await;
    for answers in [wire.ask(&batch).await, web.post(&batch).await.message().await] {
        assert_has(&answers[0]["error"]["message"], "send `initialize` alone");
        assert_eq!(answers[1]["result"], json!({}));
    }
}

#[tokio::test]
async fn a_notification_is_handled_in_the_revision_that_it_names() {
    let (seen, mut versions) = tokio::sync::mpsc::unbounded_channel();
    let layer = compere::server::from_fn(move |call: Call, next: compere::server::Next| {
        if call.is_notification() {
            seen.send(call.version()).unwrap();
        }
        next.run(call)
    });
    let server = Server::builder("t", "1").layer(layer);
    let wire = Wire::start(server.on_notification::<RootsChanged, _>(|_, _| async {}));
    let named = |version: &str| {
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": version });
        notification("roots/list_changed", json!({ "_meta": meta }))
    };
    wire.send(named("2099-01-01")).await;
    wire.send(named("2025-06-18")).await;
    assert_eq!(settles(versions.recv()).await, Some(ProtocolVersion::V2025_06_18));
    wire.ask(initialize(LEGACY)).await;
    wire.send(named(MODERN.as_str())).await;
    assert_eq!(settles(versions.recv()).await, Some(MODERN));
}

#[tokio::test]
async fn a_tools_own_error_keeps_its_code_whatever_its_data() {
    matrix(async |cell| {
        let fetch = || async {
            let error =
                ErrorObject::invalid_params("Not a web address").data(json!({ "uri": "x" }));
            Err::<(), HandlerError>(error.into())
        };
        let client = cell.start(Server::builder("t", "1").tool(Tool::new("fetch", fetch))).await;
        let error = protocol_error(client.call_tool("fetch", ()).await);
        assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_question_fails_at_once_when_its_client_can_no_longer_answer() {
    let runs = Runs::default();
    let wire = Wire::start(shop(&runs));
    wire.ask(initialize(LEGACY)).await;
    let question = wire.ask(request(1, "tools/call", json!({ "name": "buy" }))).await;
    assert_eq!(question["method"], "elicitation/create");
    wire.close().await;
    assert_eq!(wire.receive().await["method"], "notifications/cancelled");
    assert_has(&wire.receive().await["error"]["message"], "the connection is closing");
    assert_eq!(runs.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_resumes_from_an_event_which_is_gone_catches_up() {
    let server = demo(&Gate::default()).build().unwrap();
    let session = Web::of(&server).session(LEGACY).await;
    session.post(request(1, "resources/subscribe", json!({ "uri": "weather://Cairo" }))).await;
    let mut stream = session.get().await;
    server.publish(Change::Resources);
    let (last, _) = stream.event().await.unwrap();
    drop(stream);

    server.resource_updated("weather://Cairo");
    for _ in 0..2000 {
        server.publish(Change::Tools);
        tokio::task::yield_now().await;
    }
    let mut resumed = session.header("last-event-id", &last).get().await;
    let mut methods = Vec::new();
    for _ in 0..3 {
        methods.push(resumed.message().await["method"].take());
    }
    assert!(methods.contains(&json!("notifications/resources/updated")), "{methods:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_pipes_share_one_watching_thread() {
    let server = demo(&Gate::default()).build().unwrap();
    let wires: Vec<_> = (0..20).map(|_| Wire::to(&server)).collect();
    for wire in &wires {
        wire.ask(crate::support::modern(1, "tools/list", json!({}))).await;
    }
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let names =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("comm")).ok());
    // Another test's thread may just be ending.
    assert!(names.filter(|name| name.starts_with("compere-watch")).count() <= 2);
}

#[tokio::test]
async fn tools_that_are_not_listed_cost_one_list_each_however_they_are_called() {
    let lists = Runs::default();
    let counted = lists.clone();
    let layer = compere::server::from_fn(move |call: Call, next: compere::server::Next| {
        if call.method() == "tools/list" {
            counted.add();
        }
        next.run(call)
    });
    let client =
        client().connect(demo(&Gate::default()).layer(layer).build().unwrap()).await.unwrap();
    for name in ["one", "other", "one", "other", "echo", "one"] {
        client.call_tool(name, ()).await.unwrap();
    }
    assert_eq!(lists.count(), 2);
}

#[tokio::test]
async fn an_error_keeps_its_source_and_says_whether_to_try_again() {
    use std::error::Error as _;

    use compere::client::{CloseReason, Error};

    let missing =
        client().connect(std::process::Command::new("no-such-program")).await.unwrap_err();
    let source = missing.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    assert!(!missing.is_transient());

    let (wire, client) = Wire::from(client(), LEGACY).await;
    let (lost, _) = tokio::join!(client.ping(), async {
        wire.receive().await;
        wire.close().await;
    });
    assert!(lost.unwrap_err().is_transient());
    client.close().await;
    let closed = client.ping().await.unwrap_err();
    assert!(matches!(&closed, Error::Closed(end) if end.reason == CloseReason::ByClient));
    assert!(!closed.is_transient());
}

#[tokio::test]
async fn a_command_can_be_served_on_a_pipe() {
    let (near, far) = pair();
    let command = compere::client::ChildCommand::new(&crate::support::child("serve"));
    let serving = tokio::spawn(compere::transport::serve(command, far));
    let client = client().connect(near).await.unwrap();
    assert!(!client.list_tools().await.unwrap().is_empty());
    client.close().await;
    settles(serving).await.unwrap().unwrap();
}
