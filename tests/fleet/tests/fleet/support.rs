//! A small server, and raw HTTP to one replica of it, so that a test picks where each message lands.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use compere::http::HttpService;
use compere::server::backend::MemoryBackend;
use compere::server::{Fleet, ServerBuilder};
use compere::types::Principal;
use compere::{Ask, Call, FlowId, Log, Progress, Server, State, ToolError, resource, tool};
use futures_util::StreamExt;
use http::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tower::ServiceExt;

pub(crate) const KEY: [u8; 32] = [7; 32];
pub(crate) const MENU: &str = "bistro://menu";
const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

#[derive(Default)]
pub(crate) struct Kitchen {
    bookings: AtomicUsize,
    /// Lets one `cook` finish.
    pub(crate) bell: Notify,
}

pub(crate) async fn confirm(ask: Ask) -> Result<(), ToolError> {
    ask.confirm("sure", "Sure?").await
}

/// Books a table.
#[tool(resolver = confirm)]
async fn book(State(kitchen): State<Arc<Kitchen>>, flow: FlowId) -> String {
    kitchen.bookings.fetch_add(1, Ordering::Relaxed);
    format!("Booked {flow}")
}

/// Asks, but changes nothing.
#[tool(read_only, resolver = confirm)]
async fn peek() -> &'static str {
    "Free"
}

/// Reports progress, and waits for the bell.
#[tool]
async fn cook(State(kitchen): State<Arc<Kitchen>>, progress: Progress) -> &'static str {
    progress.report(1, 2);
    kitchen.bell.notified().await;
    "Served"
}

/// Logs at two levels, and says who called.
#[tool(read_only)]
async fn greet(log: Log, call: Call) -> String {
    log.info("chatter");
    log.error("alarm");
    format!("Hello, {}", call.client_info().map(|info| info.name).unwrap_or_default())
}

/// The menu.
#[resource("bistro://menu")]
async fn menu() -> &'static str {
    "Soup"
}

pub(crate) fn bistro(fleet: Fleet) -> ServerBuilder {
    let builder = Server::builder("bistro", "1.0").fleet(fleet).resource(menu);
    builder.tool(book).tool(peek).tool(cook).tool(greet)
}

pub(crate) fn keys() -> Fleet {
    Fleet::with_keys([KEY])
}

/// Two replicas that are on the bus, and their backend.
pub(crate) async fn pair() -> (Replica, Replica, MemoryBackend) {
    let backend = MemoryBackend::default();
    let [one, other] = [(); 2].map(|()| Replica::new(bistro(keys().backend(backend.clone()))));
    for replica in [&one, &other] {
        replica.join_bus().await;
    }
    (one, other, backend)
}

#[derive(Clone)]
pub(crate) struct Replica {
    pub(crate) server: Server,
    pub(crate) service: HttpService,
    pub(crate) kitchen: Arc<Kitchen>,
    principal: Option<Principal>,
}

impl Replica {
    /// Waits until the replica is on the bus.
    pub(crate) async fn join_bus(&self) {
        for _ in 0..100 {
            if self.readiness().await.1["backend"] == "up" {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        panic!("the replica did not join the bus");
    }

    pub(crate) fn new(builder: ServerBuilder) -> Self {
        let kitchen = Arc::<Kitchen>::default();
        let server = builder.state(kitchen.clone()).build().unwrap();
        let service = HttpService::builder(server.clone()).old_sse().build().unwrap();
        Self { server, service, kitchen, principal: None }
    }

    /// The same replica, as another caller reaches it.
    pub(crate) fn as_user(&self, id: &str) -> Self {
        Self { principal: Some(Principal::new(id)), ..self.clone() }
    }

    pub(crate) fn bookings(&self) -> usize {
        self.kitchen.bookings.load(Ordering::Relaxed)
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        query: &str,
        headers: &[(&str, &str)],
        body: Option<Value>,
    ) -> Answer {
        let start = Request::builder().method(method).uri(format!("/mcp{query}"));
        let usual = [
            ("host", "localhost"),
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
        ];
        let request = usual.iter().chain(headers).fold(start, |it, (k, v)| it.header(*k, *v));
        let mut request =
            request.body(body.map(|json| json.to_string()).unwrap_or_default()).unwrap();
        self.principal.clone().map(|principal| request.extensions_mut().insert(principal));
        Answer::new(self.service.clone().oneshot(request).await.unwrap())
    }

    pub(crate) async fn modern(&self, method: &str, mut params: Value) -> Answer {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
        });
        let mut headers = vec![("mcp-protocol-version", MODERN), ("mcp-method", method)];
        headers.extend(params["name"].as_str().map(|name| ("mcp-name", name)));
        self.send(Method::POST, "", &headers, Some(request(1, method, params.clone()))).await
    }

