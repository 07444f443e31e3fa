//! Runs the suite's server scenarios through `compere bridge`, for each pair of eras.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::{EXTENSION, Run, SKIPPED_BY_THE_SUITE, runs};
use crate::interop::{LEGACY, MODERN};
use crate::process::{free_address, listen, read};
use crate::tools::{self, Npm};

/// A scenario that no bridge can pass, since it would have to break a rule of docs/clients/hosts.md.
struct Impossible {
    scenario: &'static str,
    client: &'static str,
    /// `None` for both eras.
    server: Option<&'static str>,
    reason: &'static str,
}

const NO_ROOTS: &str = "the suite sends no token, and a connection that callers share has no roots";
const NO_KEYS: &str =
    "it expects the question's key in the fixture, and a legacy question has none";

const IMPOSSIBLE: &[Impossible] = &[
    Impossible {
        scenario: "server-sse-polling",
        client: LEGACY,
        server: None,
        reason: "the fixture's tool ends its own HTTP stream, which is not the bridge's",
    },
    Impossible {
        scenario: "input-required-result-basic-list-roots",
        client: MODERN,
        server: None,
        reason: NO_ROOTS,
    },
    Impossible {
        scenario: "input-required-result-multiple-input-requests",
        client: MODERN,
        server: None,
        reason: NO_ROOTS,
    },
    Impossible {
        scenario: "input-required-result-basic-elicitation",
        client: MODERN,
        server: Some(LEGACY),
        reason: NO_KEYS,
    },
    Impossible {
        scenario: "input-required-result-ignore-extra-params",
        client: MODERN,
        server: Some(LEGACY),
        reason: NO_KEYS,
    },
    Impossible {
        scenario: "input-required-result-capability-check",
        client: MODERN,
        server: Some(LEGACY),
        reason: "a legacy server is told of capabilities once, for all who share its connection",
    },
    Impossible {
        scenario: "input-required-result-validate-input",
        client: MODERN,
        server: Some(LEGACY),
        reason: "it leaves a question open, and does not wait for its next call's turn",
    },
];

pub(crate) fn check(prefix: &str) -> Result<()> {
    let suite = Npm::install("tests/fixtures/suite")?;
    let programs = tools::programs()?;
    let mut runs = runs(&read(suite.command("conformance").arg("list"))?);
    runs.retain(|run| run.role == "server" && run.scenario != SKIPPED_BY_THE_SUITE);
    runs.retain(|run| run.scenario.starts_with(prefix));
    ensure!(!runs.is_empty(), "no server scenario starts with {prefix:?}");

    let outcomes = std::thread::scope(|scope| {
        let (suite, programs, runs) = (&suite, &programs, &runs);
        let threads = [LEGACY, MODERN]
            .map(|server| scope.spawn(move || check_upstream(suite, programs, runs, server)));
        threads.map(|thread| thread.join().expect("judging does not panic"))
    });
    outcomes.into_iter().collect()
}

/// Runs the clients of both eras against a bridge that speaks the revision `server` to the fixture.
fn check_upstream(suite: &Npm, programs: &Path, runs: &[Run], server: &str) -> Result<()> {
    // The suite's extensions are modern, and the tasks among them do not cross between the eras.
    let clients: &[_] =
        if server == MODERN { &[LEGACY, MODERN, EXTENSION] } else { &[LEGACY, MODERN] };
    let mut surprises = 0;
    for client in clients {
        let mut passed = 0;
        let own: Vec<_> = runs.iter().filter(|run| run.revision == *client).collect();
        for run in &own {
            let pair = format!("{}, {client} to {server}", run.scenario);
            let impossible = IMPOSSIBLE.iter().find(|it| {
                it.scenario == run.scenario
                    && it.client == *client
                    && it.server.is_none_or(|only| only == server)
            });
            match (judge(suite, programs, run, server), impossible) {
                (Ok(()), None) => passed += 1,
                (Err(_), Some(impossible)) => println!("Cannot pass {pair}: {}", impossible.reason),
                (Err(fault), None) => {
                    surprises += 1;
                    println!("FAILED {pair}: {fault:#}");
                }
                (Ok(()), Some(_)) => {
                    surprises += 1;
                    println!("FAILED {pair}: it passes, and is listed as one that cannot");
                }
            }
        }
        println!("{passed}/{} passed through the bridge, {client} to {server}", own.len());
    }
    ensure!(surprises == 0, "some scenarios failed");
    Ok(())
}

/// Each scenario has a bridge of its own, as the suite's modern clients would share one connection.
fn judge(suite: &Npm, programs: &Path, run: &Run, server: &str) -> Result<()> {
    let address = free_address()?;
    let mut bridge = Command::new(programs.join("compere"));
    bridge.args(["bridge", "--http", &address, "--protocol", server, "--"]);
    bridge.arg(programs.join("conformance-server")).stderr(Stdio::null());
    let bridge = listen(&mut bridge, &address)?;
    let url = format!("http://{address}/mcp");
    let results = tools::scratch("conformance-results").join(format!("bridged-to-{server}"));
    let outcome =
        run.judge_in(&results, suite.command("conformance").args(["server", "--url", &url]));
    bridge.terminate().and(outcome)
}
