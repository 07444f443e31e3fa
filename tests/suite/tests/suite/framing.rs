//! Raw lines to our server: ids, junk, limits, and the end of the pipe.

use std::time::Duration;

use compere::transport::{Duplex, Frame, Lines, serve};
use compere::types::jsonrpc::Limits;
use compere::types::{CallToolResult, ProtocolVersion, RawJson};
use compere::{Server, Tool};
use futures_util::FutureExt;
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::*;

fn wire() -> Wire {
    Wire::start(demo(&Gate::default()))
}

fn wait(id: impl Into<Value>) -> Value {
    modern(id, "tools/call", json!({ "name": "wait" }))
}

fn echo(id: impl Into<Value>, text: &str) -> Value {
    modern(id, "tools/call", json!({ "name": "echo", "arguments": { "text": text } }))
}

#[tokio::test]
async fn ids_and_progress_tokens_come_back_exactly() {
    let gate = Gate::default();
    let wire = Wire::start(demo(&gate));
    for id in
        [json!(0), json!(7), json!("7"), json!(""), json!(-1), json!(u64::MAX), json!("\"é\n")]
    {
        gate.open.give();
        wire.send(modern(
            id.clone(),
            "tools/call",
            json!({ "name": "wait", "_meta": { "progressToken": id } }),
        ))
        .await;
        for place in ["/params/progressToken", "/params/progressToken", "/id"] {
            assert_eq!(wire.receive().await.pointer(place), Some(&id));
        }
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_read_is_answered_with_its_id_if_it_has_one() {
    let wire = wire();
    for (line, id, code) in [
        ("hello", Value::Null, -32700),
        (r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":{"#, json!(1), -32700),
        (r#"{"jsonrpc":"2.0","id":2,"method":"ping"} trailing"#, json!(2), -32700),
        (r#"{"id":3,"method":"ping"}"#, json!(3), -32600),
        (r#"{"jsonrpc":"2.0","method":7,"id":4}"#, json!(4), -32600),
        (r#"{"jsonrpc":"2.0","params":"x","method":"ping","id":"5"}"#, json!("5"), -32600),
        (r#"{"jsonrpc":"2.0","id":6}"#, json!(6), -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Value::Null, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, Value::Null, -32600),
        ("[]", Value::Null, -32600),
        ("42", Value::Null, -32600),
    ] {
        let answer = wire.ask(line).await;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{line}");
    }
    wire.assert_idle().await;
}

#[tokio::test]
async fn notifications_and_responses_are_never_answered() {
    let wire = wire();
    for line in [
        r#"{"jsonrpc":"2.0","method":"unknown"}"#,
        r#"{"jsonrpc":"2.0","method":"tools/call","params":7}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}"#,
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
        r#"{"id":1,"error":"broken"}"#,
    ] {
        wire.send(line).await;
    }
    wire.close().await;
    assert_eq!(wire.line().await, None);
}

#[tokio::test]
async fn null_reads_as_unset_and_nothing_unset_is_sent() {
    let wire = wire();
    wire.ask(initialize(LEGACY)).await;
    for params in [Value::Null, json!({ "cursor": null, "_meta": null })] {
        let answer = wire.ask(request(1, "tools/list", params)).await;
        assert_eq!(Vec::from_iter(answer["result"].as_object().unwrap().keys()), ["tools"]);
        assert!(!answer.to_string().contains("null"), "{answer}");
    }
}

#[tokio::test]
async fn params_of_any_wrong_shape_get_an_answer() {
    let wire = Wire::start(demo(&Gate::default()).dynamic());
    wire.ask(initialize(LEGACY)).await;
    let methods = [
        "tools/call",
        "resources/read",
        "prompts/get",
        "completion/complete",
        "resources/subscribe",
        "logging/setLevel",
        "subscriptions/listen",
        "initialize",
    ];
    for method in methods {
        for junk in [json!(7), json!([]), json!({ "a": [] })] {
            let keys =
                ["name", "uri", "ref", "argument", "level", "notifications", "protocolVersion"];
            let params = Value::from_iter(keys.map(|key| (key, junk.clone())));
            if method == "subscriptions/listen" && junk.is_object() {
                continue;
            }
            let message = if method == "subscriptions/listen" {
                modern(1, method, params)
            } else {
                request(1, method, params)
            };
            assert_eq!(wire.ask(&message).await["error"]["code"], -32602, "{message}");
        }
    }
}

#[tokio::test]
async fn nothing_that_a_host_might_take_for_a_line_break_is_written() {
    let pretty =
        || async { CallToolResult::new([]).structured_content(RawJson::trusted("{\r\n}".into())) };
    let wire = Wire::start(demo(&Gate::default()).tool(Tool::new("pretty", pretty)));
    wire.send(echo(1, "\u{85}\u{2028}\u{2029}")).await;
    assert_has(wire.line().await.unwrap(), r"\u0085\u2028\u2029");
    assert_eq!(
        wire.ask(modern(1, "tools/call", json!({ "name": "pretty" }))).await["result"]["structuredContent"],
        json!({})
    );
}

#[tokio::test]
async fn a_bom_crlf_blank_lines_and_bad_utf8_do_not_end_the_connection() {
    let (near, far) = tokio::io::duplex(4096);
    let ((reader, mut writer), (input, output)) = (tokio::io::split(near), tokio::io::split(far));
    tokio::spawn(serve(demo(&Gate::default()).build().unwrap(), Lines::new(input, output)));
    let bad = &b"{\"id\":2,\"method\":\"\xff\"}\n"[..];
    let bytes = [
        "\u{feff}".as_bytes(),
        echo(1, "a").to_string().as_bytes(),
        b"\r\n\n \r\n",
        bad,
        echo(3, "c").to_string().as_bytes(),
    ]
    .concat();
    writer.write_all(&bytes).await.unwrap();
    writer.shutdown().await.unwrap();

    let (lines, mut answers) = (Lines::new(reader, writer), Vec::new());
    while let Some(Frame::Whole(line)) = lines.receive(4096).await.unwrap() {
        let answer: Value = serde_json::from_slice(&line).unwrap();
        answers.push((answer["id"].as_u64().unwrap(), answer.get("result").is_some()));
    }
    answers.sort();
    assert_eq!(answers, [(1, true), (2, false), (3, true)]);
}

#[tokio::test]
async fn a_message_may_nest_128_deep_and_no_deeper() {
    let wire = Wire::start(shop(&Runs::default()));
    for (depth, expected) in
        [(128, "input_required"), (129, "max_nesting"), (100_000, "max_nesting")]
    {
        let nest = "[".repeat(depth - 3) + &"]".repeat(depth - 3);
        let call = modern(1, "tools/call", json!({ "name": "buy", "arguments": { "order": "@" } }));
        assert_has(wire.ask(call.to_string().replace(r#""@""#, &nest)).await, expected);
    }
}

#[tokio::test]
async fn only_2025_03_26_has_batches_of_up_to_100() {
    for &version in ProtocolVersion::ALL.iter().filter(|version| !version.is_modern()) {
        let wire = wire();
        wire.ask(initialize(version)).await;
        let pings = |count| Value::from_iter((0..count).map(|id| request(id, "ping", json!({}))));
        if version != ProtocolVersion::V2025_03_26 {
            assert_has(wire.ask(pings(1)).await, "only revision 2025-03-26 has batches");
            continue;
        }
        assert_eq!(wire.ask(pings(100)).await.as_array().unwrap().len(), 100);
        assert_has(wire.ask(pings(101)).await, "max_batch");

        let told = notification("initialized", json!({}));
        wire.send(json!([told])).await;
        let answers = wire.ask(json!([told, 7, request(1, "ping", json!({}))])).await;
        assert_eq!(
            (&answers[0]["error"]["code"], &answers[1]["id"], answers.get(2)),
            (&json!(-32600), &json!(1), None)
        );
    }
}

#[tokio::test]
async fn calls_that_share_an_id_are_both_served_and_neither_is_cancelled() {
    let gate = Gate::default();
    let wire = Wire::start(demo(&gate));
    for message in [wait(1), wait(1), notification("cancelled", json!({ "requestId": 1 }))] {
        wire.send(message).await;
    }
    wire.assert_idle().await;
    for _ in 0..2 {
        gate.open.give();
        assert_eq!(wire.receive().await["id"], 1);
    }
}

#[tokio::test]
async fn a_cancelled_call_sends_nothing_more() {
    let gate = Gate::default();
    let wire = Wire::start(demo(&gate));
    wire.send(wait("7")).await;
    gate.reached.take().await;
    wire.send(notification("cancelled", json!({ "requestId": 7 }))).await;
    wire.assert_idle().await;
    assert!(!gate.abandoned.is_given());
    wire.send(notification("cancelled", json!({ "requestId": "7" }))).await;
    gate.abandoned.take().await;
    wire.assert_idle().await;
}

#[tokio::test]
async fn the_1025th_call_in_flight_is_refused_until_one_ends() {
    let gate = Gate::default();
    let wire = Wire::start(demo(&gate));
    for id in 0..Limits::default().max_calls_in_flight {
        wire.send(wait(id)).await;
        gate.reached.take().await;
    }
    assert_has(wire.ask(wait("extra")).await, "max_calls_in_flight");
    wire.send(notification("cancelled", json!({ "requestId": 0 }))).await;
    wire.assert_idle().await;
}

#[tokio::test]
async fn a_burst_of_quick_calls_is_not_refused() {
    let wire = Wire::start(demo(&Gate::default()).limits(Limits::default().max_calls_in_flight(8)));
    let burst = Vec::from_iter((0..500).map(|id| echo(id, "x").to_string())).join("\n");
    let answers = async {
        for _ in 0..500 {
            assert_eq!(wire.receive().await["error"], Value::Null);
        }
    };
    tokio::join!(wire.send(burst), answers);
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_answers_are_drained_and_a_stuck_call_fails() {
    let gate = Gate::default();
    let slow = Tool::new("slow", || tokio::time::sleep(Duration::from_secs(4)));
    let wire = Wire::start(demo(&gate).tool(slow));
    wire.send(wait(1)).await;
    wire.send(modern(2, "tools/call", json!({ "name": "slow" }))).await;
    wire.close().await;
    assert_eq!(wire.receive().await["id"], 2);
    let failed = wire.receive().await;
    assert_eq!((&failed["id"], &failed["error"]["code"]), (&json!(1), &json!(-32603)));
    assert_eq!(settles(wire.line()).await, None);
    settles(gate.abandoned.take()).await;
}

#[tokio::test]
async fn a_broken_output_ends_serving() {
    let ((input, mut writer), (output, reader)) = (tokio::io::duplex(4096), tokio::io::duplex(1));
    drop(reader);
    writer.write_all(b"junk\n").await.unwrap();
    assert!(
        settles(serve(Server::builder("s", "1").build().unwrap(), Lines::new(input, output)))
            .await
            .is_err()
    );
}

/// A server whose output is full and unread, and whose call "held" waits at `gate`.
async fn unread(gate: &Gate) -> Wire {
    let (wire, text) = (Wire::start(demo(gate)), "x".repeat(1000));
    for id in 0..600 {
        settles(wire.send(echo(id, &text))).await;
    }
    wire.send(wait("held")).await;
    settles(gate.reached.take()).await;
    wire
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_output_is_full_still_reads_a_cancellation_and_loses_no_answer() {
    let gate = Gate::default();
    let wire = unread(&gate).await;
    wire.send(notification("cancelled", json!({ "requestId": "held" }))).await;
    settles(gate.abandoned.take()).await;
    for _ in 0..600 {
        assert!(wire.receive().await["result"].is_object());
    }
    wire.assert_idle().await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_cannot_be_written_yet_does_not_keep_a_cancellation_unread() {
    let gate = Gate::default();
    let wire = unread(&gate).await;
    wire.send("junk").await;
    wire.send(notification("cancelled", json!({ "requestId": "held" }))).await;
    settles(gate.abandoned.take()).await;
}

#[tokio::test]
async fn a_read_that_is_dropped_halfway_through_a_line_loses_none_of_it() {
    let (reader, mut writer) = tokio::io::duplex(64);
    let lines = Lines::new(reader, tokio::io::sink());
    writer.write_all(b"first half, ").await.unwrap();
    assert!(lines.receive(64).now_or_never().is_none());
    writer.write_all(b"second half\n").await.unwrap();
    let Some(Frame::Whole(line)) = lines.receive(64).await.unwrap() else { panic!("no line") };
    assert_eq!(line, "first half, second half");
}

#[tokio::test]
async fn a_reader_keeps_no_share_of_the_buffer_that_a_long_line_needed() {
    let text = "x".repeat(1 << 20) + "\nnext\n";
    let lines = Lines::new(std::io::Cursor::new(text), tokio::io::sink());
    let Some(Frame::Whole(long)) = lines.receive(2 << 20).await.unwrap() else { panic!("no line") };
    assert_eq!((long.len(), long.is_unique()), (1 << 20, true));
    let Some(Frame::Whole(next)) = lines.receive(2 << 20).await.unwrap() else { panic!("no line") };
    assert_eq!(next, "next");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn lines_read_the_same_in_any_chunks(
        lines in prop::collection::vec(("[ab]{0,12}", "\r?\n"), 0..8),
        chunk in 1..20_usize,
    ) {
        const LIMIT: usize = 8;

        let text: String = lines.iter().flat_map(|(line, end)| [line.as_str(), end]).collect();
        let (reader, mut writer) = tokio::io::duplex(chunk);
        let write = async move { writer.write_all(text.as_bytes()).await.unwrap() };
        let read = async {
            let (framed, mut read) = (Lines::new(reader, tokio::io::sink()), Vec::new());
            while let Some(frame) = framed.receive(LIMIT).await.unwrap() {
                read.push(match frame {
                    Frame::Whole(line) if line.len() <= LIMIT => Some(line.to_vec()),
                    _ => None,
                });
            }
            read
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let expected = lines.iter().map(|(line, _)| line.as_bytes()).filter(|line| !line.is_empty());
        let expected = Vec::from_iter(expected.map(|line| (line.len() <= LIMIT).then(|| line.to_vec())));
        prop_assert_eq!(runtime.block_on(async { tokio::join!(read, write).0 }), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn serving_fails_if_the_last_answers_are_never_read() {
    let (wire, far) = Wire::new();
    let wordy = Tool::new("wordy", || async { "x".repeat(1 << 20) });
    let serving = tokio::spawn(serve(demo(&Gate::default()).tool(wordy).build().unwrap(), far));
    wire.send(modern(1, "tools/call", json!({ "name": "wordy" }))).await;
    wire.close().await;
    assert_has(serving.await.unwrap().unwrap_err(), "did not read the last answers");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_only_waits_for_a_slow_reader_is_not_cut_short_at_the_end_of_input() {
    let (wire, far) = Wire::new();
    let reporting = Tool::new("reporting", |progress: compere::Progress| async move {
        for step in 1..=2000 {
            progress.send(step.into(), None, None);
            tokio::task::yield_now().await;
        }
        "done"
    });
    let serving = tokio::spawn(serve(demo(&Gate::default()).tool(reporting).build().unwrap(), far));
    let mut call = modern(1, "tools/call", json!({ "name": "reporting" }));
    call["params"]["_meta"]["progressToken"] = 1.into();
    wire.send(call).await;
    wire.close().await;
    tokio::time::sleep(Duration::from_secs(30)).await;
    let mut message = wire.receive().await;
    while message.get("id").is_none() {
        message = wire.receive().await;
    }
    assert_eq!(message["result"]["content"][0]["text"], "done", "{message}");
    serving.await.unwrap().unwrap();
}
