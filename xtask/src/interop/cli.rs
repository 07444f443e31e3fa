//! Runs the `compere` command on the other SDKs' servers and on our examples.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::{MCP, NODE_PEERS, Report, command, python};
use crate::process::{free_address, listen, read, serve_http};
use crate::tools::{Npm, root};

pub(super) fn check(report: &mut Report<'_>, programs: &Path) -> Result<()> {
    let compere = |words: &[&str]| {
        let mut command = Command::new(programs.join("compere"));
        command.args(words);
        command
    };
    let on_child = |words: &[&str], server: &[OsString]| {
        let mut command = compere(words);
        command.arg("--").args(server);
        command
    };
    let node = Npm::install(NODE_PEERS)?;
    let everything = [node.node.into(), node.folder.join("everything.mjs").into()];
    let peer = root().join("tests/interop/python/peer.py");
    let weather = [python(MCP)?.into(), peer.into(), "server".into(), "weather".into()];

    report.case("cli list, server-everything", || {
        prints(&mut on_child(&["list"], &everything), "echo(message)")
    });
    report.case("cli bridge, server-everything", || {
        let address = free_address()?;
        let mut bridge = on_child(&["bridge", "--http", &address], &everything);
        let _bridge = listen(bridge.stderr(Stdio::null()), &address)?;
        let url = format!("http://{address}/mcp");
        for revision in ["2024-11-05", "2025-11-25", "2026-07-28"] {
            let words = ["call", "get-sum", "a=20", "b=22", "--protocol", revision, &url];
            prints(&mut compere(&words), "42")?;
        }
        // With nothing on stdin, the question is cancelled, and the server says so.
        prints(&mut compere(&["call", "trigger-elicitation-request", &url]), "cancelled")?;
        prints(&mut compere(&["doctor", &url]), "0 failures")
    });
    report.case("cli call, python", || {
        prints(&mut on_child(&["call", "forecast", "city=London"], &weather), "Rain.")
    });
    for example in ["weather", "bistro"] {
        report.case(&format!("cli doctor, {example}"), || {
            let (program, clean) =
                ([programs.join("examples").join(example).into()], "0 failures, 0 warnings");
            prints(&mut on_child(&["doctor"], &program), clean)?;
            let (_server, origin) = serve_http(&mut command(&program))?;
            prints(&mut compere(&["doctor", &format!("{origin}/mcp")]), clean)
        });
    }
    Ok(())
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let output = read(command)?;
    ensure!(output.contains(expected), "printed no {expected:?}:\n{output}");
    Ok(())
}
