//! Raw HTTP requests to our service. There is no socket, so the clock can be paused.

use axum::body::{Body, BodyDataStream};
use compere::http::{HttpBuilder, HttpService};
use compere::server::ServerBuilder;
use compere::types::Principal;
use compere::types::headers::encode_value;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName, Request};
use serde_json::Value;
use tower::ServiceExt;

use super::{MODERN, initialize, settles};

/// A client of the service, with the headers that it sends each time.
#[derive(Clone)]
pub(crate) struct Web {
    service: HttpService,
    uri: String,
    headers: HeaderMap,
    principal: Option<Principal>,
}

/// A response. Dropping it is a disconnect.
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    body: BodyDataStream,
}

impl Web {
    pub(crate) fn start(server: ServerBuilder) -> Self {
        Self::with(server, |http| http)
    }

    pub(crate) fn with(
        server: ServerBuilder,
        set: impl FnOnce(HttpBuilder) -> HttpBuilder,
    ) -> Self {
        Self::of_service(set(HttpService::builder(server.build().unwrap())).build().unwrap())
    }

    pub(crate) fn of(server: &compere::Server) -> Self {
        Self::of_service(compere::http::service(server.clone()))
    }

    pub(crate) fn of_service(service: HttpService) -> Self {
        Self { service, uri: "/mcp".into(), headers: HeaderMap::new(), principal: None }
            .header("host", "localhost")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    /// The same client, with this header in place of any of its name.
    pub(crate) fn header(&self, name: &str, value: &str) -> Self {
        self.without(name).repeat(name, value)
    }

    pub(crate) fn repeat(&self, name: &str, value: &str) -> Self {
        let mut web = self.clone();
        web.headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        web
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        let mut web = self.clone();
        web.headers.remove(name);
        web
    }

    pub(crate) fn at(&self, uri: &str) -> Self {
        Self { uri: uri.into(), ..self.clone() }
    }

    pub(crate) fn as_user(&self, id: Option<&str>) -> Self {
        Self { principal: id.map(Principal::new), ..self.clone() }
    }

    /// The same client, with the headers that the modern `request` needs.
    pub(crate) fn mirroring(&self, request: &Value) -> Self {
        let web = self.header("mcp-protocol-version", MODERN.as_str());
        let web = web.header("mcp-method", request["method"].as_str().unwrap());
        let name = request["params"]["name"].as_str().or(request["params"]["uri"].as_str());
        name.map_or(web.clone(), |name| web.header("mcp-name", &encode_value(name)))
    }

    /// The same client, in a new legacy session.
    pub(crate) async fn session(&self, version: impl std::fmt::Display) -> Self {
        let answer = self.post(initialize(&version)).await;
        let web = self.header("mcp-protocol-version", &version.to_string());
        web.header("mcp-session-id", answer.headers["mcp-session-id"].to_str().unwrap())
    }

    pub(crate) async fn send(&self, method: &str, body: impl Into<Body>) -> Answer {
        let mut request =
            Request::builder().method(method).uri(&self.uri).body(body.into()).unwrap();
        *request.headers_mut() = self.headers.clone();
        if let Some(principal) = self.principal.clone() {
            request.extensions_mut().insert(principal);
        }
        let Ok(response) = settles(self.service.clone().oneshot(request)).await;
        let (head, body) = response.into_parts();
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: Body::new(body).into_data_stream(),
        }
    }

    pub(crate) async fn post(&self, message: impl ToString) -> Answer {
        self.send("POST", message.to_string()).await
    }

    pub(crate) async fn post_modern(&self, request: Value) -> Answer {
        self.mirroring(&request).post(request).await
    }

    pub(crate) async fn get(&self) -> Answer {
        self.send("GET", ()).await
    }
}

impl Answer {
    pub(crate) fn is_stream(&self) -> bool {
        self.headers["content-type"] == "text/event-stream"
    }

    /// The next part of the body, which for a stream is one event or comment.
    pub(crate) async fn chunk(&mut self) -> Option<String> {
        Some(String::from_utf8(settles(self.body.next()).await?.unwrap().into()).unwrap())
    }

    /// The id and the message of the next event that has one.
    pub(crate) async fn event(&mut self) -> Option<(String, Value)> {
        loop {
            let chunk = self.chunk().await?;
            let field =
                |name| chunk.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            if !field("data: ").is_empty() {
                return Some((
                    field("id: ").into(),
                    serde_json::from_str(field("data: ")).unwrap(),
                ));
            }
        }
    }

    /// The JSON body, or the next message of a stream.
    pub(crate) async fn message(&mut self) -> Value {
        match self.is_stream() {
            true => self.event().await.expect("the stream ended").1,
            false => serde_json::from_str(&self.chunk().await.unwrap()).unwrap(),
        }
    }

    /// The status, and the code of the JSON-RPC error.
    pub(crate) async fn refusal(mut self) -> (u16, i64) {
        (self.status, self.message().await["error"]["code"].as_i64().expect("it is not an error"))
    }

    pub(crate) async fn error_text(mut self) -> String {
        self.message().await["error"]["message"].as_str().expect("it is not an error").into()
    }
}
