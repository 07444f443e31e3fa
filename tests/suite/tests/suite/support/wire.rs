//! One end of a pipe, on which a test plays the client or the server by hand.

use compere::client::ClientBuilder;
use compere::server::ServerBuilder;
use compere::transport::{Duplex, Frame, Lines, pair, serve};
use compere::types::ProtocolVersion;
use compere::{Client, Server};
use serde_json::{Value, json};
use tokio::io::DuplexStream;

use super::{MODERN, result_for, settles};

type End = Lines<DuplexStream, DuplexStream>;

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params })
}

/// A request of 2026-07-28, from a client that can show forms.
pub(crate) fn modern(id: impl Into<Value>, method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": {} });
    request(id, method, params)
}

pub(crate) fn initialize(version: impl std::fmt::Display) -> Value {
    let params = json!({
        "protocolVersion": version.to_string(),
        "capabilities": { "elicitation": {} },
        "clientInfo": { "name": "raw", "version": "1" },
    });
    request("hello", "initialize", params)
}

/// A result that does for `initialize` and for `server/discover`.
pub(crate) fn handshake(version: ProtocolVersion) -> Value {
    json!({
        "protocolVersion": version,
        "supportedVersions": [version],
        "capabilities": { "tools": { "listChanged": true } },
        "serverInfo": { "name": "scripted", "version": "1" },
    })
}

pub(crate) struct Wire(End);

impl Wire {
    /// A wire, and the other end of its pipe.
    pub(crate) fn new() -> (Self, End) {
        let (near, far) = pair();
        (Self(near), far)
    }

    /// The client's end of a pipe to `server`.
    pub(crate) fn to(server: &Server) -> Self {
        let (wire, far) = Self::new();
        tokio::spawn(serve(server.clone(), far));
        wire
    }

    pub(crate) fn start(server: ServerBuilder) -> Self {
        Self::to(&server.build().unwrap())
    }

    /// The server's end of a pipe from `client`, once the handshake of `version` is over.
    pub(crate) async fn from(client: ClientBuilder, version: ProtocolVersion) -> (Self, Client) {
        let (wire, far) = Self::new();
        let connecting = tokio::spawn(client.protocol_versions(version).connect(far));
        wire.answer(handshake(version)).await;
        if !version.is_modern() {
            assert_eq!(wire.receive().await["method"], "notifications/initialized");
        }
        (wire, connecting.await.unwrap().unwrap())
    }

    pub(crate) async fn send(&self, message: impl ToString) {
        self.0.send(&[message.to_string()]).await.unwrap();
    }

    /// The next line, or `None` at the end.
    pub(crate) async fn line(&self) -> Option<String> {
        match self.0.receive(usize::MAX).await.unwrap()? {
            Frame::Whole(bytes) => Some(String::from_utf8(bytes.into()).unwrap()),
            other => panic!("{other:?} with no limit"),
        }
    }

    pub(crate) async fn receive(&self) -> Value {
        serde_json::from_str(&settles(self.line()).await.expect("the pipe ended")).unwrap()
    }

    /// Sends `message`, and gives whatever comes next.
    pub(crate) async fn ask(&self, message: impl ToString) -> Value {
        self.send(message).await;
        self.receive().await
    }

    /// Answers the next request with `result`, and gives that request.
    pub(crate) async fn answer(&self, result: Value) -> Value {
        let request = self.receive().await;
        self.send(result_for(&request, result)).await;
        request
    }

    /// Checks that the server still answers, and that it had sent nothing else first.
    pub(crate) async fn assert_idle(&self) {
        assert_eq!(self.ask(request("idle?", "ping", json!({}))).await["id"], "idle?");
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}
