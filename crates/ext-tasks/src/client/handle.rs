//! A task in the caller's own hands, for work that outlives a call or a process.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compere_client::{Client, Error, PendingCall, Started};
use compere_types::jsonrpc::Notification;
use compere_types::jsonrpc::Params;
use compere_types::methods::{Acknowledged, Listen, Method, Notice};
use compere_types::{CallToolResult, InputResponses, ListenParams, SubscriptionFilter};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::{follow, unreadable};
use crate::wire::TASK_IDS;
use crate::{CancelTask, GetTask, Task, TaskChanged, TaskParams, UpdateParams, UpdateTask};

/// How long a server may take to confirm that it will announce a task.
const PATIENCE: Duration = Duration::from_secs(120);

/// A task on a server. It is only an id and a client, and dropping it leaves the task running.
///
/// ```no_run
/// use compere_ext_tasks::{Launched, TaskHandle};
///
/// # async fn run(client: compere_client::Client) -> Result<(), compere_client::Error> {
/// let result = match TaskHandle::start(&client, client.call_tool("backup", ())).await? {
///     Launched::Done(result) => result,
///     Launched::Task(task) => task.wait().await?,
/// };
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct TaskHandle {
    pub(super) client: Client,
    id: String,
}

/// How a tool call started. That is the server's choice, each time.
#[derive(Debug, Clone)]
pub enum Launched {
    /// It was a plain call, and is complete.
    Done(CallToolResult),
    /// It became a task.
    Task(TaskHandle),
}

impl TaskHandle {
    /// Makes `call`, and returns as soon as it has a result or has become a task.
    pub async fn start(
        client: &Client,
        call: PendingCall<CallToolResult>,
    ) -> Result<Launched, Error> {
        Ok(match call.unfinished().await? {
            Started::Done(result) => Launched::Done(result),
            Started::Unfinished(result) => {
                let task = Task::read(&result).map_err(unreadable)?;
                Launched::Task(Self::new(client, task.task_id))
            }
        })
    }

    /// The task with that id, which another process may have started.
    pub fn new(client: &Client, id: impl Into<String>) -> Self {
        Self { client: client.clone(), id: id.into() }
    }

    /// The id, to store. On a server with no login, whoever has it can read the result.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The task as it is now.
    pub async fn get(&self) -> Result<Task, Error> {
        let params = Params::encode(&TaskParams::new(&self.id)).map_err(unreadable)?;
        let request = self.client.request_raw(GetTask::NAME, params).name_param("taskId");
        Task::read(&request.await?).map_err(unreadable)
    }

    /// Answers some or all of the open questions.
    pub async fn answer(&self, answers: InputResponses) -> Result<(), Error> {
        self.client.request::<UpdateTask>(UpdateParams::new(&self.id, answers)).await.map(drop)
    }

    /// Asks the server to stop the task. It may have ended already.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.client.request::<CancelTask>(TaskParams::new(&self.id)).await.map(drop)
    }

    /// Polls until the task ends, with no time limit. The client's handlers answer its questions.
    pub async fn wait(&self) -> Result<CallToolResult, Error> {
        let ended = follow::follow(self, None, Duration::MAX, |_| {}).await?;
        let members = follow::outcome(ended)?.members();
        let mut result =
            members.and_then(compere_client::tolerance::tool_result).map_err(unreadable)?;
        result.extra.remove("resultType");
        Ok(result)
    }

    /// The task's states as the server announces them, up to the last. A slow reader gets only the
    /// latest. It ends in an error if the server does not announce this task, or stops early.
    pub fn watch(&self) -> BoxStream<'static, Result<Task, Error>> {
        let mut filter = SubscriptionFilter::new();
        filter.extra.insert(TASK_IDS.into(), json!([self.id]));
        let (latest, news) = watch::channel(None);
        let id = self.id.clone();
        let heard = Arc::new(Notify::new());
        let hear = heard.clone();
        let listening = (self.client.request::<Listen>(ListenParams::new(filter)))
            .timeout(Duration::MAX)
            .total_timeout(Duration::MAX)
            .on_notification(move |notification| {
                hear.notify_one();
                if let Some(state) = read_state(notification, &id) {
                    latest.send_replace(Some(state));
                }
            });
        let ended = async move {
            let reason = tokio::select! {
                outcome = listening => match outcome {
                    Ok(_) => "the server ended the listen stream",
                    Err(error) => return error,
                },
                Err(_) = timeout(PATIENCE, heard.notified()) => "the server never confirmed the listen stream",
            };
            Error::Closed(reason.into())
        };
        let states = stream::unfold(Some((ended.boxed(), news)), |parts| async {
            let (mut ended, mut news) = parts?;
            let state = tokio::select! {
                biased;
                Ok(()) = news.changed() => news.borrow_and_update().clone()?,
                error = &mut ended => {
                    // The last state may have come together with the end.
                    let last = news.borrow().clone().filter(|state| !goes_on(state));
                    last.unwrap_or(Err(error))
                }
            };
            let parts = goes_on(&state).then_some((ended, news));
            Some((state, parts))
        });
        states.fuse().boxed()
    }
}

fn goes_on(state: &Result<Task, Error>) -> bool {
    state.as_ref().is_ok_and(|task| !task.status.is_terminal())
}

fn read_state(notification: &Notification, id: &str) -> Option<Result<Task, Error>> {
    let Some(acknowledged) = notification.read::<Acknowledged>() else {
        if notification.method() != TaskChanged::NAME {
            return None;
        }
        let task = Task::read(&notification.params.to_json()).ok();
        return task.filter(|task| task.task_id == id).map(Ok);
    };
    let accepted = acknowledged.notifications.extra.get(TASK_IDS).and_then(|ids| ids.as_array());
    let refusal = "it does not announce this task. It may not know it, or only answer polls";
    let is_accepted = accepted.is_some_and(|ids| ids.iter().any(|other| other == id));
    (!is_accepted).then(|| Err(Error::bad_answer(refusal)))
}

impl fmt::Debug for TaskHandle {
    // The id may be all that is needed to read the result.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").finish_non_exhaustive()
    }
}
