//! `bridge` for one server. Its child here is another bridge, to a legacy server in this process. So
//! each child has a session there, which ends only if the child is closed in good order.

use std::path::Path;

use compere::types::{Change, ProtocolVersion, SubscriptionFilter};
use compere::{Call, Client, Tool};
use compere_testing::{Script, connect};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::{COMPERE, bistro, command, run, serve};

pub(crate) struct Upstream {
    pub(crate) url: String,
    ended: UnboundedReceiver<String>,
}

impl Upstream {
    pub(crate) async fn start() -> Self {
        let (ends, ended) = mpsc::unbounded_channel();
        let whose = |call: Call| async move { format!("{:?}", call.session().unwrap()) };
        let server = bistro()
            .protocol_versions(ProtocolVersion::LATEST_LEGACY)
            .tool(Tool::new("whose", whose).read_only())
            .on_session_end(move |session| {
                let _ = ends.send(format!("{session:?}"));
                async {}
            });
        Self { url: serve(server.build().unwrap()).await, ended }
    }

    async fn wait_for_end_of(&mut self, session: &str) {
        while self.ended.recv().await.unwrap() != session {}
    }
}

pub(crate) struct HttpBridge {
    pub(crate) url: String,
    process: Child,
    notes: Lines<BufReader<ChildStderr>>,
}

impl HttpBridge {
    pub(crate) async fn start(home: &Path, words: &[&str]) -> Self {
        let words = [&["bridge", "--http", "127.0.0.1:0"], words].concat();
        let mut process = command(home, &words).spawn().unwrap();
        let notes = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut bridge = Self { url: String::new(), process, notes };
        bridge.url = bridge.wait_for_note("Serving at ").await;
        bridge
    }

    /// Gives the rest of the next line on stderr that starts with `start`.
    pub(crate) async fn wait_for_note(&mut self, start: &str) -> String {
        loop {
            if let Some(rest) = self.notes.next_line().await.unwrap().unwrap().strip_prefix(start) {
                return rest.into();
            }
        }
    }
}

async fn whose(client: &Client) -> String {
    client.call_tool("whose", ()).await.unwrap().text()
}

/// A stdio bridge that has had one call, and the session of its child.
async fn stdio_bridge(home: &Path, url: &str) -> (Child, String) {
    let mut bridge = command(home, &["bridge", "--", COMPERE, "bridge", url]).spawn().unwrap();
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "host", "version": "1" } });
    let mut answers = BufReader::new(bridge.stdout.as_mut().unwrap()).lines();
    let mut answer = json!(null);
    for (method, params) in [("initialize", hello), ("tools/call", json!({ "name": "whose" }))] {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        bridge.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
        answer = answers.next_line().await.unwrap().unwrap().parse().unwrap();
    }
    (bridge, answer["result"]["content"][0]["text"].as_str().unwrap().into())
}

#[tokio::test]
async fn an_old_stdio_server_gains_a_modern_endpoint() {
    let (home, upstream) = (tempfile::tempdir().unwrap(), Upstream::start().await);
    let words = ["--protocol", "2025-06-18", "--", COMPERE, "bridge", &upstream.url];
    let bridge = HttpBridge::start(home.path(), &words).await;
    let book = async |date: &str| {
        let client = Script::new().accept().connect(&*bridge.url, ProtocolVersion::LATEST).await;
        let result = client.call_tool("book_table", json!({ "date": date })).await.unwrap();
        assert_eq!(result.text(), format!("Booked for {date}."));
        assert_eq!(client.asked(), [format!("Book {date}?")]);
    };
    tokio::join!(book("Monday"), book("Friday"), book("Sunday"));
}

#[tokio::test]
async fn at_the_end_of_input_the_child_closes_in_good_order() {
    let (home, mut upstream) = (tempfile::tempdir().unwrap(), Upstream::start().await);
    let (mut bridge, session) = stdio_bridge(home.path(), &upstream.url).await;
    assert_eq!(bridge.wait().await.unwrap().code(), Some(0));
    upstream.wait_for_end_of(&session).await;
}

