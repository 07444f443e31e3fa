//! Puts `compere bridge` between the TypeScript SDK and the reference servers.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};

use super::{LEGACY, NODE_PEERS, Program, Report};
use crate::process::{Running, free_address, listen, read};
use crate::tools::{self, Npm};

const FILESYSTEM: &str = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
const TOKENS: [&str; 2] = ["first-0123456789abcdef", "second-0123456789abcdef"];

struct Bench {
    node: Npm,
    compere: OsString,
}

pub(super) fn check(report: &mut Report<'_>, programs: &Path) -> Result<()> {
    let bench = Bench { node: Npm::install(NODE_PEERS)?, compere: programs.join("compere").into() };
    let filesystem = bench.script(FILESYSTEM);
    for (role, server) in
        [("everything", &bench.script("everything.mjs")), ("filesystem", &filesystem)]
    {
        for revision in ["2024-11-05", LEGACY] {
            report.case(&format!("bridge is as direct: server-{role}, {revision}"), || {
                bench.compare(role, revision, server)
            });
        }
    }

    report.case("bridge keeps roots apart: two sessions", || {
        let (bridge, url) = bench.serve(&[], &filesystem)?;
        read(bench.run("two_users.mjs").args(["legacy", &url]))?;
        bridge.terminate()
    });
    report.case("bridge keeps roots apart: two modern callers with tokens", || {
        let tokens = tools::scratch("bridge-tokens.txt");
        std::fs::write(&tokens, format!("first {}\nsecond {}\n", TOKENS[0], TOKENS[1]))?;
        let (bridge, url) = bench.serve(&["--tokens".into(), tokens.into()], &filesystem)?;
        read(bench.run("two_users.mjs").args(["auto", &url]).args(TOKENS))?;
        bridge.terminate()
    });
    Ok(())
}

impl Bench {
    fn script(&self, name: &str) -> Program {
        vec![self.node.node.clone().into(), self.node.folder.join(name).into()]
    }

    fn run(&self, script: &str) -> Command {
        super::command(&self.script(script))
    }

    /// Bridges `server` to HTTP, and gives the URL.
    fn serve(&self, flags: &[OsString], server: &Program) -> Result<(Running, String)> {
        let address = free_address()?;
        let mut bridge = Command::new(&self.compere);
        bridge.args(["bridge", "--http", &address]).args(flags).arg("--").args(server);
        Ok((listen(bridge.stderr(Stdio::null()), &address)?, format!("http://{address}/mcp")))
    }

    /// Plays one script to `server` three times: direct, and through a bridge on each transport.
    fn compare(&self, role: &str, revision: &str, server: &Program) -> Result<()> {
        let (bridge, url) = self.serve(&[], server)?;
        let on_stdio = [vec![self.compere.clone(), "bridge".into(), "--".into()], server.clone()];
        let targets = [server.clone(), on_stdio.concat(), vec![url.into()]];
        let [direct, stdio, http] = std::thread::scope(|scope| {
            let play =
                |target| read(self.run("transcript.mjs").args([role, revision]).args(target));
            let threads = targets.map(|target| scope.spawn(move || play(target)));
            threads.map(|thread| thread.join().expect("running a program does not panic"))
        });
        let direct = direct?;
        ensure_same("stdio", direct.lines().collect(), stdio?.lines().collect())?;
        ensure_same("HTTP", answers_last(&direct), answers_last(&http?))?;
        bridge.terminate()
    }
}

/// Over HTTP the messages between calls have a stream of their own, so they keep their order among
/// themselves, but not among the answers.
fn answers_last(transcript: &str) -> Vec<&str> {
    let mut lines: Vec<_> = transcript.lines().collect();
    lines.sort_by_key(|line| line.starts_with(r#"{"id""#));
    lines
}

fn ensure_same(transport: &str, direct: Vec<&str>, bridged: Vec<&str>) -> Result<()> {
    ensure!(!direct.is_empty(), "the server said nothing");
    for index in 0..direct.len().max(bridged.len()) {
        let (direct, bridged) = (direct.get(index), bridged.get(index));
        if direct != bridged {
            let [direct, bridged] = [direct, bridged].map(|line| *line.unwrap_or(&"nothing"));
            bail!("on {transport}, message {index} differs\ndirect:  {direct}\nbridged: {bridged}");
        }
    }
    Ok(())
}