    /// Makes a modern first round, and gives the parameters of the last.
    pub(crate) async fn ask(&self, tool: &str) -> Value {
        let asked = self.round(&json!({ "name": tool })).await;
        let state = asked["result"]["requestState"].as_str().unwrap_or_else(|| panic!("{asked}"));
        json!({ "name": tool, "requestState": state, "inputResponses": { "sure": yes() } })
    }

    pub(crate) async fn round(&self, params: &Value) -> Value {
        self.modern("tools/call", params.clone()).await.next().await
    }

    /// A modern stream of the menu's changes, past its acknowledgement.
    pub(crate) async fn listen(&self) -> Answer {
        let filter = json!({ "notifications": { "resourceSubscriptions": [MENU] } });
        let mut stream = self.modern("subscriptions/listen", filter).await;
        assert_eq!(stream.next().await["method"], "notifications/subscriptions/acknowledged");
        stream
    }

    /// Opens a legacy session, and gives its id.
    pub(crate) async fn initialize(&self) -> String {
        self.send(Method::POST, "", &[], Some(handshake())).await.session.expect("it has a session")
    }

    pub(crate) async fn post(&self, session: &str, message: Value) -> Answer {
        self.legacy(Method::POST, session, &[], Some(message)).await
    }

    pub(crate) async fn get(&self, session: &str, last_event: Option<&str>) -> Answer {
        let resumption = last_event.map(|id| ("last-event-id", id));
        self.legacy(Method::GET, session, resumption.as_slice(), None).await
    }

    pub(crate) async fn delete(&self, session: &str) -> StatusCode {
        self.legacy(Method::DELETE, session, &[], None).await.status
    }

    pub(crate) async fn ping(&self, session: &str) -> StatusCode {
        self.post(session, request(9, "ping", json!({}))).await.status
    }

    pub(crate) async fn subscribe(&self, session: &str) -> Value {
        let message = request(8, "resources/subscribe", json!({ "uri": MENU }));
        self.post(session, message).await.next().await
    }

    pub(crate) async fn readiness(&self) -> (u16, Value) {
        let response = self.service.readiness().oneshot(Request::new(())).await.unwrap();
        (response.status().as_u16(), Answer::new(response).next().await)
    }

    async fn legacy(
        &self,
        method: Method,
        session: &str,
        more: &[(&str, &str)],
        body: Option<Value>,
    ) -> Answer {
        let headers =
            [&[("mcp-session-id", session), ("mcp-protocol-version", LEGACY)], more].concat();
        self.send(method, "", &headers, body).await
    }
}

/// A response, whose messages are read one by one whether it is JSON or a stream.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) last_event: Option<String>,
    session: Option<String>,
    body: BodyDataStream,
    unread: String,
}

impl Answer {
    fn new(response: http::Response<compere::http::Body>) -> Self {
        let session =
            response.headers().get("mcp-session-id").map(|id| id.to_str().unwrap().into());
        let (status, body) = (response.status(), Body::new(response).into_data_stream());
        Self { status, last_event: None, session, body, unread: String::new() }
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(&self.data().await.expect("the body has ended")).unwrap()
    }

    /// The next event's data, or `None` at the end.
    pub(crate) async fn data(&mut self) -> Option<String> {
        let read = async {
            loop {
                let Some((line, rest)) = self.unread.split_once('\n') else {
                    match self.body.next().await {
                        Some(chunk) => self.unread += str::from_utf8(&chunk.unwrap()).unwrap(),
                        None => {
                            return Some(std::mem::take(&mut self.unread))
                                .filter(|s| !s.is_empty());
                        }
                    }
                    continue;
                };
                let line = line.to_owned();
                self.unread = rest.into();
                match line.split_once(": ") {
                    Some(("id", id)) => self.last_event = Some(id.into()),
                    Some(("data", data)) if !data.is_empty() => return Some(data.into()),
                    _ => {}
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), read).await.expect("the body hangs")
    }
}

pub(crate) fn request(id: u32, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub(crate) fn handshake() -> Value {
    let client = json!({ "name": "guest", "version": "1" });
    let params = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": {} }, "clientInfo": client });
    request(0, "initialize", params)
}

pub(crate) fn call(tool: &str) -> Value {
    request(1, "tools/call", json!({ "name": tool, "_meta": { "progressToken": 1 } }))
}

pub(crate) fn yes() -> Value {
    json!({ "action": "accept", "content": { "confirm": true } })
}

/// A legacy client's consent to `question`.
pub(crate) fn consent(question: &Value) -> Value {
    assert_eq!(question["method"], "elicitation/create", "{question}");
    json!({ "jsonrpc": "2.0", "id": question["id"], "result": yes() })
}

/// Checks how a tool's text or an error's message starts.
#[track_caller]
pub(crate) fn says(response: &Value, start: &str) {
    let text =
        response["error"]["message"].as_str().or(response["result"]["content"][0]["text"].as_str());
    assert!(text.is_some_and(|text| text.starts_with(start)), "expected {start:?} in {response}");
}
