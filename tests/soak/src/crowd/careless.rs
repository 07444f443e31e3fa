//! The ways in which one client can have a server hold memory. Each would take more than twice the
//! budget, if it had the time and the server let it.

use std::future::ready;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use compere::types::{ProtocolVersion, meta};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::MIB;
use super::server::CARELESS;

const AT_ONCE: usize = 4;
const LEGACY: &str = "2025-11-25";

#[derive(Clone, Copy)]
pub(super) enum Way {
    HugeMessages,
    StalledUploads,
    UnreadAnswers,
    ListenStreams,
    FetchedResults,
    AbandonedQuestions,
    Handshakes,
    AbandonedTasks,
}

impl Way {
    pub(super) const ALL: [(Self, &str); 8] = [
        (Self::HugeMessages, "sends huge messages"),
        (Self::StalledUploads, "stalls its uploads"),
        (Self::UnreadAnswers, "reads no answers"),
        (Self::ListenStreams, "opens streams"),
        (Self::FetchedResults, "fetches large results of tasks"),
        (Self::AbandonedQuestions, "leaves calls at a question"),
        (Self::Handshakes, "initializes in a loop"),
        (Self::AbandonedTasks, "leaves tasks at a question"),
    ];

    /// Gives how many requests it sent. The connections that it keeps are closed at the end.
    pub(super) async fn go_on(self, server: SocketAddr, time: Duration) -> Result<usize> {
        let (request, most) = self.request(server).await?;
        let deadline = Instant::now() + time;
        let turns = stream::iter(0..most).take_while(|_| ready(Instant::now() < deadline));
        let sent = turns.map(|_| self.send(server, &request)).buffer_unordered(AT_ONCE);
        let kept: Vec<_> = sent.try_collect().await?;
        sleep(Duration::from_secs(1)).await;
        Ok(kept.len())
    }

    /// The request, and how often it is sent at the most.
    async fn request(self, server: SocketAddr) -> Result<(String, usize)> {
        let tool = |name: &str, arguments: Value| json!({ "name": name, "arguments": arguments });
        let text = |bytes| json!({ "text": "x".repeat(bytes) });
        let call = |name, arguments| modern("tools/call", name, tool(name, arguments));
        Ok(match self {
            Self::HugeMessages => {
                let rows = r#"{"a":0},"#.repeat(15 * MIB / 8);
                let request = call("fill", json!({ "bytes": 1, "rows": "@".repeat(rows.len()) }));
                // Of the same length, since the tree of these rows would not fit in this process.
                let (start, end) = (request.find(r#""@"#), request.rfind(r#"@""#));
                let (start, end) = start.zip(end).context("the rows have no place")?;
                let rows = format!("[{} ]", rows.trim_end_matches(','));
                ([&request[..start], &rows, &request[end + 2..]].concat(), 40)
            }
            Self::StalledUploads => {
                let mut request = call("post", text(15 * MIB));
                request.pop();
                (request, 50)
            }
            Self::UnreadAnswers => (call("fill", json!({ "bytes": 12 * MIB })), 80),
            Self::ListenStreams => {
                let uris = Vec::from_iter((0..1024).map(|index| format!("page://{index:0100}")));
                let filter = json!({ "notifications": { "resourceSubscriptions": uris } });
                (modern("subscriptions/listen", "", filter), 800)
            }
            Self::FetchedResults => (call("export", json!({ "bytes": 8 * MIB })), 80),
            Self::AbandonedQuestions => {
                let answer = exchange(server, &handshake(0)).await?;
                let session = between(&answer, "mcp-session-id: ", '\r').context("no session")?;
                let headers = format!("Mcp-Session-Id: {session}\r\n");
                (post(&headers, "tools/call", &tool("post", text(MIB))), 600)
            }
            Self::Handshakes => (handshake(15_000), 40_000),
            Self::AbandonedTasks => (call("import", text(MIB / 4)), 3000),
        })
    }

    /// Gives the connection, if it is one to keep.
    async fn send(self, server: SocketAddr, request: &str) -> Result<Option<TcpStream>> {
        match self {
            Self::StalledUploads | Self::UnreadAnswers => {
                return Ok(Some(open(server, request).await?));
            }
            Self::ListenStreams | Self::AbandonedQuestions => {
                let mut socket = open(server, request).await?;
                // The answer starts when the server has taken the request, or has refused it.
                let _ = socket.read_u8().await;
                return Ok(matches!(self, Self::ListenStreams).then_some(socket));
            }
            Self::FetchedResults => {
                if let Some(id) = between(&exchange(server, request).await?, r#""taskId":""#, '"') {
                    let poll = modern("tasks/get", id, json!({ "taskId": id }));
                    while exchange(server, &poll).await?.contains(r#""working""#) {
                        sleep(Duration::from_millis(20)).await;
                    }
                }
            }
            Self::HugeMessages | Self::Handshakes | Self::AbandonedTasks => {
                exchange(server, request).await?;
            }
        }
        Ok(None)
    }
}

/// The server may hang up at any point, which is no failure of this client's.
async fn open(server: SocketAddr, request: &str) -> Result<TcpStream> {
    let mut socket = TcpStream::connect(server).await?;
    socket.set_zero_linger()?;
    let _ = socket.write_all(request.as_bytes()).await;
    Ok(socket)
}

async fn exchange(server: SocketAddr, request: &str) -> Result<String> {
    let mut answer = String::new();
    let _ = open(server, request).await?.read_to_string(&mut answer).await;
    Ok(answer)
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn handshake(padding: usize) -> String {
    let can = json!({ "elicitation": {}, "experimental": { "a": { "b": "x".repeat(padding) } } });
    let info = json!({ "name": "careless", "version": "1" });
    let params = json!({ "protocolVersion": LEGACY, "capabilities": can, "clientInfo": info });
    post("", "initialize", &params)
}

fn modern(method: &str, name: &str, mut params: Value) -> String {
    let version = ProtocolVersion::LATEST.as_str();
    let can = json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    params["_meta"] = json!({ meta::PROTOCOL_VERSION: version, meta::CLIENT_CAPABILITIES: can });
    let name = if name.is_empty() { String::new() } else { format!("Mcp-Name: {name}\r\n") };
    post(
        &format!("MCP-Protocol-Version: {version}\r\nMcp-Method: {method}\r\n{name}"),
        method,
        &params,
    )
}

fn post(headers: &str, method: &str, params: &Value) -> String {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
         Authorization: Bearer {CARELESS}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
