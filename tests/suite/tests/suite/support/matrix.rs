//! Runs one behaviour on every revision, by every transport.

use std::panic::AssertUnwindSafe;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use compere::client::ClientBuilder;
use compere::http::{HttpService, Listener};
use compere::server::ServerBuilder;
use compere::types::ProtocolVersion;
use compere::{Client, Server, transport};
use futures_util::FutureExt;
use http::{Method, StatusCode};

use super::{client, settles};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Transport {
    InProcess,
    Pipe,
    Http,
    OldSse,
}

/// One revision on one transport.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    pub(crate) version: ProtocolVersion,
    transport: Transport,
}

/// Runs `behaviour` in every cell, and names those in which it fails.
pub(crate) async fn matrix(behaviour: impl AsyncFn(Cell)) {
    use Transport::{Http, InProcess, OldSse, Pipe};

    let mut failed = Vec::new();
    for &version in ProtocolVersion::ALL {
        for transport in [InProcess, Pipe, Http, OldSse] {
            if transport == OldSse && version.is_modern() {
                continue;
            }
            let run = Box::pin(behaviour(Cell { version, transport }));
            if AssertUnwindSafe(settles(run)).catch_unwind().await.is_err() {
                eprintln!("^ {version} by {transport:?}");
                failed.push(format!("{version} by {transport:?}"));
            }
        }
    }
    assert!(failed.is_empty(), "it failed on {}", failed.join(", "));
}

impl Cell {
    /// Whether messages become bytes on the way.
    pub(crate) fn is_framed(self) -> bool {
        self.transport != Transport::InProcess
    }

    /// Builds `server`, and connects a client with default settings.
    pub(crate) async fn start(self, server: ServerBuilder) -> Client {
        self.connect(client(), &server.build().unwrap()).await
    }

    pub(crate) async fn connect(self, client: ClientBuilder, server: &Server) -> Client {
        let (client, server) = (client.protocol_versions(self.version), server.clone());
        let connecting = match self.transport {
            Transport::InProcess => client.connect(server),
            Transport::Pipe => {
                let (near, far) = transport::pair();
                tokio::spawn(transport::serve(server, far));
                client.connect(near)
            }
            Transport::Http => {
                let listener = Listener::bind("127.0.0.1:0").await.unwrap();
                let listener = listener.shutdown_on(std::future::pending());
                let url = listener.url();
                tokio::spawn(listener.serve(compere::http::service(server)));
                client.connect(url)
            }
            Transport::OldSse => {
                let service = HttpService::builder(server).old_sse().build().unwrap();
                let app = Router::new().nest_service("/old/sse", service);
                client.connect(serve_app(app.layer(from_fn(only_old_sse))).await + "/old/sse")
            }
        };
        let client = connecting.await.unwrap();
        assert_eq!(client.protocol_version(), self.version);
        client
    }
}

/// Refuses Streamable HTTP, as a server of 2024 does, so that the client falls back.
async fn only_old_sse(request: Request, next: Next) -> axum::response::Response {
    if request.method() == Method::POST && request.uri().query().is_none() {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    next.run(request).await
}

/// Serves `app` on loopback until the test ends, and gives its origin.
pub(crate) async fn serve_app(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, app).into_future());
    origin
}
