//! The client's side: a call that becomes a task is followed to its end.

mod follow;
mod handle;

use compere_client::{Claimed, ClientExtension, Error};
use compere_types::jsonrpc::Notification;
use compere_types::methods::{CallTool, Method, Progressed};
use compere_types::{ProgressUpdate, RawJson, describe_json_error};

pub use self::handle::{Launched, TaskHandle};
use crate::wire::{PROGRESS, RESULT_TYPE, TaskProgress};
use crate::{GetTask, ID, Task};

/// The extension, for a client. With it, `call_tool` follows a task to its end: the client's
/// handlers answer its questions, and its progress goes to the call's `on_progress`.
///
/// A call that is dropped, times out or cannot answer cancels its task. To let a task run on, use a
/// [`TaskHandle`].
///
/// ```
/// use compere_client::Client;
/// use compere_ext_tasks::TasksClient;
///
/// let builder = Client::builder("host", "1.0").extension(TasksClient::new());
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TasksClient;

/// The task was cancelled. It comes inside [`Error::Other`].
#[derive(Debug, Clone, thiserror::Error)]
#[error("The task was cancelled before it was done")]
#[non_exhaustive]
pub struct TaskCancelled;

impl TasksClient {
    /// Makes the extension.
    pub fn new() -> Self {
        Self
    }
}

impl From<TasksClient> for ClientExtension {
    fn from(_: TasksClient) -> Self {
        Self::new(ID).result_type(RESULT_TYPE, finish)
    }
}

/// Cancels a task that its caller has given up.
struct Abandoned(Option<TaskHandle>);

async fn finish(claimed: Claimed) -> Result<RawJson, Error> {
    match claimed.method.as_str() {
        CallTool::NAME => {}
        // Two of the specification's own examples label the result of `tasks/get` so.
        GetTask::NAME => {
            let mut members = claimed.result.members().map_err(unreadable)?;
            members.remove("resultType");
            return Ok(members.to_json());
        }
        other => return Err(Error::bad_answer(format!("'{other}' cannot become a task"))),
    }
    let seed = Task::read(&claimed.result).map_err(unreadable)?;
    let handle = TaskHandle::new(&claimed.client, &seed.task_id);
    let mut abandoned = Abandoned(Some(handle.clone()));
    let mut reports = Reports::default();
    let report = |task: &Task| {
        if let Some(update) = reports.next(task) {
            claimed.report(Notification::of::<Progressed>(&update));
        }
    };
    let ended = follow::follow(&handle, Some(seed), claimed.time_left(), report).await?;
    abandoned.0 = None;
    follow::outcome(ended)
}

/// Turns the states of one task into reports of progress.
#[derive(Default)]
struct Reports {
    progress: Option<f64>,
    message: Option<String>,
}

impl Reports {
    /// The report for `task`, if it has got further. A server of another SDK gives no figures, so
    /// there each new status message counts as one more.
    fn next(&mut self, task: &Task) -> Option<ProgressUpdate> {
        let figures = task.extra.get("_meta").and_then(|meta| meta.get(PROGRESS));
        let report = match figures.and_then(|figures| serde_json::from_value(figures.clone()).ok())
        {
            Some(report) => report,
            None if task.status.is_terminal() || task.status_message == self.message => {
                return None;
            }
            None => TaskProgress {
                progress: self.progress.unwrap_or(0.0) + 1.0,
                total: None,
                message: Some(task.status_message.clone()?),
            },
        };
        if self.progress.is_some_and(|last| report.progress <= last) {
            return None;
        }
        self.progress = Some(report.progress);
        self.message.clone_from(&report.message);
        let mut update = ProgressUpdate::new(task.task_id.as_str(), report.progress);
        update.total = report.total;
        update.message = report.message.or_else(|| task.status_message.clone());
        Some(update)
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::bad_answer(describe_json_error(&error))
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { follow::retry(|| handle.cancel()).await });
        }
    }
}
