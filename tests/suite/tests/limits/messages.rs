//! The size, nesting and batch length of one message, in every framing and both roles.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use compere::Client;
use compere::client::Error;
use compere::types::ProtocolVersion;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};

use crate::MESSAGE;
use crate::caps::capped;
use crate::support::*;

/// The one revision that has batches.
const VERSION: ProtocolVersion = ProtocolVersion::V2025_03_26;

#[derive(Debug, Clone, Copy)]
enum Framing {
    Pipe,
    /// An HTTP body that says its length.
    Json,
    /// One that does not.
    Chunked,
    /// An event of Streamable HTTP, which only a server sends.
    Event,
    OldSse,
}

const TO_SERVER: [Framing; 4] = [Framing::Pipe, Framing::Json, Framing::Chunked, Framing::OldSse];
const TO_CLIENT: [Framing; 5] =
    [Framing::Pipe, Framing::Json, Framing::Chunked, Framing::Event, Framing::OldSse];

/// Makes a message of an amount from a template, in which `@` is a value three levels down.
type Shape = fn(&str, usize) -> String;

fn sized(template: &str, bytes: usize) -> String {
    let (start, end) = template.split_once('@').unwrap();
    [start, "\"", &"x".repeat(bytes - start.len() - end.len() - 2), "\"", end].concat()
}

fn nested(template: &str, depth: usize) -> String {
    template.replace('@', &("[".repeat(depth - 3) + &"]".repeat(depth - 3)))
}

/// Notifications, and last the message itself.
fn batched(template: &str, count: usize) -> String {
    let filler = format!("{},", notification("filler", json!({})));
    format!("[{}{}]", filler.repeat(count - 1), template.replace('@', "0"))
}

fn chunked(text: &str) -> Body {
    let chunks = text.as_bytes().chunks(64 << 10).map(|chunk| io::Result::Ok(chunk.to_vec()));
    Body::from_stream(stream::iter(Vec::from_iter(chunks)))
}

/// What our server answers to each of `messages`, on one connection.
async fn server_answers(framing: Framing, messages: [String; 3]) -> Vec<Value> {
    let (server, mut answers) = (demo(&Gate::default()), Vec::new());
    match framing {
        Framing::Pipe => {
            let wire = Wire::start(server);
            wire.ask(initialize(VERSION)).await;
            for message in messages {
                answers.push(wire.ask(message).await);
            }
        }
        Framing::OldSse => {
            let web = Web::with(server, |http| http.old_sse());
            let mut stream = web.get().await;
            let opening = stream.chunk().await.unwrap();
            let posts = web.at(&format!("/mcp?{}", opening.split_once('?').unwrap().1.trim()));
            posts.post(initialize(VERSION)).await;
            stream.message().await;
            for message in messages {
                let mut answer = posts.send("POST", message).await;
                let source = if answer.status == 202 { &mut stream } else { &mut answer };
                answers.push(source.message().await);
            }
        }
        _ => {
            let session = Web::start(server).session(VERSION).await;
            for message in messages {
                let body = match framing {
                    Framing::Chunked => chunked(&message),
                    _ => Body::from(message),
                };
                answers.push(session.send("POST", body).await.message().await);
            }
        }
    }
    answers
}

async fn check_server(shape: Shape, limit: usize, setting: &str) {
    let ping = r#"{"jsonrpc":"2.0","method":"ping","params":{"_meta":{"pad":@}},"id":9}"#;
    for framing in TO_SERVER {
        eprintln!("{framing:?}");
        let messages = [shape(ping, limit), shape(ping, limit + 1), ping.replace('@', "0")];
        let answers = server_answers(framing, messages).await;
        for served in [&answers[0], &answers[2]] {
            let served = served.get(0).unwrap_or(served);
            assert!(served["id"] == 9 && served["result"].is_object(), "{served}");
        }
        assert_eq!(answers[1]["error"]["code"], -32600);
        assert_has(&answers[1]["error"]["message"], setting);
    }
}

#[test]
fn a_server_takes_16_mib_and_refuses_a_byte_more() {
    capped(async || check_server(sized, MESSAGE, "max_message_size").await);
}

