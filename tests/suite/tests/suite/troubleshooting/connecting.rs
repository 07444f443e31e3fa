//! The client's own errors.

use std::process::Command;
use std::time::Duration;

use axum::response::IntoResponse;
use compere::http::Listener;
use compere::types::Versions;
use http::StatusCode;
use serde_json::json;

use super::failure;
use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let gate = Gate::default();
    // Bound but not listening, so the port is ours and refuses connections.
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().shutdown_on(std::future::pending());
    let wrong_path = listener.url().replace("/mcp", "/");
    tokio::spawn(listener.serve(compere::http::service(demo(&gate).build().unwrap())));
    let modern_only = demo(&gate).protocol_versions(Versions::MODERN).build().unwrap();
    let connected = client().connect(modern_only.clone()).await.unwrap();
    let lying = crate::client_http::promising(json!({ "type": "integer" }), json!("x")).await;
    let (wire, piped) = Wire::from(client(), LEGACY).await;

    let mut texts = vec![
        failure(client().connect("npx some-server").await),
        failure(client().connect(format!("http://{}/mcp", deaf.local_addr().unwrap())).await),
        failure(client().connect(wrong_path).await),
        failure(client().connect(Command::new("no-such-server --stdio")).await),
        failure(client().connect(child("crash")).await).replace('\n', " "),
        failure(client().protocol_versions(LEGACY).connect(modern_only).await),
        failure(connected.call_tool("echo", "text").await),
        failure(connected.call_tool("wait", ()).timeout(Duration::from_millis(1)).await),
        failure(client().connect(&lying.url).await.unwrap().call_tool("count", ()).await),
        failure(tokio::join!(piped.list_tools(), wire.answer(json!({}))).0),
        failure(tokio::join!(piped.ping(), wire.close()).0),
    ];
    for status in [StatusCode::UNAUTHORIZED, StatusCode::MISDIRECTED_REQUEST, StatusCode::FOUND] {
        let mock = Mock::start(MODERN, move |_| Some((status, "No").into_response())).await;
        texts.push(failure(client().connect(&mock.url).await));
    }
    texts
}
