use compere::server::{Next, from_fn};
use compere::types::{CallToolResult, Principal, ProtocolVersion};
use compere::{Ask, Call, Client, Resolved, Tool};
use compere_layers::{Audit, ToolFilter};
use compere_testing::Script;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::files;

#[tokio::test]
async fn each_call_has_a_line_with_its_outcome_and_none_of_its_content() {
    let (lines, mut written) = mpsc::unbounded_channel();
    let (starts, mut started) = mpsc::unbounded_channel();
    let hang = move || {
        starts.send(()).unwrap();
        std::future::pending::<String>()
    };
    let confirm = |ask: Ask| async move { ask.confirm("sure", "secret").await };
    let log_in = from_fn(|mut call: Call, next: Next| {
        call.extensions_mut().insert(Principal::new("ada"));
        next.run(call)
    });
    let server = files()
        .accept_unknown_keys()
        .tool(Tool::new("fail", || async { CallToolResult::error("secret") }))
        .tool(Tool::new("ask", |_: Resolved<()>| async { "secret" }).resolver(confirm))
        .tool(Tool::new("hang", hang))
        .layer(log_in)
        .layer(Audit::new(move |line| lines.send(line.to_owned()).unwrap()))
        .layer(ToolFilter::new().deny("*_delete").unwrap());
    let client =
        Script::new().accept().connect(server.build().unwrap(), ProtocolVersion::LATEST).await;

    client.list_tools().await.unwrap();
    for name in ["files_read", "fail", "files_delete", "two\nlines", "ask"] {
        let _ = client.call_tool(name, json!({ "key": "secret" })).await;
    }
    tokio::select! {
        _ = client.call_tool("hang", ()).into_future() => unreachable!(),
        _ = started.recv() => {}
    }

    for (tool, outcome) in [
        ("files_read", "ok"),
        ("fail", "failed"),
        ("files_delete", "refused"),
        ("two\nlines", "refused"),
        ("ask", "input_required"),
        ("ask", "ok"),
        ("hang", "cancelled"),
    ] {
        let text = written.recv().await.unwrap();
        assert!(!text.contains("secret") && !text.contains('\n'), "{text}");
        let line: Value = text.parse().unwrap();
        assert_eq!([&line["caller"], &line["tool"], &line["outcome"]], ["ada", tool, outcome]);
        assert!(line["duration_ms"].is_u64() && line["time"].as_str().unwrap().ends_with('Z'));
    }
}

#[tokio::test]
async fn a_file_is_private_and_starts_again_when_it_is_rotated() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rotated) = (folder.path().join("calls"), folder.path().join("calls.1"));
    let server = files().layer(Audit::to_file(&path).unwrap()).build().unwrap();
    let client = Client::connect(server).await.unwrap();
    client.call_tool("files_read", ()).await.unwrap();
    client.call_tool("files_read", ()).await.unwrap();
    std::fs::rename(&path, &rotated).unwrap();
    client.call_tool("files_read", ()).await.unwrap();

    let count = |path| std::fs::read_to_string(path).unwrap().lines().count();
    assert_eq!((count(&rotated), count(&path)), (2, 1));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
    assert!(Audit::to_file(folder.path().join("absent/calls")).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_task_has_a_second_line_for_how_it_ended() {
    use std::time::Duration;

    use compere::tasks::{AsTask, Tasks, TasksClient};

    let (lines, mut written) = mpsc::unbounded_channel();
    let second = Duration::from_secs(1);
    let server = files()
        .tool(Tool::new("quick", || async {}).task())
        .tool(Tool::new("fail", || async { CallToolResult::error("No.") }).task())
        .tool(Tool::new("slow", std::future::pending::<()>).task().timeout(second))
        .tool(Tool::new("left", std::future::pending::<()>).task())
        .extension(Tasks::new())
        .layer(Audit::new(move |line| drop(lines.send(line.to_owned()))));
    let client = Client::builder("host", "1").extension(TasksClient::new());
    let client = client.connect(server.build().unwrap()).await.unwrap();

    for (tool, outcome) in
        [("quick", "ok"), ("fail", "failed"), ("slow", "timed_out"), ("left", "cancelled")]
    {
        let _ = client.call_tool(tool, ()).total_timeout(5 * second).await;
        let start: Value = written.recv().await.unwrap().parse().unwrap();
        let end: Value = written.recv().await.unwrap().parse().unwrap();
        assert_eq!([&start["outcome"], &end["outcome"], &end["tool"]], ["task", outcome, tool]);
        assert!(start["task"].is_string() && start["task"] == end["task"]);
    }
}
