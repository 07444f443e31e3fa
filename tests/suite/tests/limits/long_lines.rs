//! A line that goes on far past the limit, of which neither role may keep more than that.

use std::time::Duration;

use compere::transport::{Lines, serve};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, ReadHalf, WriteHalf};

use crate::MESSAGE;
use crate::caps::{MEMORY, paused};
use crate::support::*;

/// An end of a pipe on which a line can be left unfinished.
struct Raw(BufReader<DuplexStream>);

impl Raw {
    fn new() -> (Self, Lines<ReadHalf<DuplexStream>, WriteHalf<DuplexStream>>) {
        let (near, far) = tokio::io::duplex(64 << 10);
        let (reader, writer) = tokio::io::split(far);
        (Self(BufReader::new(near)), Lines::new(reader, writer))
    }

    async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    async fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Writes `start` and twice the limit, and checks that the other end has not kept it.
    async fn flood(&mut self, start: &str) {
        let chunk = "x".repeat(64 << 10);
        let before = MEMORY.allocated();
        self.write(start).await;
        for _ in 0..2 * MESSAGE / chunk.len() {
            self.write(&chunk).await;
        }
        let kept = MEMORY.allocated().saturating_sub(before);
        assert!(kept < MESSAGE, "{kept} bytes are kept");
    }
}

#[test]
fn a_server_skips_an_overlong_line_and_refuses_it_by_the_id_at_its_end() {
    paused(async || {
        let (mut raw, far) = Raw::new();
        tokio::spawn(serve(demo(&Gate::default()).build().unwrap(), far));
        raw.flood(r#"{"jsonrpc":"2.0","method":"ping","pad":""#).await;
        raw.write("\",\"id\":9}\n").await;
        let refusal = raw.receive().await;
        assert_eq!(refusal["id"], 9);
        assert_has(refusal, "max_message_size");
        raw.write(&format!("{}\n", request(1, "ping", json!({})))).await;
        assert!(raw.receive().await["result"].is_object());
    });
}

#[test]
fn a_client_skips_a_line_that_never_ends_until_its_call_times_out() {
    paused(async || {
        let (mut raw, far) = Raw::new();
        let connecting = tokio::spawn(client().connect(far));
        let probe = raw.receive().await;
        raw.write(&format!("{}\n", result_for(&probe, handshake(MODERN)))).await;
        let client = connecting.await.unwrap().unwrap();

        let call = tokio::spawn(client.read_resource("app://x").into_future());
        raw.receive().await;
        raw.flood(r#"{"jsonrpc":"2.0","result":""#).await;
        while !call.is_finished() {
            raw.write("x").await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        assert_has(call.await.unwrap().unwrap_err(), "raise `timeout`");
    });
}
