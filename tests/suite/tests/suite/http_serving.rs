//! Our service on real sockets: mounted in an app, or alone, and shutting down.

use std::time::Duration;

use axum::Router;
use compere::http::{HttpService, Listener, service};
use compere::types::{Principal, SubscriptionFilter};
use compere::{Server, Tool};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::support::*;

/// Serves on loopback until `stop` opens. Gives the URL and the serving task.
async fn listen(
    server: Server,
    stop: &Gate,
    set: fn(Listener) -> Listener,
) -> (String, JoinHandle<()>) {
    let stop = stop.clone();
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let listener = set(listener).shutdown_on(async move { stop.pass().await });
    (listener.url(), tokio::spawn(listener.serve(service(server))))
}

fn address(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

#[tokio::test]
async fn two_servers_mount_in_one_app_with_or_without_a_last_slash() {
    let named =
        |name: &'static str| {
            let who = Tool::new("who", move |caller: Principal| async move {
                format!("{name} {}", caller.id())
            });
            service(Server::builder(name, "1").tool(who).build().unwrap())
        };
    let app =
        Router::new().nest_service("/mcp", named("first")).nest_service("/v2/mcp", named("second"));
    let origin = serve_app(app.layer(axum::Extension(Principal::new("user-1")))).await;
    for (path, name) in [("/mcp", "first"), ("/mcp/", "first"), ("/v2/mcp", "second")] {
        for version in [LEGACY, MODERN] {
            let client = client()
                .protocol_versions(version)
                .connect(format!("{origin}{path}"))
                .await
                .unwrap();
            assert_eq!(client.call_tool("who", ()).await.unwrap().text(), format!("{name} user-1"));
        }
    }
}

#[tokio::test]
async fn the_listener_serves_both_forms_of_its_path_and_names_it_to_any_other() {
    let (url, _) =
        listen(demo(&Gate::default()).build().unwrap(), &Gate::default(), |plain| plain).await;
    client().connect(format!("{url}/")).await.unwrap();
    assert_has(
        client().connect(url.replace("/mcp", "/sse")).await.unwrap_err(),
        "the MCP endpoint is at /mcp",
    );
}

#[tokio::test]
async fn our_legacy_client_works_with_a_sessionless_json_only_server() {
    let gate = Gate::default();
    let service = HttpService::builder(demo(&gate).build().unwrap())
        .sessionless()
        .json_only()
        .build()
        .unwrap();
    let url = serve_app(Router::new().fallback_service(service)).await;
    let client = client().protocol_versions(LEGACY).connect(url).await.unwrap();
    gate.open.give();
    assert_eq!(client.call_tool("wait", ()).await.unwrap().text(), "passed");
}

#[tokio::test]
async fn our_legacy_client_polls_a_released_call_and_outlives_an_evicted_session() {
    let gate = Gate::default();
    let server = demo(&gate).memory_budget(1 << 20).build().unwrap();
    // With no GET stream, a session is idle between calls.
    let no_stream = axum::middleware::from_fn(
        |request: axum::extract::Request, next: axum::middleware::Next| async {
            let is_listening =
                request.method() == "GET" && !request.headers().contains_key("last-event-id");
            if is_listening {
                Err(http::StatusCode::METHOD_NOT_ALLOWED)
            } else {
                Ok(next.run(request).await)
            }
        },
    );
    let url =
        serve_app(Router::new().fallback_service(service(server.clone())).layer(no_stream)).await;
    let connect = || client().protocol_versions(LEGACY).connect(&url);
    let evicted = connect().await.unwrap();
    evicted.ping().await.unwrap();
    crate::support::make_room(&server);
    assert_eq!(server.budget().used(), 0);

    let call = gate.hold(evicted.call_tool("wait", json!({ "release": true }))).await;
    gate.open.give();
    assert_eq!(settles(call).await.unwrap().unwrap().text(), "passed");
}

