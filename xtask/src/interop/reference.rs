//! The `compere` command lists and calls each of the reference servers, from a host's config file.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{NODE_PEERS, Report};
use crate::process::read;
use crate::tools::{self, Npm};

const PYTHON_SERVERS: [&str; 2] = ["mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19"];

/// Each server, a tool with its arguments, and what the result must hold.
const CALLS: [(&str, &[&str], &str); 6] = [
    ("filesystem", &["read_text_file", "path=note.txt", "--root", "."], "Buy milk.\r\n"),
    (
        "memory",
        &[
            "create_entities",
            r#"entities=[{"name":"Cairo","entityType":"city","observations":[]}]"#,
        ],
        "Cairo",
    ),
    (
        "sequential-thinking",
        &[
            "sequentialthinking",
            "thought=7",
            "nextThoughtNeeded=false",
            "thoughtNumber=1",
            "totalThoughts=1",
        ],
        r#""thoughtHistoryLength": 1"#,
    ),
    ("git", &["git_status", "repo_path=."], "note.txt"),
    (
        "time",
        &["convert_time", "source_timezone=UTC", "time=12:00", "target_timezone=Asia/Tokyo"],
        "T21:00",
    ),
    // It runs only as a task of 2025-11-25.
    ("everything", &["simulate-research-query", "topic=bees"], "Research Report: bees"),
];

pub(super) fn check(report: &mut Report<'_>, programs: &Path) {
    for (server, call, expected) in CALLS {
        report.case(&format!("cli list and call, server-{server}"), || {
            let folder = tools::scratch("reference-servers");
            prepare(&folder)?;
            let compere = |words: &[&str]| {
                let mut command = Command::new(programs.join("compere"));
                command.args(words).args(["--config", "mcp.json", "--server", server]);
                read(command.current_dir(&folder))
            };
            let tool = call[0];
            ensure!(compere(&["list"])?.contains(&format!("  {tool}(")), "{tool} is not listed");
            ensure!(compere(&["list", tool])?.contains(", required"), "no argument is shown");
            let result = compere(&[&["call"], call].concat())?;
            ensure!(result.contains(expected), "it gave {result:?}");
            Ok(())
        });
    }
}

/// Makes `folder` a new git repository, with a note and a config file in it.
fn prepare(folder: &Path) -> Result<()> {
    let _ = std::fs::remove_dir_all(folder);
    std::fs::create_dir_all(folder)?;
    read(Command::new("git").args(["init", "--quiet"]).arg(folder))?;
    std::fs::write(folder.join("note.txt"), "Buy milk.\r\n")?;

    let node = Npm::install(NODE_PEERS)?;
    let python = tools::python("python-reference-servers", &PYTHON_SERVERS)?;
    let mut servers = Value::Null;
    for name in ["filesystem", "memory", "sequential-thinking", "everything"] {
        let script = format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js");
        servers[name] = json!({ "command": node.node, "args": [node.folder.join(script)] });
    }
    servers["memory"]["env"] = json!({ "MEMORY_FILE_PATH": "${workspaceFolder}/memory.jsonl" });
    for name in ["git", "time"] {
        servers[name] = json!({ "command": python, "args": ["-m", format!("mcp_server_{name}")] });
    }
    Ok(std::fs::write(folder.join("mcp.json"), json!({ "mcpServers": servers }).to_string())?)
}
