//! A server that is asked to end does so in order: at SIGTERM, or on Windows at a console's events.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::stdio::{connect, spawn};
use crate::support::*;

/// On Windows: Ctrl-C, Ctrl-Break, and the closing of the console.
const SIGNALS: &[&str] = if cfg!(unix) { &["-TERM"] } else { &["0", "1", "2"] };

async fn send(signal: &str, process: &Child) {
    let id = process.id().unwrap().to_string();
    let status = if cfg!(unix) {
        Command::new("sh").args(["-c", r#"kill "$0" "$1""#, signal, &id]).status().await
    } else {
        // It is built from `tests/windows`.
        Command::new("console_event").args([&id, signal]).status().await
    };
    assert!(status.unwrap().success());
}

#[tokio::test]
async fn a_stdio_server_finishes_its_calls_and_exits_while_its_input_is_open() {
    for signal in SIGNALS {
        let mut process = spawn("serve");
        let mut input = process.stdin.take().unwrap();
        let mut answers = BufReader::new(process.stdout.take().unwrap()).lines();
        let call = |tool| modern(tool, "tools/call", json!({ "name": tool }));
        let calls = format!("{}\n{}\n", call("slow"), call("pid"));
        input.write_all(calls.as_bytes()).await.unwrap();
        settles(answers.next_line()).await.unwrap();
        send(signal, &process).await;
        assert_has(settles(answers.next_line()).await.unwrap().unwrap(), "done");
        assert!(settles(process.wait()).await.unwrap().success(), "{signal}");
    }
}

#[tokio::test]
async fn an_http_server_ends_its_streams_and_exits() {
    for signal in SIGNALS {
        let mut process = spawn("http");
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let client = connect(lines.next_line().await.unwrap().unwrap()).await;
        let mut changes = client.listen(compere::types::SubscriptionFilter::lists()).await.unwrap();
        send(signal, &process).await;
        assert!(settles(changes.next()).await.is_none());
        assert!(settles(process.wait()).await.unwrap().success(), "{signal}");
    }
}