#[tokio::test]
async fn shutdown_ends_streams_and_lets_calls_finish() {
    for version in [LEGACY, MODERN] {
        let (logs, gate, stop) = (Logs::start(), Gate::default(), Gate::default());
        let (url, serving) = listen(demo(&gate).build().unwrap(), &stop, |plain| plain).await;
        let client = client().protocol_versions(version).connect(&url).await.unwrap();
        let mut listener = client.listen(SubscriptionFilter::lists()).await.unwrap();
        let call = gate.hold(client.call_tool("wait", ())).await;

        stop.open.give();
        if version.is_modern() {
            assert!(settles(listener.next()).await.is_none());
        }
        stop.passed.take().await;
        assert!(!serving.is_finished());
        gate.open.give();
        assert_eq!(call.await.unwrap().unwrap().text(), "passed");
        settles(serving).await.unwrap();
        assert!(!logs.take().contains("still running"));
    }
}

#[tokio::test]
async fn shutdown_does_not_wait_for_ever_on_a_stuck_call() {
    for version in [LEGACY, MODERN] {
        let (gate, stop) = (Gate::default(), Gate::default());
        let (url, serving) = listen(demo(&gate).build().unwrap(), &stop, |plain| {
            plain.shutdown_timeout(Duration::ZERO)
        })
        .await;
        let client = client().protocol_versions(version).connect(url).await.unwrap();
        let call = gate.hold(client.call_tool("wait", ())).await;
        stop.open.give();
        settles(serving).await.unwrap();
        settles(gate.abandoned.take()).await;
        assert_has(protocol_error(settles(call).await.unwrap()), "It may have run in part");
    }
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_headers_is_closed() {
    let brief = |listener: Listener| listener.header_timeout(Duration::from_millis(20));
    let (url, _) = listen(demo(&Gate::default()).build().unwrap(), &Gate::default(), brief).await;
    let mut socket = TcpStream::connect(address(&url)).await.unwrap();
    socket.write_all(b"POST /mcp HTTP/1.1\r\n").await.unwrap();
    assert_eq!(settles(socket.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn calls_in_turn_share_their_connections_even_when_they_stream() {
    let (gate, accepted) = (Gate::default(), Runs::default());
    let (url, _) = listen(demo(&gate).build().unwrap(), &Gate::default(), |plain| plain).await;
    let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (front_url, counter) =
        (format!("http://{}/mcp", front.local_addr().unwrap()), accepted.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = front.accept().await {
            counter.add();
            let mut far = TcpStream::connect(address(&url)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let client = client().connect(front_url).await.unwrap();
    for _ in 0..20 {
        gate.open.give();
        client.call_tool("wait", ()).await.unwrap();
    }
    // A call may start just before the last one's connection is back in the pool.
    assert!(accepted.count() < 10, "{} connections", accepted.count());
}

#[tokio::test]
async fn a_legacy_answer_that_the_server_refuses_still_settles_its_call() {
    let limits = compere::types::jsonrpc::Limits::default().max_message_size(1000);
    let server = shop(&Runs::default()).limits(limits).build().unwrap();
    let (url, _) = listen(server, &Gate::default(), |plain| plain).await;
    let wordy = client().on_elicitation(|_| async { Ok(yes().meta("note", "x".repeat(1000))) });
    let client = wordy.protocol_versions(LEGACY).connect(url).await.unwrap();
    assert_has(settles(client.call_tool("buy", ())).await.unwrap_err(), "Message too large");
}

#[tokio::test]
async fn closing_does_not_wait_for_ever_on_a_silent_delete() {
    let gate = Gate::default();
    let held = gate.clone();
    let service = service(demo(&gate).build().unwrap());
    let route =
        axum::routing::delete(|| async move { held.pass().await }).fallback_service(service);
    let url = serve_app(Router::new().route("/mcp", route)).await + "/mcp";
    let client = client().protocol_versions(LEGACY).connect(url).await.unwrap();
    settles(client.close()).await;
    settles(gate.reached.take()).await;
}
