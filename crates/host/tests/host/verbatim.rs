//! A stand-in passes on the upstream's own text.

use std::sync::Arc;
use std::time::Duration;

use compere::client::Target;
use compere::transport::{BoxFuture, Connect, Duplex, Error, Exchange, Frame, pair, serve};
use compere::types::jsonrpc::Limits;
use compere_host::Remote;
use serde_json::Value;

const HELLO: &str = r#"{"serverInfo":{"version":"1","name":"odd"},"capabilities":{"x-own":{},"tasks":{"list":{}}},"protocolVersion":"2025-11-25"}"#;
const TOOLS: &str = r#"{"tools":[{"x":null,"inputSchema":{"properties":{"z":{"maximum":1e400},"a":{}},"type":"object"},"name":"t","execution":{"taskSupport":"required"}}],"x-page":1.10}"#;
const RESULT: &str = r#"{"isError":false,"x":[],"content":[{"text":"é","type":"text","x":12345678901234567890123}]}"#;
const TASK: &str = r#"{"taskId":"7","status":"working"}"#;
const DATA: &str = r#"{"z":1e400,"a":1.10}"#;
const LOG: &str = r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":{"z":1,"a":2}}}"#;

async fn receive(pipe: &impl Duplex) -> Option<String> {
    match pipe.receive(usize::MAX).await.unwrap()? {
        Frame::Whole(bytes) => Some(String::from_utf8(bytes.into()).unwrap()),
        other => panic!("{other:?}"),
    }
}

fn response(id: &Value, result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// A legacy server that declares no tools, has some all the same, and logs after it has answered.
async fn play_upstream(pipe: impl Duplex) {
    while let Some(message) = receive(&pipe).await {
        let message: Value = message.parse().unwrap();
        let id = &message["id"];
        let answers = match message["method"].as_str().unwrap() {
            "notifications/roots/list_changed" => vec![LOG.into()],
            _ if id.is_null() => continue,
            "initialize" => vec![response(id, HELLO)],
            "tools/list" => vec![response(id, TOOLS)],
            "tools/call" => vec![response(id, RESULT)],
            "tasks/get" => vec![response(id, TASK)],
            "x/log" => vec![response(id, "{}"), LOG.into()],
            _ => vec![format!(
                r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"No","data":{DATA}}}}}"#
            )],
        };
        for answer in answers {
            pipe.send(&[answer]).await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// A target that can be connected to again, so that the host's connection is its own.
struct Odd;

impl Connect for Odd {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        let (near, far) = pair();
        tokio::spawn(play_upstream(far));
        Box::pin(async move { near.into_connect().connect(limits).await })
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_host_gets_the_bytes_that_a_direct_connection_would_give() {
    let (host, far) = pair();
    tokio::spawn(serve(Remote::connect(Odd).await.unwrap().into_server().build().unwrap(), far));
    let hello = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}"#;
    for (method, params, result) in [
        ("initialize", hello, HELLO),
        ("tools/list", "{}", TOOLS),
        ("tools/call", r#"{"name":"t"}"#, RESULT),
        ("tasks/get", r#"{"taskId":"7"}"#, TASK),
        ("x/log", "{}", "{}"),
    ] {
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        host.send(&[request]).await.unwrap();
        assert_eq!(receive(&host).await.unwrap(), response(&1.into(), result));
    }
    assert_eq!(receive(&host).await.unwrap(), LOG);

    host.send(&[r#"{"jsonrpc":"2.0","id":1,"method":"x/absent"}"#.into()]).await.unwrap();
    assert!(receive(&host).await.unwrap().contains(DATA));

    let changed = r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#;
    host.send(&[changed.into()]).await.unwrap();
    assert_eq!(receive(&host).await.unwrap(), LOG);
}
