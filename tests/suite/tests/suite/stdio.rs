//! Real processes: serving on stdio, and running a server as a child.

use std::process::Stdio;
use std::time::Duration;

use compere::Client;
use compere::client::{ChildCommand, Error};
use compere::types::ProtocolVersion;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::*;

/// A busy machine may take seconds to start a child, which must not change its era.
pub(crate) async fn connect<K>(command: impl compere::client::Target<K>) -> Client {
    client().protocol_versions(MODERN).connect(command).await.unwrap()
}

pub(crate) fn spawn(mode: &str) -> tokio::process::Child {
    spawn_with(child(mode))
}

pub(crate) fn spawn_with(command: std::process::Command) -> tokio::process::Child {
    tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

/// Sends a call of `tool`, closes stdin at once, and waits for the process to end.
async fn call_and_close(tool: &str) -> std::process::Output {
    let mut process = spawn("serve");
    let call = modern(1, "tools/call", json!({ "name": tool })).to_string();
    process.stdin.take().unwrap().write_all(call.as_bytes()).await.unwrap();
    settles(process.wait_with_output()).await.unwrap()
}

#[tokio::test]
async fn stray_output_goes_to_stderr() {
    let output = call_and_close("chatter").await;
    let only_line: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_has(only_line, "stdin had");
    assert_has(String::from_utf8_lossy(&output.stderr[..100]), "stray");
}

#[tokio::test]
async fn a_child_that_floods_stderr_and_reads_stdin_still_answers() {
    for version in [LEGACY, MODERN] {
        let client = client().protocol_versions(version).connect(child("serve")).await.unwrap();
        assert_eq!(
            settles(client.call_tool("chatter", ())).await.unwrap().text(),
            "stdin had 0 bytes"
        );
    }
}

#[tokio::test]
async fn a_tools_own_child_cannot_reach_the_protocol_either() {
    let output = call_and_close("chatter_in_a_child").await;
    let only_line: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_has(only_line, "true");
    assert_has(String::from_utf8_lossy(&output.stderr[..100]), "stray");
}

#[tokio::test]
async fn at_the_end_of_stdin_a_server_finishes_its_calls_and_exits() {
    let output = call_and_close("dawdle").await;
    assert!(output.status.success());
    assert_has(String::from_utf8_lossy(&output.stdout), "done");
}

#[tokio::test]
async fn a_dead_child_gives_its_status_and_stderr_and_is_started_again() {
    for version in [LEGACY, MODERN] {
        let client = client().protocol_versions(version).connect(child("serve")).await.unwrap();
        let first = client.call_tool("pid", ()).await.unwrap().text();
        let Err(Error::Exited { status, stderr }) = settles(client.call_tool("die", ())).await
        else {
            panic!("the death was not reported");
        };
        assert_eq!((status.code(), stderr.as_str()), (Some(3), "out of cheese"));
        assert_ne!(client.call_tool("pid", ()).await.unwrap().text(), first);
    }
}

#[tokio::test]
async fn a_child_that_dies_at_once_gives_its_stderr_whichever_era_was_tried() {
    for versions in [compere::types::Versions::ALL, LEGACY.into(), MODERN.into()] {
        let error = settles(client().protocol_versions(versions).connect(child("crash")))
            .await
            .unwrap_err();
        assert_has(error, "API_KEY is not set");
    }
}

#[tokio::test]
async fn an_old_child_that_exits_on_the_probe_or_ignores_it_is_initialized() {
    for mode in ["exit-on-probe", "ignore-probe"] {
        let client =
            client().probe_timeout(Duration::from_millis(50)).connect(child(mode)).await.unwrap();
        assert_eq!(client.protocol_version(), ProtocolVersion::V2025_06_18);
        client.ping().await.unwrap();
    }
}

#[tokio::test]
async fn a_child_gets_only_basic_variables_and_its_own() {
    let mut command = child("serve");
    command.env("OWN", "1").env_remove("HOME");
    let (restricted, whole) =
        (ChildCommand::new(&command), ChildCommand::new(&command).inherit_whole_environment());
    let basics = ["OWN", "PATH", "HOME"];
    for (command, inherits) in [(restricted, false), (whole, true)] {
        let names = connect(command).await.call_tool("variables", ()).await.unwrap().text();
        let has = |name: &str| names.lines().any(|line| line.eq_ignore_ascii_case(name));
        assert_eq!(basics.map(has), [true, true, false]);
        // Cargo sets this for the tests that it runs.
        assert_eq!(has("CARGO_MANIFEST_DIR"), inherits);
    }
}

#[tokio::test]
async fn the_whole_process_tree_ends_on_close_on_drop_and_on_death() {
    let case = async |mode, ending| {
        let (client, listener) =
            (connect(child(mode)).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
        client
            .call_tool("launch", json!({ "address": listener.local_addr().unwrap() }))
            .await
            .unwrap();
        let (mut grandchild, _) = listener.accept().await.unwrap();
        match ending {
            "close" => client.close().await,
            "drop" => drop(client),
            _ => assert!(matches!(client.call_tool("die", ()).await, Err(Error::Exited { .. }))),
        }
        assert_eq!(grandchild.read(&mut [0]).await.unwrap_or(0), 0, "{mode} on {ending}");
    };
    let cases = [("serve", "close"), ("serve", "drop"), ("serve", "death"), ("linger", "close")];
    settles(futures_util::future::join_all(cases.map(|(mode, ending)| case(mode, ending)))).await;
}

/// It never answers, and ignores both the end of its input and SIGTERM.
#[tokio::test]
async fn a_stubborn_child_is_killed_when_connecting_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = child("stubborn");
    let connecting =
        tokio::spawn(client().connect(command.arg(listener.local_addr().unwrap().to_string())));
    let (mut alive, _) = settles(listener.accept()).await.unwrap();
    connecting.abort();
    assert_eq!(settles(alive.read(&mut [0])).await.unwrap_or(0), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_that_outlives_its_stdin_gets_sigterm_before_it_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("terminated");
    let mut launcher = std::process::Command::new("sh");
    // The shell runs its trap only once `sleep` has ended, so the signal must reach both.
    launcher.args(["-c", r#"trap ': > "$1"; exit' TERM; "$0" serve; sleep 120; exit"#]);
    launcher.arg(child("").get_program()).arg(&mark);
    settles(connect(launcher).await.close()).await;
    assert!(mark.exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_keeps_the_settings_that_cannot_be_copied_at_each_start() {
    use std::os::unix::process::CommandExt;

    use compere::transport::{Duplex, Frame};

    let mut command = std::process::Command::new("sh");
    command.arg0("renamed").args(["-c", "echo $0"]);
    let server = ChildCommand::from(command);
    for _ in 0..2 {
        let line = server.spawn().unwrap().receive(100).await.unwrap();
        assert!(matches!(&line, Some(Frame::Whole(name)) if name == "renamed"), "{line:?}");
    }

    let borrowed = client().connect(std::process::Command::new("sh").uid(65534)).await;
    assert_has(borrowed.unwrap_err(), "Pass the `Command` by value");
}
