//! How many calls, sessions, listen streams and waiting changes there may be at once.

use std::time::Duration;

use compere::Server;
use compere::types::{Change, SubscriptionFilter};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::caps::paused;
use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_pipe_has_1024_calls_in_flight_and_the_next_is_refused_until_one_ends() {
    paused(async || {
        let eras: [fn(u32, &str, Value) -> Value; 2] = [request, modern];
        for era in eras {
            let wait = |id: u32| era(id, "tools/call", json!({ "name": "wait" }));
            let gate = Gate::default();
            let wire = Wire::start(demo(&gate));
            wire.ask(initialize(LEGACY)).await;
            for id in 0..1024 {
                wire.send(wait(id)).await;
                settles(gate.reached.take()).await;
            }
            assert_has(wire.ask(wait(1024)).await, "max_calls_in_flight");
            gate.open.give();
            assert_has(wire.receive().await, "passed");
            wire.send(wait(1025)).await;
            settles(gate.reached.take()).await;
        }
    });
}

#[test]
fn a_session_has_1024_calls_in_flight_and_the_next_is_refused_until_one_ends() {
    paused(async || {
        let gate = Gate::default();
        let session = Web::start(demo(&gate)).session(LEGACY).await;
        let wait = |id: u32| {
            request(id, "tools/call", json!({ "name": "wait", "_meta": { "progressToken": id } }))
        };
        let mut open = Vec::new();
        for id in 0..1024 {
            open.push(session.post(wait(id)).await);
            settles(gate.reached.take()).await;
        }
        assert_has(session.post(wait(1024)).await.error_text().await, "max_calls_in_flight");
        gate.open.give();
        while open[0].message().await.get("result").is_none() {}
        assert_has(session.post(wait(1025)).await.message().await, "notifications/progress");
    });
}

#[test]
fn a_client_sends_1024_calls_and_holds_the_next_until_one_ends() {
    paused(async || {
        let (wire, client) = Wire::from(client(), MODERN).await;
        for _ in 0..1025 {
            tokio::spawn(client.read_resource("app://x").into_future());
        }
        let mut last = Value::Null;
        for _ in 0..1024 {
            last = wire.receive().await;
        }
        assert!(timeout(SECOND, wire.line()).await.is_err());
        wire.send(result_for(&last, json!({ "contents": [] }))).await;
        assert_eq!(wire.receive().await["method"], "resources/read");
    });
}

#[test]
fn a_server_has_10_000_listen_streams_and_the_next_is_refused_until_one_ends() {
    paused(async || {
        let server = Server::builder("limits", "1").dynamic().build().unwrap();
        let client = client().connect(server.clone()).await.unwrap();
        let listen = || client.listen(SubscriptionFilter::lists());
        let mut listeners = Vec::new();
        for _ in 0..10_000 {
            listeners.push(listen().await.unwrap());
        }
        assert_has(protocol_error(listen().await), "max_listen_streams");
        listeners.pop();
        listeners.push(listen().await.unwrap());
        server.publish(Change::Tools);
        for listener in &mut listeners {
            assert_eq!(settles(listener.next()).await.unwrap().unwrap(), Change::Tools);
        }
    });
}

#[test]
fn a_reader_may_be_1024_changes_behind_and_is_closed_at_one_more() {
    paused(async || {
        let server = Server::builder("limits", "1").dynamic().build().unwrap();
        let client = client().connect(server.clone()).await.unwrap();
        let uris = Vec::from_iter((0..1024).map(|n| format!("app://{n}")));
        let filter = SubscriptionFilter::lists().resource_subscriptions(uris.clone());
        let mut listener = client.listen(filter).await.unwrap();
        for is_past in [false, true] {
            uris.iter().for_each(|uri| server.resource_updated(uri));
            if is_past {
                server.publish(Change::Tools);
            }
            for _ in 0..1024 {
                settles(listener.next()).await.unwrap().unwrap();
            }
            let has_ended = matches!(timeout(SECOND, listener.next()).await, Ok(None));
            assert_eq!(has_ended, is_past);
        }
    });
}
