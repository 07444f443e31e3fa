//! What the tests share.

use std::fmt::Display;

use compere::client::{ClientBuilder, Error};
use compere::types::ErrorObject;
use compere::{Client, Server};

pub(crate) fn host() -> ClientBuilder {
    Client::builder("host", "1.0")
}

/// The protocol error that `outcome` must be.
#[track_caller]
pub(crate) fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ErrorObject {
    match outcome {
        Err(Error::Protocol(error)) => error,
        other => panic!("expected a protocol error, got {other:?}"),
    }
}

/// Serves on a loopback port until the test ends, and gives the URL.
pub(crate) async fn over_http(server: Server) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let app = axum::Router::new().nest_service("/mcp", compere::http::service(server));
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

/// Checks that `error` is the one under `heading`, and that `page` has that heading. In a heading,
/// `…` stands for any text.
#[track_caller]
pub(crate) fn documented(page: &str, heading: &str, error: impl Display) {
    assert!(page.contains(&format!("### `{heading}`\n")), "the page lacks `{heading}`");
    let text = error.to_string();
    let mut parts = heading.split('…');
    let rest = parts.next().and_then(|start| text.strip_prefix(start));
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    assert!(rest.is_some(), "`{text}` is not `{heading}`");
}
