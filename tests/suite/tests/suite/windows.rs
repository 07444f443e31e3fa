//! What is different on Windows: finding a child's program, batch files, and a host that crashes.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::stdio::{connect, spawn_with};
use crate::support::*;

/// Writes a batch file as npm does: beside a script for `sh` of the same name, and passing on `%*`.
fn install_shim(folder: &Path, name: &str, mark: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), "#!/bin/sh\n").unwrap();
    let program = child("").get_program().to_str().unwrap().replace('/', "\\");
    // Under Wine, cargo gives a path of Linux, whose root is the drive Z.
    let drive = if cfg!(wine) { "Z:" } else { "" };
    fs::write(folder.join(format!("{name}.cmd")), format!("@\"{drive}{program}\" {mark} %*\r\n"))
        .unwrap();
}

async fn arguments_of(command: Command) -> Vec<String> {
    let client = connect(command).await;
    let arguments = client.call_tool("arguments", ()).await.unwrap().json().unwrap();
    client.close().await;
    arguments
}

#[tokio::test]
async fn a_batch_file_is_found_on_the_childs_own_path_and_then_in_its_folder() {
    let root = tempfile::tempdir().unwrap();
    let (project, tools) = (root.path().join("my project"), root.path().join("my tools"));
    install_shim(&tools, "npx", "on-path");
    install_shim(&project, "npx", "in-folder");
    install_shim(&project.join("bin"), "npx", "below");
    let tools = tools.to_str().unwrap();
    for (program, path, expected) in [
        ("npx", tools, "on-path"),
        ("NPX.CMD", tools, "on-path"),
        ("npx", &format!(";{tools}"), "on-path"),
        ("npx", "", "in-folder"),
        ("npx", "bin", "below"),
        ("bin/npx", tools, "below"),
        (r".\npx.cmd", tools, "in-folder"),
    ] {
        let mut command = Command::new(program);
        command.env("Path", path).current_dir(&project);
        assert_eq!(arguments_of(command).await, [expected], "{program} with {path}");
    }
}

async fn check_through_a_batch_file(arguments: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    install_shim(folder.path(), "npx", "first");
    let mut command = Command::new("npx");
    command.env("PATH", folder.path()).current_dir(folder.path()).args(arguments);
    assert_eq!(arguments_of(command).await[1..], *arguments);
}

#[tokio::test]
async fn arguments_stay_text_through_a_batch_file() {
    let urls = ["https://example.com/?a=1&b=2", "@scope/name@^1", r"C:\a folder\", ""];
    check_through_a_batch_file(&urls).await;
    check_through_a_batch_file(&["a & exit 7", "b | more", "> out", "(c)", "!PATH!"]).await;
}

#[tokio::test]
async fn quotes_stay_text_through_a_batch_file() {
    check_through_a_batch_file(&[r#"{"a": "b"}"#, r#"" & exit 7 & ""#]).await;
}

#[cfg_attr(
    wine,
    ignore = "Wine's cmd lacks the empty substring by which Rust escapes a percent sign"
)]
#[tokio::test]
async fn percent_signs_stay_text_through_a_batch_file() {
    check_through_a_batch_file(&["%PATH%", "100%", "a%20b"]).await;
}

#[tokio::test]
async fn a_line_break_for_a_batch_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    install_shim(folder.path(), "npx", "first");
    let mut command = Command::new("npx");
    command.env("PATH", folder.path()).arg("a\nexit 7");
    assert_has(client().connect(command).await.unwrap_err(), "a line break");
}

#[tokio::test]
async fn the_whole_process_tree_ends_when_its_host_is_killed() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = child("host");
    command.arg(json!({ "address": listener.local_addr().unwrap() }).to_string());
    let mut host = spawn_with(command);
    let (mut grandchild, _) = settles(listener.accept()).await.unwrap();
    host.kill().await.unwrap();
    assert_eq!(settles(grandchild.read(&mut [0])).await.unwrap_or(0), 0);
}
