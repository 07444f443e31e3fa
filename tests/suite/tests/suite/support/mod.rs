//! What the tests share: the matrix, raw peers, a small server, and a way to read the log.

mod demo;
mod log;
mod matrix;
mod mock;
mod web;
mod wire;

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use compere::Client;
use compere::client::{ClientBuilder, Error};
use compere::types::{ErrorObject, ProtocolVersion};
use proptest::test_runner::{Config, RngSeed};

pub(crate) use self::demo::{Gate, Runs, Signal, agreeing, confirm, demo, shop, yes};
pub(crate) use self::log::{Logs, message_of};
pub(crate) use self::matrix::{matrix, serve_app};
pub(crate) use self::mock::{Mock, Seen, events, result_for};
pub(crate) use self::web::Web;
pub(crate) use self::wire::{Wire, handshake, initialize, modern, notification, request};

pub(crate) const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
pub(crate) const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

/// A client that does not take a busy machine for a server which ignores the probe.
pub(crate) fn client() -> ClientBuilder {
    Client::builder("suite", "1.0").probe_timeout(Duration::from_secs(60))
}

/// The command that runs this package's binary in `mode`.
pub(crate) fn child(mode: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_suite-child"));
    command.arg(mode);
    command
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Makes a failure of what would be a hang. No test comes near this limit when it passes.
pub(crate) async fn settles<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never settled")
}

#[track_caller]
pub(crate) fn assert_has(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[track_caller]
pub(crate) fn protocol_error<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ErrorObject {
    match outcome {
        Err(Error::Protocol(error)) => error,
        other => panic!("expected a protocol error, got {other:?}"),
    }
}

/// Has all that can give way do so, as the largest request that the budget allows would.
pub(crate) fn make_room(server: &compere::Server) {
    let budget = server.budget();
    let _ = budget.charge_to(None).try_resize(budget.limit() / 8 * 7);
}
