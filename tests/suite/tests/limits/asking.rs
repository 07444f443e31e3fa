//! The rounds of one call, the size of its sealed state, and the time to answer.

use std::time::{Duration, SystemTime};

use compere::server::seal::ManualClock;
use compere::types::ProtocolVersion;
use compere::{Ask, HandlerError, Tool};
use serde_json::{Value, json};

use crate::caps::{capped, paused};
use crate::support::*;

#[test]
fn a_server_asks_for_10_rounds_and_refuses_an_11th() {
    fn nag(rounds: u32) -> Tool {
        Tool::new(rounds.to_string(), || async {}).resolver(move |ask: Ask| async move {
            for round in 1..rounds {
                ask.confirm(round.to_string(), "Go on?").await?;
            }
            confirm(ask).await
        })
    }

    capped(async || {
        matrix(async |cell| {
            let server = shop(&Runs::default()).tool(nag(10)).tool(nag(11)).build().unwrap();
            let client = cell.connect(agreeing(), &server).await;
            assert!(!client.call_tool("10", ()).await.unwrap().failed());
            assert_has(protocol_error(client.call_tool("11", ()).await), "max_rounds");
        })
        .await;
    });
}

#[test]
fn a_client_goes_through_10_rounds_and_refuses_an_11th() {
    paused(async || {
        let (wire, client) = Wire::from(client(), MODERN).await;
        let again = json!({ "resultType": "input_required", "requestState": "more" });
        for (last, expected) in [(json!({ "contents": [] }), "Ok("), (again.clone(), "max_rounds")]
        {
            let call = tokio::spawn(client.read_resource("app://x").into_future());
            for _ in 0..10 {
                wire.answer(again.clone()).await;
            }
            wire.answer(last).await;
            assert_has(format!("{:?}", call.await.unwrap()), expected);
        }
    });
}

async fn first_round(wire: &Wire, tool: &str) -> Value {
    wire.ask(modern(1, "tools/call", json!({ "name": tool }))).await
}

/// Says yes to what `first` asked.
async fn second_round(wire: &Wire, tool: &str, first: &Value) -> Value {
    let state = &first["result"]["requestState"];
    let params = json!({ "name": tool, "requestState": state, "inputResponses": { "pay": yes() } });
    wire.ask(modern(2, "tools/call", params)).await
}

#[test]
fn sealed_state_may_have_256_kib_and_no_more() {
    fn hoarding(bytes: usize) -> Wire {
        let tool = Tool::new("hoard", || async { "done" }).resolver(move |ask: Ask| async move {
            ask.memo("all", async { Ok::<_, HandlerError>("x".repeat(bytes)) }).await?;
            confirm(ask).await
        });
        Wire::start(shop(&Runs::default()).tool(tool))
    }

    paused(async || {
        let room =
            |first: &Value| (256 << 10) - first["result"]["requestState"].as_str().unwrap().len();
        // Base64 makes four bytes of three.
        let most = room(&first_round(&hoarding(0), "hoard").await) / 4 * 3;
        let wire = hoarding(most);
        let first = first_round(&wire, "hoard").await;
        assert!(room(&first) < 4);
        assert_eq!(
            second_round(&wire, "hoard", &first).await["result"]["content"][0]["text"],
            "done"
        );
        assert_has(&first_round(&hoarding(most + 3), "hoard").await["error"], "max_state_size");
    });
}

/// The refusal is the same for every cause, so it names no setting.
#[test]
fn a_modern_round_may_take_just_under_600_seconds() {
    paused(async || {
        for (millis, expected) in [(599_999, "Purchase 1."), (600_000, "expired requestState")] {
            let clock = ManualClock::at(SystemTime::UNIX_EPOCH);
            let wire = Wire::start(shop(&Runs::default()).clock(clock.clone()));
            let first = first_round(&wire, "buy").await;
            clock.advance(Duration::from_millis(millis));
            assert_has(second_round(&wire, "buy", &first).await, expected);
        }
    });
}

/// What comes of a purchase that the user thinks over for `seconds` of tokio's clock.
async fn pondered(version: ProtocolVersion, seconds: u64) -> String {
    let slow = client().protocol_versions(version).on_elicitation(move |_| async move {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(yes())
    });
    let client = slow.connect(shop(&Runs::default()).build().unwrap()).await.unwrap();
    client.call_tool("buy", ()).await.map_or_else(|error| error.to_string(), |result| result.text())
}

#[test]
fn a_legacy_round_may_take_just_under_600_seconds() {
    paused(async || {
        assert_eq!(pondered(LEGACY, 599).await, "Purchase 1.");
        assert_has(pondered(LEGACY, 601).await, "600s. To wait longer, raise `round_timeout`");
    });
}

/// The state does not expire meanwhile, since it goes by the system's clock.
#[test]
fn neither_of_a_clients_time_limits_runs_while_a_person_answers() {
    paused(async || assert_eq!(pondered(MODERN, 3601).await, "Purchase 1."));
}
