//! The refusal at each of a server's limits.

use compere::layers::RateLimit;
use compere::server::ServerBuilder;
use compere::types::jsonrpc::Limits;
use serde_json::{Value, json};

use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let server = || demo(&Gate::default());
    let limits = Limits::default();
    let ping = request(1, "ping", json!({}));
    let listen = modern(1, "subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": ["a:b"] } }));
    let call = modern(1, "tools/call", json!({ "name": "echo" }));
    let cases: [(ServerBuilder, Value); 10] = [
        (server().memory_budget(1 << 20), initialize("1".repeat(300_000))),
        (server().limits(limits.max_message_size(1)), ping.clone()),
        (server().limits(limits.max_nesting(1)), ping.clone()),
        (server().limits(limits.max_batch(1)), json!([ping, ping])),
        (server().limits(limits.max_calls_in_flight(0)), initialize(LEGACY)),
        (server().memory_budget(0), initialize(LEGACY)),
        (server().layer(RateLimit::per_minute(0)), call.clone()),
        (server().max_listen_streams(0), listen.clone()),
        (server().max_subscriptions(0), listen.clone()),
        (server().max_uri_length(1), listen.clone()),
    ];
    let mut texts = Vec::new();
    for (server, message) in cases {
        let web = Web::start(server);
        let web = if message == listen || message == call { web.mirroring(&message) } else { web };
        texts.push(web.post(message).await.error_text().await);
    }
    let rows = json!({ "rows": vec![json!({ "a": 0 }); 60_000] });
    let bulky = modern(1, "tools/call", json!({ "name": "buy", "arguments": { "order": rows } }));
    let answer = Wire::start(shop(&Runs::default())).ask(bulky).await;
    texts.push(answer["result"]["content"][0]["text"].as_str().unwrap_or(&answer.to_string()).into());
    texts
}