#[cfg(unix)]
fn send(signal: i32, process: u32) {
    use rustix::process::{Pid, Signal, kill_process};

    kill_process(Pid::from_raw(process as i32).unwrap(), Signal::from_named_raw(signal).unwrap())
        .unwrap();
}

#[cfg(windows)]
fn send(event: i32, process: u32) {
    let mut helper = std::process::Command::new("console_event");
    assert!(helper.arg(process.to_string()).arg(event.to_string()).status().unwrap().success());
}

#[cfg_attr(
    all(windows, not(wine)),
    ignore = "needs `console_event`, which `cargo xtask windows` builds"
)]
#[tokio::test]
async fn at_a_signal_every_child_closes_in_good_order() {
    let (home, mut upstream) = (tempfile::tempdir().unwrap(), Upstream::start().await);
    let stop = async |process: &mut Child, signal| {
        let _open_input = process.stdin.take();
        send(signal, process.id().unwrap());
        process.wait().await.unwrap().code()
    };
    // SIGTERM and SIGINT; or Ctrl-C and the closing of the console.
    let signals = if cfg!(unix) { [(15, 143), (2, 130)] } else { [(0, 130), (2, 130)] };
    for (signal, status) in signals {
        let (mut bridge, session) = stdio_bridge(home.path(), &upstream.url).await;
        assert_eq!(stop(&mut bridge, signal).await, Some(status));
        upstream.wait_for_end_of(&session).await;

        let words = ["--", COMPERE, "bridge", &upstream.url];
        let mut bridge = HttpBridge::start(home.path(), &words).await;
        let client = connect(&*bridge.url, ProtocolVersion::LATEST_LEGACY).await;
        let session = whose(&client).await;
        assert_eq!(stop(&mut bridge.process, signal).await, Some(0));
        upstream.wait_for_end_of(&session).await;
    }
}

#[tokio::test]
async fn a_watched_file_restarts_the_child_and_the_host_is_told() {
    let (home, mut upstream) = (tempfile::tempdir().unwrap(), Upstream::start().await);
    let program = home.path().join("program");
    std::fs::write(&program, "1").unwrap();
    for version in [ProtocolVersion::LATEST_LEGACY, ProtocolVersion::LATEST] {
        let mut bridge = std::process::Command::new(COMPERE);
        bridge.args(["bridge", "--watch"]).arg(&program).args([
            "--",
            COMPERE,
            "bridge",
            &upstream.url,
        ]);
        let host = connect(bridge, version).await;
        let first = whose(&host).await;
        let mut changes = host.listen(SubscriptionFilter::lists()).await.unwrap();
        std::fs::write(&program, version.as_str()).unwrap();
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
        upstream.wait_for_end_of(&first).await;
        assert_ne!(whose(&host).await, first);
    }
}

#[tokio::test]
async fn wrong_usage_is_refused_before_a_server_starts() {
    let public = ["--http", "127.0.0.1:0", "--public-url", "https://mcp.example.com/mcp"];
    for (words, text) in [
        (&public[..], "Anyone who can reach this address"),
        (&["--http", "0.0.0.0:0"], "Anyone who can reach this address"),
        (&["--http", "127.0.0.1:0", "--tokens", "absent"], "Cannot read the tokens absent"),
        (&["--tokens", "absent"], "--http"),
        (&["--deny", "["], "Cannot use the glob"),
        (&["--audit", "absent/calls"], "Cannot write to the audit log"),
        (&["--watch", "absent"], "Cannot watch absent"),
        (&[&public[..], &["--dangerously-allow-anyone"]].concat(), "Cannot start the server"),
        (&[], "Cannot start the server"),
    ] {
        run(&[&["bridge"], words, &["--", "no-such-program"]].concat()).await.check(2, &[text]);
    }
}
