//! A scripted HTTP server on loopback, for our client to meet.

use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use compere::types::ProtocolVersion;
use http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{handshake, serve_app, settles};

/// A request that the mock got.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub(crate) method: String,
    /// How many with that method came before it.
    pub(crate) repeat: usize,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

pub(crate) struct Mock {
    pub(crate) url: String,
    seen: Arc<watch::Sender<Vec<Seen>>>,
}

pub(crate) fn result_for(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub(crate) fn events(body: impl Into<axum::body::Body>) -> Response {
    ([("content-type", "text/event-stream; charset=utf-8")], body.into()).into_response()
}

impl Seen {
    pub(crate) fn answer(&self, result: Value) -> Response {
        ([("content-type", "application/json")], result_for(&self.body, result).to_string())
            .into_response()
    }

    /// What a plain server of `version` does. Each legacy session's id is its number.
    fn usual_answer(&self, version: ProtocolVersion) -> Response {
        match (self.method.as_str(), version.is_modern()) {
            ("server/discover", true) => self.answer(handshake(version)),
            ("server/discover", false) => StatusCode::BAD_REQUEST.into_response(),
            ("initialize", _) => {
                ([("mcp-session-id", self.repeat.to_string())], self.answer(handshake(version)))
                    .into_response()
            }
            ("GET" | "DELETE", _) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ if self.body.get("id").is_none() => StatusCode::ACCEPTED.into_response(),
            _ => self.answer(json!({ "tools": [], "content": [], "contents": [] })),
        }
    }
}

impl Mock {
    /// A server of `version` that answers as usual wherever `script` gives `None`.
    pub(crate) async fn start(
        version: ProtocolVersion,
        script: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(watch::Sender::new(Vec::<Seen>::new()));
        let (log, script) = (seen.clone(), Arc::new(script));
        let handler = move |verb: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let body: Value = serde_json::from_str(&body).unwrap_or_default();
            let method = body["method"].as_str().unwrap_or(verb.as_str()).to_owned();
            let repeat = log.borrow().iter().filter(|earlier| earlier.method == method).count();
            let request = Seen { method, repeat, uri, headers, body };
            log.send_modify(|all| all.push(request.clone()));
            script(&request).unwrap_or_else(|| request.usual_answer(version))
        };
        Self { url: serve_app(Router::new().fallback(handler)).await + "/mcp", seen }
    }

    /// The requests so far that had `method`.
    pub(crate) fn seen(&self, method: &str) -> Vec<Seen> {
        self.seen.borrow().iter().filter(|request| request.method == method).cloned().collect()
    }

    /// Waits for the request with `method` that has `repeat` others before it.
    pub(crate) async fn wait_for(&self, method: &str, repeat: usize) -> Seen {
        drop(
            settles(self.seen.subscribe().wait_for(|all| {
                all.iter().any(|one| one.method == method && one.repeat == repeat)
            }))
            .await,
        );
        self.seen(method).remove(repeat)
    }
}
