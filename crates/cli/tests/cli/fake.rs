//! Servers that are broken on purpose, in ways that this SDK would not allow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::post;
use compere::Server;
use compere::http::service;
use serde_json::{Value, json};

use crate::serve_app;

pub(crate) const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

/// A modern server that answers `tools/list` with `list`, whatever is in it.
pub(crate) async fn listing(list: Value) -> String {
    answering(list, Err(json!({ "code": -32601, "message": "Method not found" }))).await
}

/// The same, and it answers any other request with the result or the error in `other`.
pub(crate) async fn answering(mut list: Value, other: Result<Value, Value>) -> String {
    list["resultType"] = "complete".into();
    let answer = move |body: String| async move {
        let request: Value = body.parse().unwrap();
        let discovered = json!({
            "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} },
            "ttlMs": 0, "cacheScope": "private", "resultType": "complete",
        });
        let (key, value) = match request["method"].as_str() {
            Some("server/discover") => ("result", discovered),
            Some("tools/list") => ("result", list),
            _ => other.map_or_else(|error| ("error", error), |result| ("result", result)),
        };
        (JSON, json!({ "jsonrpc": "2.0", "id": request["id"], key: value }).to_string())
    };
    serve_app(|_| Router::new().route("/mcp", post(answer))).await
}

pub(crate) async fn refusing(status: u16) -> String {
    serve_app(|_| {
        Router::new().fallback(move || async move { StatusCode::from_u16(status).unwrap() })
    })
    .await
}

/// Sends requests to two servers by turns, as a balancer does.
pub(crate) async fn balancing(replicas: [Server; 2]) -> String {
    let [first, second] = replicas.map(service);
    let turn = Arc::new(AtomicUsize::new(0));
    let alternate = move |request: Request| {
        // Only calls and pings alternate, so that no other request can shift the turns.
        let (replicas, turn) = ([first.clone(), second.clone()], turn.clone());
        async move {
            let (parts, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let method =
                serde_json::from_slice::<Value>(&body).unwrap_or_default()["method"].take();
            let takes_turn = method == "tools/call" || method == "ping";
            let index = if takes_turn { turn.fetch_add(1, Ordering::Relaxed) % 2 } else { 0 };
            let mut replica = replicas[index].clone();
            let request = Request::from_parts(parts, Body::from(body));
            tower_service::Service::call(&mut replica, request).await.unwrap()
        }
    };
    serve_app(|_| Router::new().fallback(alternate)).await
}

/// Passes a response on only when it is whole.
pub(crate) async fn buffering(server: Server) -> String {
    let hold = async |request: Request, next: Next| {
        let (parts, body) = next.run(request).await.into_parts();
        Response::from_parts(parts, Body::from(to_bytes(body, usize::MAX).await.unwrap()))
    };
    serve_app(|_| Router::new().nest_service("/mcp", service(server)).layer(from_fn(hold))).await
}

/// A server of whichever legacy revision is asked for. `script` gives the result of any later request.
pub(crate) async fn legacy(
    script: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
) -> String {
    legacy_declaring(json!({ "tools": {} }), script).await
}

async fn legacy_declaring(
    capabilities: Value,
    script: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
) -> String {
    let answer = move |body: String| async move {
        let request: Value = body.parse().unwrap();
        let result = match request["method"].as_str() {
            _ if request.get("id").is_none() => return (StatusCode::ACCEPTED, JSON, String::new()),
            Some("server/discover" | "ping") => json!({}),
            Some("initialize") => json!({
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": capabilities,
                "serverInfo": { "name": "old", "version": "1.0" },
            }),
            _ => script(&request),
        };
        let answer = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        (StatusCode::OK, JSON, answer.to_string())
    };
    serve_app(|_| Router::new().route("/mcp", post(answer))).await
}

/// A legacy server with no tools, whose other lists all have the members of `lists`.
pub(crate) async fn with_other_lists(lists: Value) -> String {
    legacy_declaring(json!({ "prompts": {}, "resources": {} }), move |_| lists.clone()).await
}
