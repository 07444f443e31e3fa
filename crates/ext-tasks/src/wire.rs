//! The extension's messages, declared once for both roles.

use compere_types::methods::{Method, Notice};
use compere_types::{
    Empty, ErrorObject, InputRequests, InputResponses, JsonObject, RawJson, Versions,
};
use serde::{Deserialize, Serialize};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/tasks";

/// The `resultType` of a call that became a task.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) const RESULT_TYPE: &str = "task";
/// The key that the extension adds to the filter of `subscriptions/listen`.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) const TASK_IDS: &str = "taskIds";

/// The key in a task's `_meta` that has its last [`TaskProgress`]. The extension has no field for that.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) const PROGRESS: &str = "compere/progress";

/// A report of progress, as the tool made it.
#[cfg(any(feature = "client", feature = "server"))]
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskProgress {
    pub(crate) progress: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) total: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
}

/// How far a task is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It is running.
    Working,
    /// It waits for answers to its questions.
    InputRequired,
    /// It has a result, which may be a tool's failure.
    Completed,
    /// It ended in a protocol error.
    Failed,
    /// It was stopped.
    Cancelled,
}

impl TaskStatus {
    /// Whether the task has ended, and will not change again.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// A task at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// Its id.
    pub task_id: String,
    /// How far it is.
    pub status: TaskStatus,
    /// What is going on, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    /// When it was made, in ISO 8601.
    pub created_at: String,
    /// When it last changed, in ISO 8601.
    pub last_updated_at: String,
    /// How long after it was made the server may forget it. `None` is never.
    pub ttl_ms: Option<u64>,
    /// How long a client should wait between two looks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll_interval_ms: Option<u64>,
    /// The questions that are open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<InputRequests>,
    /// What the call gave, once it is completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<RawJson>,
    /// The protocol error, once it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorObject>,
    /// `_meta`, and fields that this release does not know.
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl Task {
    /// Reads a task. Its result stays text, so it may be of any size.
    #[cfg(any(feature = "client", feature = "server"))]
    pub(crate) fn read(json: &RawJson) -> serde_json::Result<Self> {
        let mut members = json.members()?;
        let result = members.remove("result").filter(|result| !result.is_null());
        let task: Self = members.to_json().decode_within(compere_types::TreeLimit::RESULT)?;
        Ok(Self { result, ..task })
    }

    /// A task that is working, and was made at the ISO 8601 time `created_at`.
    pub fn new(task_id: impl Into<String>, created_at: impl Into<String>) -> Self {
        let created_at = created_at.into();
        Self {
            task_id: task_id.into(),
            status: TaskStatus::Working,
            status_message: None,
            last_updated_at: created_at.clone(),
            created_at,
            ttl_ms: None,
            poll_interval_ms: None,
            input_requests: None,
            result: None,
            error: None,
            extra: JsonObject::new(),
        }
    }
}

/// The parameters of `tasks/get` and `tasks/cancel`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskParams {
    /// The task.
    pub task_id: String,
}

impl TaskParams {
    /// Names a task.
    pub fn new(task_id: impl Into<String>) -> Self {
        Self { task_id: task_id.into() }
    }
}

/// The parameters of `tasks/update`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UpdateParams {
    /// The task.
    pub task_id: String,
    /// Answers to some or all of its open questions.
    pub input_responses: InputResponses,
}

impl UpdateParams {
    /// Answers for a task.
    pub fn new(task_id: impl Into<String>, input_responses: InputResponses) -> Self {
        Self { task_id: task_id.into(), input_responses }
    }
}

macro_rules! methods {
    ($($method:ident = $name:literal, $params:ty => $result:ty;)*) => {$(
        #[doc = concat!("`", $name, "`")]
        #[derive(Debug)]
        pub enum $method {}

        impl Method for $method {
            const NAME: &'static str = $name;
            const VERSIONS: Versions = Versions::MODERN;
            const NAME_PARAM: Option<&'static str> = Some("taskId");
            type Params = $params;
            type Result = $result;
        }
    )*};
}

methods! {
    GetTask = "tasks/get", TaskParams => Task;
    UpdateTask = "tasks/update", UpdateParams => Empty;
    CancelTask = "tasks/cancel", TaskParams => Empty;
}

/// `notifications/tasks`
#[derive(Debug)]
pub enum TaskChanged {}

impl Notice for TaskChanged {
    const NAME: &'static str = "notifications/tasks";
    const VERSIONS: Versions = Versions::MODERN;
    type Params = Task;
}
