//! The client's side: a call that becomes a task is followed to its end.

mod follow;
mod handle;

use compere_client::{Claimed, ClientExtension, Error};
use compere_types::jsonrpc::Notification;
use compere_types::methods::{CallTool, Method, Progressed};
use compere_types::{ProgressUpdate, RawJson, describe_json_error};

pub use self::handle::{Launched, TaskHandle};
use crate::wire::RESULT_TYPE;
use crate::{GetTask, ID, Task};

/// The extension, for a client. With it, `call_tool` follows a task to its end: the client's
/// handlers answer its questions, and each new status message counts as progress.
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
    let mut last = None;
    let mut count = 0.0;
    let report = |task: &Task| {
        if let Some(message) = task.status_message.as_ref().filter(|it| Some(*it) != last.as_ref())
        {
            last = Some(message.clone());
            count += 1.0;
            let update = ProgressUpdate::new(task.task_id.as_str(), count).message(message);
            claimed.report(Notification::of::<Progressed>(&update));
        }
    };
    let ended = follow::follow(&handle, Some(seed), claimed.time_left(), report).await?;
    abandoned.0 = None;
    follow::outcome(ended)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::bad_answer(describe_json_error(&error))
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { handle.cancel().await });
        }
    }
}
