//! Our service on real sockets: mounted in an app, or alone, and shutting down.

use std::time::Duration;

use axum::Router;
use compere::http::{HttpService, Listener, service};
use compere::types::{Principal, SubscriptionFilter};
use compere::{Client, Server, Tool};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::support::*;

/// Serves on loopback until `stop` is given. Gives the URL and the serving task.
async fn listen(
    server: Server,
    stop: &Signal,
    set: fn(Listener) -> Listener,
) -> (String, JoinHandle<()>) {
    let stop = stop.clone();
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let listener = set(listener).shutdown_on(async move { stop.take().await });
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
        listen(demo(&Gate::default()).build().unwrap(), &Signal::default(), |plain| plain).await;
    Client::connect(format!("{url}/")).await.unwrap();
    assert_has(
        Client::connect(url.replace("/mcp", "/sse")).await.unwrap_err(),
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
    let server = demo(&gate).max_sessions(1).build().unwrap();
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
    let url = serve_app(Router::new().fallback_service(service(server)).layer(no_stream)).await;
    let connect = || client().protocol_versions(LEGACY).connect(&url);
    let (evicted, _newer) = (connect().await.unwrap(), connect().await.unwrap());

    let call = gate.hold(evicted.call_tool("wait", json!({ "release": true }))).await;
    gate.open.give();
    assert_eq!(settles(call).await.unwrap().unwrap().text(), "passed");
}

#[tokio::test]
async fn shutdown_ends_streams_and_lets_calls_finish() {
    for version in [LEGACY, MODERN] {
        let (logs, gate, stop) = (Logs::start(), Gate::default(), Signal::default());
        let (url, serving) = listen(demo(&gate).build().unwrap(), &stop, |plain| plain).await;
        let client = client().protocol_versions(version).connect(&url).await.unwrap();
        let mut listener = client.listen(SubscriptionFilter::lists()).await.unwrap();
        let call = gate.hold(client.call_tool("wait", ())).await;

        stop.give();
        if version.is_modern() {
            assert!(settles(listener.next()).await.is_none());
        }
        while TcpStream::connect(address(&url)).await.is_ok() {}
        assert!(!serving.is_finished());
        gate.open.give();
        assert_eq!(call.await.unwrap().unwrap().text(), "passed");
        settles(serving).await.unwrap();
        assert!(!logs.take().contains("shutdown_timeout"));
    }
}

#[tokio::test]
async fn shutdown_does_not_wait_for_ever_on_a_stuck_call() {
    for version in [LEGACY, MODERN] {
        let (gate, stop) = (Gate::default(), Signal::default());
        let (url, serving) = listen(demo(&gate).build().unwrap(), &stop, |plain| {
            plain.shutdown_timeout(Duration::ZERO)
        })
        .await;
        let client = client().protocol_versions(version).connect(url).await.unwrap();
        let _call = gate.hold(client.call_tool("wait", ())).await;
        stop.give();
        settles(serving).await.unwrap();
        if version.is_modern() {
            settles(gate.abandoned.take()).await;
        }
    }
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_headers_is_closed() {
    let brief = |listener: Listener| listener.header_timeout(Duration::from_millis(20));
    let (url, _) = listen(demo(&Gate::default()).build().unwrap(), &Signal::default(), brief).await;
    let mut socket = TcpStream::connect(address(&url)).await.unwrap();
    socket.write_all(b"POST /mcp HTTP/1.1\r\n").await.unwrap();
    assert_eq!(settles(socket.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn calls_in_turn_share_their_connections_even_when_they_stream() {
    let (gate, accepted) = (Gate::default(), Runs::default());
    let (url, _) = listen(demo(&gate).build().unwrap(), &Signal::default(), |plain| plain).await;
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
    let client = Client::connect(front_url).await.unwrap();
    for _ in 0..20 {
        gate.open.give();
        client.call_tool("wait", ()).await.unwrap();
    }
    // A call may start just before the last one's connection is back in the pool.
    assert!(accepted.count() < 10, "{} connections", accepted.count());
}
