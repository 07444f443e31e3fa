//! One connection outlives its server, which answers 400 for the session that it no longer knows.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{NODE_PEERS, Program, Report, command, python};
use crate::process::{Running, free_address, listen};
use crate::tools::{Npm, root};

const LAST_THAT_ANSWERS_400: &str = "1.25.0";

pub(super) fn check(report: &mut Report<'_>, programs: &Path) {
    report.case(&format!("our client, python {LAST_THAT_ANSWERS_400}: restarts"), || {
        let script = root().join("tests/interop/python/old_peer.py");
        let server = vec![
            python(LAST_THAT_ANSWERS_400)?.into(),
            script.into(),
            "server".into(),
            "weather".into(),
        ];
        outlive(&server, programs, r#"forecast {"city":"London"}"#, "Rain.")
    });
    report.case("our client, server-everything: restarts", || {
        let node = Npm::install(NODE_PEERS)?;
        let script = node.folder.join("everything.mjs");
        let server = vec![node.node.into(), script.into(), "/mcp".into(), "everything".into()];
        outlive(&server, programs, r#"echo {"message":"again"}"#, "Echo: again")
    });
}

fn outlive(server: &Program, programs: &Path, call: &str, expected: &str) -> Result<()> {
    let address = free_address()?;
    let start =
        || listen(command(server).args(["--http", &address]).stderr(Stdio::null()), &address);
    let mut running = start()?;
    let mut client = Command::new(programs.join("line-client"));
    client.arg(format!("http://{address}/mcp")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut client = Running(client.spawn()?);
    let mut calls = client.0.stdin.take().context("no stdin")?;
    let mut answers = BufReader::new(client.0.stdout.take().context("no stdout")?).lines();
    for restarts in 0..3 {
        if restarts > 0 {
            drop(running);
            running = start()?;
        }
        writeln!(calls, "{call}")?;
        let answer = answers.next().context("the client has ended")??;
        ensure!(answer == expected, "after {restarts} restarts it saw {answer:?}");
    }
    Ok(())
}
