//! A call in flight: progress, logs, cancellation, time limits and load.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere::client::Error;
use compere::types::jsonrpc::Limits;
use compere::types::{LogLevel, ProtocolVersion};
use compere::{Cancellation, Client, Log, Progress, Server, State, tool};
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn progress_arrives_in_order_before_the_result_and_only_grows() {
    #[tool]
    async fn count(progress: Progress) {
        for done in [1.0, 1.0, 0.5, f64::NAN, 2.0] {
            progress.send(done, Some(2.0), Some("counting"));
        }
    }

    matrix(async |cell| {
        let client = cell.start(Server::builder("s", "1").tool(count)).await;
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let call = client.call_tool("count", ());
        call.on_progress(move |update| sink.lock().unwrap().push((update.progress, update.total)))
            .await
            .unwrap();
        assert_eq!(*seen.lock().unwrap(), [(1.0, Some(2.0)), (2.0, Some(2.0))]);
    })
    .await;
}

#[tokio::test]
async fn log_messages_come_from_the_level_that_the_client_asked_for() {
    #[tool]
    async fn talk(log: Log) {
        log.debug("debug");
        log.warning("warning");
        log.error("error");
    }

    matrix(async |cell| {
        let (sender, mut logged) = unbounded_channel();
        let listening =
            client().on_log(LogLevel::Warning, move |message| drop(sender.send(message.data)));
        let client =
            cell.connect(listening, &Server::builder("s", "1").tool(talk).build().unwrap()).await;
        client.call_tool("talk", ()).await.unwrap();
        client.set_log_level(LogLevel::Debug).await.unwrap();
        client.call_tool("talk", ()).await.unwrap();
        for expected in ["warning", "error", "debug", "warning", "error"] {
            assert_eq!(logged.recv().await.unwrap(), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn dropping_a_call_stops_its_handler_and_nothing_else() {
    matrix(async |cell| {
        let gate = Gate::default();
        let client = cell.start(demo(&gate)).await;
        let kept = gate.hold(client.call_tool("wait", ())).await;
        gate.hold(client.call_tool("wait", ())).await.abort();
        gate.abandoned.take().await;
        gate.open.give();
        assert_eq!(kept.await.unwrap().unwrap().text(), "passed");
    })
    .await;
}

#[tokio::test]
async fn work_that_a_drop_cannot_stop_is_told_of_the_cancellation() {
    #[tool]
    fn grind(cancellation: Cancellation, State(gate): State<Gate>) {
        gate.reached.give();
        tokio::runtime::Handle::current().block_on(cancellation.cancelled());
        if cancellation.is_cancelled() {
            gate.abandoned.give();
        }
    }

    matrix(async |cell| {
        let gate = Gate::default();
        let client = cell.start(demo(&gate).tool(grind)).await;
        gate.hold(client.call_tool("grind", ())).await.abort();
        settles(gate.abandoned.take()).await;
    })
    .await;
}

#[tokio::test]
async fn closing_a_client_fails_its_calls_for_every_clone() {
    matrix(async |cell| {
        let gate = Gate::default();
        let client = cell.start(demo(&gate)).await;
        let pending = gate.hold(client.call_tool("wait", ())).await;
        client.clone().close().await;
        assert!(matches!(pending.await.unwrap(), Err(Error::Closed(_))));
        assert!(matches!(client.ping().await, Err(Error::Closed(_))));
    })
    .await;
}

#[tokio::test]
async fn calls_from_many_clones_get_their_own_answers_past_a_slow_one() {
    matrix(async |cell| {
        let gate = Gate::default();
        let client = cell.start(demo(&gate)).await;
        let _slow = gate.hold(client.call_tool("wait", ())).await;
        let calls = (0..12).map(|n| {
            tokio::spawn(
                client.clone().call_tool("echo", json!({ "text": n.to_string() })).into_future(),
            )
        });
        for (n, answer) in join_all(calls).await.into_iter().enumerate() {
            assert_eq!(answer.unwrap().unwrap().text(), n.to_string());
        }
    })
    .await;
}

#[tokio::test]
async fn text_with_every_kind_of_line_break_arrives_unchanged() {
    let text = "a\nb\r\nc\u{85}d\u{2028}e\u{2029}\0😀\n\ndata: x".repeat(2000);
    matrix(async |cell| {
        let client = cell.start(demo(&Gate::default())).await;
        assert!(client.call_tool("echo", json!({ "text": text })).await.unwrap().text() == text);
    })
    .await;
}

#[tokio::test]
async fn a_message_past_the_limit_of_either_side_fails_only_its_call() {
    let small = Limits::default().max_message_size(2048);
    matrix(async |cell| {
        let server = |limits| demo(&Gate::default()).limits(limits).build().unwrap();
        let sides =
            [(client().limits(small), server(Limits::default())), (client(), server(small))];
        for (client, server) in sides {
            let client = cell.connect(client, &server).await;
            let outcome = client.call_tool("echo", json!({ "text": "x".repeat(3000) })).await;
            // In one process nothing is framed, so there is nothing to bound.
            match cell.is_framed() {
                true => assert_has(outcome.unwrap_err(), "Limits::max_message_size"),
                false => assert_eq!(outcome.unwrap().text().len(), 3000),
            }
            assert_eq!(client.call_tool("echo", json!({ "text": "x" })).await.unwrap().text(), "x");
        }
    })
    .await;
}

/// Works for `steps` times `seconds`, and reports after each step.
#[tool]
async fn work(steps: u32, seconds: u64, progress: Progress) {
    for step in 0..steps {
        sleep(Duration::from_secs(seconds)).await;
        progress.report(step, steps);
    }
}

async fn in_process(
    client: compere::client::ClientBuilder,
    version: ProtocolVersion,
    gate: &Gate,
) -> Client {
    client.protocol_versions(version).connect(demo(gate).tool(work).build().unwrap()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_call_has_two_minutes_between_reports_and_an_hour_in_all() {
    for version in [LEGACY, MODERN] {
        let client = in_process(client(), version, &Gate::default()).await;
        let work = |steps, seconds| {
            client.call_tool("work", json!({ "steps": steps, "seconds": seconds }))
        };
        work(30, 119).await.unwrap();
        assert_has(work(1, 121).await.unwrap_err(), "after 120s. To wait longer, raise `timeout`");
        assert_has(
            work(31, 119).await.unwrap_err(),
            "after 3600s. To wait longer, raise `total_timeout`",
        );
        work(1, 9000).timeout(Duration::MAX).total_timeout(Duration::MAX).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_is_cancelled() {
    for version in [LEGACY, MODERN] {
        let gate = Gate::default();
        let client = in_process(client().timeout(Duration::from_secs(1)), version, &gate).await;
        assert!(matches!(client.call_tool("wait", ()).await, Err(Error::Timeout { .. })));
        assert!(gate.abandoned.is_given());
    }
}

#[tokio::test(start_paused = true)]
async fn the_clock_stops_while_a_person_answers() {
    for version in [LEGACY, MODERN] {
        let slow = client().total_timeout(Duration::from_secs(5)).on_elicitation(|_| async {
            sleep(Duration::from_secs(500)).await;
            Ok(yes())
        });
        let client = slow
            .protocol_versions(version)
            .connect(shop(&Runs::default()).build().unwrap())
            .await
            .unwrap();
        assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "Purchase 1.");
    }
}

#[tokio::test(start_paused = true)]
async fn past_its_own_limit_a_client_waits_its_turn() {
    let gate = Gate::default();
    let client =
        in_process(client().limits(Limits::default().max_calls_in_flight(1)), MODERN, &gate).await;
    let first = gate.hold(client.call_tool("wait", ())).await;
    assert!(matches!(
        client.discover().timeout(Duration::from_secs(1)).await,
        Err(Error::Timeout { .. })
    ));
    gate.open.give();
    client.discover().await.unwrap();
    assert_eq!(first.await.unwrap().unwrap().text(), "passed");
}

#[tokio::test]
async fn a_handler_that_floods_its_client_still_delivers_its_last_progress() {
    #[tool]
    async fn flood(progress: Progress) {
        (1..=20_000).for_each(|done| progress.report(done, 20_000));
    }

    let client =
        client().connect(Server::builder("s", "1").tool(flood).build().unwrap()).await.unwrap();
    let (sender, seen) = std::sync::mpsc::channel();
    client
        .call_tool("flood", ())
        .on_progress(move |update| sender.send(update.progress).unwrap())
        .await
        .unwrap();
    let seen = Vec::from_iter(seen);
    assert!(seen.len() <= 1024 && seen.last() == Some(&20_000.0), "{} reports", seen.len());
}
