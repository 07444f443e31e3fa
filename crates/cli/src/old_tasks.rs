//! Calls a tool that runs only as a task of 2025-11-25. Later revisions have the Tasks extension,
//! which the client follows by itself.

use std::time::Duration;

use compere_client::{Client, Error, TimeLimit};
use compere_transport::tolerance;
use compere_types::jsonrpc::Params;
use compere_types::methods::{CallTool, Method};
use compere_types::{CallToolResult, ProgressUpdate, RawJson, ToolInfo, describe_json_error};
use serde::Deserialize;
use serde_json::json;

use crate::terminal::progress;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    task_id: String,
    status: String,
    status_message: Option<String>,
    poll_interval: Option<f64>,
}

pub(crate) fn is_required_by(tool: &ToolInfo, client: &Client) -> bool {
    let execution = tool.extra.get("execution");
    !client.protocol_version().is_modern()
        && execution.is_some_and(|execution| execution["taskSupport"] == "required")
}

/// Starts the task, and follows it to its result for at most `limit`.
pub(crate) async fn call(
    client: &Client,
    tool: &str,
    arguments: RawJson,
    limit: Duration,
) -> Result<CallToolResult, Error> {
    let mut params = Params::default();
    params.fields.insert("name", tool);
    params.fields.insert("arguments", arguments);
    params.fields.insert("task", json!({}));
    let started = client.request_raw(CallTool::NAME, params).await?;
    let Some(task) = started.members().map_err(unreadable)?.remove("task") else {
        return read_result(&started);
    };
    let task: Task = task.decode().map_err(unreadable)?;
    let mut unfinished = CancelOnDrop { client: client.clone(), task: Some(task.task_id.clone()) };
    let late = Error::timeout(TimeLimit::Total, limit, "total_timeout");
    let result =
        tokio::time::timeout(limit, follow(client, task, limit)).await.unwrap_or(Err(late));
    if let Some(task) = unfinished.task.take()
        && result.is_err()
    {
        cancel(client, &task).await;
    }
    result
}

async fn follow(client: &Client, mut task: Task, limit: Duration) -> Result<CallToolResult, Error> {
    let id = task.task_id.clone();
    let mut polls = 0.0;
    while task.status == "working" {
        polls += 1.0;
        let message = task.status_message.unwrap_or_default();
        progress(ProgressUpdate::new(id.as_str(), polls).message(message));
        let pause = Duration::from_millis(task.poll_interval.unwrap_or(1000.0) as u64);
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        task = client.request_raw("tasks/get", about(&id)).await?.decode().map_err(unreadable)?;
    }
    // This waits for the end, and the questions of a task that needs input come on its stream.
    read_result(&client.request_raw("tasks/result", about(&id)).timeout(limit).await?)
}

fn read_result(result: &RawJson) -> Result<CallToolResult, Error> {
    tolerance::tool_result(result.members().map_err(unreadable)?).map_err(unreadable)
}

fn about(task: &str) -> Params {
    let mut params = Params::default();
    params.fields.insert("taskId", task);
    params
}

/// A task that has ended refuses this, which does no harm.
async fn cancel(client: &Client, task: &str) {
    let _ = client.request_raw("tasks/cancel", about(task)).timeout(Duration::from_secs(2)).await;
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::bad_answer(describe_json_error(&error))
}

/// At Ctrl-C the command's work is dropped, and the program waits for its connections to close.
struct CancelOnDrop {
    client: Client,
    task: Option<String>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let client = self.client.clone();
            tokio::spawn(async move { cancel(&client, &task).await });
        }
    }
}