#[test]
fn a_server_takes_128_levels_and_refuses_129() {
    capped(async || check_server(nested, 128, "max_nesting").await);
}

#[test]
fn a_server_takes_a_batch_of_100_and_refuses_101() {
    capped(async || check_server(batched, 100, "max_batch").await);
}

/// The answer to a read of `amount:N`, which has that amount of `shape`.
fn reply(shape: Shape, asked: &Value) -> Option<String> {
    let amount = asked["params"]["uri"].as_str()?.strip_prefix("amount:")?.parse().ok()?;
    let start = r#"{"jsonrpc":"2.0","result":{"contents":[],"_meta":{"pad":@}},"id":"#;
    Some(shape(&format!("{start}{}}}", asked["id"]), amount))
}

/// Our client, connected to a server that answers with [`reply`].
async fn client_of(framing: Framing, shape: Shape) -> Client {
    let client = client().protocol_versions(VERSION);
    let mock = match framing {
        Framing::Pipe => {
            let (wire, client) = Wire::from(client, VERSION).await;
            tokio::spawn(async move {
                while let Some(line) = wire.line().await {
                    let asked: Value = serde_json::from_str(&line).unwrap();
                    if let Some(text) = reply(shape, &asked) {
                        wire.send(text).await;
                    }
                }
            });
            return client;
        }
        Framing::OldSse => old_sse_server(shape).await,
        _ => {
            Mock::start(VERSION, move |seen| {
                let text = reply(shape, &seen.body)?;
                let kind = [("content-type", "application/json")];
                Some(match framing {
                    Framing::Event => events(format!("data: {text}\n\n")),
                    Framing::Chunked => (kind, chunked(&text)).into_response(),
                    _ => (kind, text).into_response(),
                })
            })
            .await
        }
    };
    client.connect(&mock.url).await.unwrap()
}

async fn old_sse_server(shape: Shape) -> Mock {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel::<String>();
    sender.send("event: endpoint\ndata: ?posts\n\n".into()).unwrap();
    let sent = stream::poll_fn(move |context| receiver.poll_recv(context));
    let body = Mutex::new(Some(Body::from_stream(sent.map(Ok::<String, io::Error>))));
    Mock::start(VERSION, move |seen| {
        let text = match (seen.method.as_str(), seen.uri.query()) {
            ("GET", _) => return Some(events(body.lock().unwrap().take()?)),
            (_, None) => return Some(StatusCode::METHOD_NOT_ALLOWED.into_response()),
            ("initialize", _) => Some(result_for(&seen.body, handshake(VERSION)).to_string()),
            _ => reply(shape, &seen.body),
        };
        if let Some(text) = text {
            sender.send(format!("data: {text}\n\n")).unwrap();
        }
        Some(StatusCode::ACCEPTED.into_response())
    })
    .await
}

async fn check_client(shape: Shape, limit: usize, setting: &str) {
    for framing in TO_CLIENT {
        eprintln!("{framing:?}");
        let client = client_of(framing, shape).await;
        let read = |amount: usize| client.read_resource(&format!("amount:{amount}"));
        let error = read(limit + 1).await.map(drop).unwrap_err();
        assert!(matches!(error, Error::BadAnswer(_)), "{error}");
        assert_has(error, setting);
        read(limit).await.unwrap();
    }
}

#[test]
fn a_client_takes_16_mib_and_a_byte_more_fails_only_its_call() {
    capped(async || check_client(sized, MESSAGE, "max_message_size").await);
}

#[test]
fn a_client_takes_128_levels_and_129_fail_only_their_call() {
    capped(async || check_client(nested, 128, "max_nesting").await);
}

#[test]
fn a_client_takes_a_batch_of_100_and_drops_one_of_101() {
    capped(async || {
        for framing in TO_CLIENT {
            let client = client_of(framing, batched).await;
            let dropped = client.read_resource("amount:101").timeout(Duration::from_millis(250));
            assert!(dropped.await.is_err(), "{framing:?}");
            let taken = client.read_resource("amount:100").await;
            assert!(taken.is_ok(), "{framing:?}: {taken:?}");
        }
    });
}
