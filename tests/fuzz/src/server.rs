//! A whole server on a pipe, which must answer each request once, and never with its own fault.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use compere::{Ask, HandlerError, Json, JsonSchema, Server, prompt, resource, schemars, tool};
use compere_transport::Lines;
use compere_types::ErrorCode;
use compere_types::jsonrpc::{Limits, Message, Packet};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    size: Option<u8>,
    #[serde(default)]
    marks: BTreeMap<String, bool>,
    #[serde(default)]
    branches: Vec<Tree>,
}

#[tool]
async fn grow(tree: Tree, _rate: Option<f64>) -> Json<Tree> {
    Json(tree)
}

async fn confirm(ask: Ask) -> Result<(), HandlerError> {
    ask.confirm("sure", "Fell it?").await
}

#[tool(resolver = confirm)]
async fn fell() {}

#[resource("wood://{+path}{?line}")]
async fn page(path: String, line: Option<u32>) -> String {
    format!("{path} {line:?}")
}

#[prompt]
async fn describe(kind: String) -> String {
    kind
}

pub(crate) fn session(input: &[u8]) {
    static SERVER: LazyLock<Server> = LazyLock::new(|| {
        let server = Server::builder("wood", "1").tool(grow).tool(fell);
        server.resource(page).prompt(describe).build().unwrap()
    });
    let mut output = Vec::new();
    crate::run(async {
        let (mut reader, writer) = tokio::io::duplex(1 << 12);
        let pipe = Lines::new(std::io::Cursor::new(input.to_vec()), writer);
        let serve = compere_transport::serve(SERVER.clone(), pipe);
        tokio::try_join!(serve, async { Ok(reader.read_to_end(&mut output).await?) }).unwrap();
    });

    let parse = |line: &[u8]| Packet::parse(line.to_vec().into(), &Limits::default());
    let mut answered = Vec::new();
    for line in crate::lines(&output).filter(|line| !line.is_empty()) {
        // An echo can nest deeper than the request did, so only the syntax is certain.
        serde_json::from_slice::<serde::de::IgnoredAny>(line).unwrap();
        for message in parse(line).into_messages() {
            match message {
                Ok(Message::Response(response)) => {
                    let error = response.outcome.err();
                    assert!(
                        error.as_ref().is_none_or(|it| it.code != ErrorCode::INTERNAL_ERROR),
                        "{error:?}"
                    );
                    answered.extend(response.id);
                }
                Ok(_) => {}
                Err(malformed) => answered.extend(malformed.id),
            }
        }
    }
    let mut awaited = Vec::new();
    for line in crate::lines(input) {
        for message in parse(line).into_messages().flatten() {
            if matches!(&message, Message::Notification(it) if it.method().ends_with("cancelled")) {
                return;
            }
        }
        if let Packet::One(Ok(Message::Request(request))) = parse(line) {
            // These two can still be waiting for the client when its input ends.
            let asks = request.params.fields.get_str("name").is_some_and(|name| name == "fell");
            if !asks && request.method() != "subscriptions/listen" {
                awaited.push(request.id);
            }
        }
    }
    for id in awaited {
        let place = answered.iter().position(|answered| *answered == id);
        answered.swap_remove(place.unwrap_or_else(|| panic!("request {id} got no answer")));
    }
}
