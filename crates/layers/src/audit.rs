//! Writes one line for each call of a tool, however it ends.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use compere_server::{Call, Next, Reply, from_fn};
use compere_types::methods::{CallTool, Method};
use compere_types::{ErrorCode, ErrorObject, excerpt};
use serde::Serialize;
use tower_layer::Layer;

/// A layer that writes a line of JSON when a call of a tool ends. The line never has arguments,
/// results, errors' messages or tokens.
///
/// ```json
/// {"time":"2026-03-01T09:30:00.120Z","caller":"ada","tool":"files_read","outcome":"ok","duration_ms":12}
/// ```
///
/// `time` is when the call began. `caller` is [`Call::identity`], or null. If the caller's tenant is another
/// name, the line has `tenant`. The copy of a confirmed round, which ran nothing, has `"replayed":true`.
///
/// | `outcome` | The call |
/// |---|---|
/// | `ok` | gave a result |
/// | `failed` | gave a result with `isError` |
/// | `timed_out` | was stopped at its tool's `timeout` |
/// | `rate_limited` | was refused by a [`RateLimit`](crate::RateLimit) that is further in |
/// | `refused` | named no tool on offer, or was turned down as invalid or not allowed |
/// | `error` | ended in any other protocol error |
/// | `cancelled` | was given up by its caller, or stopped by a shutdown |
/// | `input_required` | asked a question. Each round has a line, and one that is never answered is the last |
/// | `task` | started a task. A second line says how that ended |
///
/// The two lines of a task have the same `time` and `task`, which is a digest of its id. The second
/// has the duration of the whole.
#[derive(Clone)]
pub struct Audit(Arc<dyn Fn(&str) + Send + Sync>);

#[derive(Serialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Ok,
    Failed,
    TimedOut,
    RateLimited,
    Refused,
    Error,
    Cancelled,
    InputRequired,
    Task,
}

#[derive(Serialize, Clone)]
struct Line {
    time: String,
    caller: Option<String>,
    /// Only if it is not the caller itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    outcome: Outcome,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
    duration_ms: u128,
}

/// Writes its line when it is dropped, which is all that a cancelled call has.
struct OpenLine {
    audit: Audit,
    line: Line,
    started: Instant,
}

/// The second line of a task, which may end before the first is written.
#[derive(Default)]
enum TaskLine {
    #[default]
    Waiting,
    Started(Audit, Box<Line>, Instant),
    Ended(Outcome),
}

impl Audit {
    /// Gives `write` each line, without a line end. It runs as the call ends, so it must be quick.
    pub fn new(write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(write))
    }

    /// Adds each line to the file at `path`. A new file is for its owner alone. It is opened for each
    /// line, so it can be rotated by renaming it.
    ///
    /// # Errors
    /// If the file cannot be opened now. A line that cannot be written later goes to the log, at ERROR.
    pub fn to_file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        open_to_append(&path)?;
        Ok(Self::new(move |line| {
            // In one write, so that lines from calls side by side do not mix.
            let whole = format!("{line}\n");
            let written = open_to_append(&path).and_then(|mut it| it.write_all(whole.as_bytes()));
            if let Err(error) = written {
                tracing::error!(%error, ?path, line, "Cannot write to the audit log");
            }
        }))
    }

    fn write(&self, line: &Line, started: Instant) {
        let line = Line { duration_ms: started.elapsed().as_millis(), ..line.clone() };
        if let Ok(line) = serde_json::to_string(&line) {
            (self.0)(&line);
        }
    }

    async fn run(self, mut call: Call, next: Next) -> Result<Reply, ErrorObject> {
        if call.method() != CallTool::NAME {
            return next.run(call).await;
        }
        let tenant =
            call.tenant_name().filter(|name| call.principal().is_none_or(|it| it.id() != &**name));
        let line = Line {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            caller: call.identity(),
            tenant: tenant.map(|name| name.to_string()),
            replayed: false,
            tool: call.name().map(|name| excerpt(&name).into_owned()),
            task: None,
            outcome: Outcome::Cancelled,
            duration_ms: 0,
        };
        let mut open = OpenLine { audit: self, line, started: Instant::now() };
        let task_line = Arc::new(Mutex::new(TaskLine::Waiting));
        let observed = call.clone();
        let ending = task_line.clone();
        call.on_detached_end(move |end| {
            let outcome = end.map_or(Outcome::Cancelled, |answer| outcome(&observed, answer));
            TaskLine::advance(&ending, TaskLine::Ended(outcome));
        });
        let answer = next.run(call.clone()).await;
        open.line.outcome = outcome(&call, &answer);
        open.line.replayed = call.was_replayed();
        if let (Outcome::Task, Ok(Reply::Other(result))) = (open.line.outcome, &answer) {
            open.line.task = result.get_str("taskId").map(|id| short_digest(&id));
            let started =
                TaskLine::Started(open.audit.clone(), open.line.clone().into(), open.started);
            drop(open);
            TaskLine::advance(&task_line, started);
        }
        answer
    }
}

impl TaskLine {
    /// Takes in one of the two events, and writes the line once both have happened.
    fn advance(state: &Mutex<Self>, event: Self) {
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        match (std::mem::take(&mut *state), event) {
            (Self::Started(audit, line, started), Self::Ended(outcome))
            | (Self::Ended(outcome), Self::Started(audit, line, started)) => {
                audit.write(&Line { outcome, ..*line }, started);
            }
            (_, event) => *state = event,
        }
    }
}

/// On a server with no login, whoever has a task's id can read its result.
fn short_digest(id: &str) -> String {
    let digest = compere_server::seal::digest(&[id.as_bytes()]);
    digest[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn outcome(call: &Call, answer: &Result<Reply, ErrorObject>) -> Outcome {
    match answer {
        _ if call.is_name_unknown() => Outcome::Refused,
        _ if call.failure().is_some_and(|failure| failure.is_timeout()) => Outcome::TimedOut,
        Ok(Reply::Tool(result)) if result.failed() => Outcome::Failed,
        Ok(Reply::InputRequired(_)) => Outcome::InputRequired,
        Ok(Reply::Other(result)) if result.get("taskId").or(result.get("task")).is_some() => {
            Outcome::Task
        }
        Ok(Reply::Other(result)) if result.decode_key("isError").ok() == Some(Some(true)) => {
            Outcome::Failed
        }
        Ok(_) => Outcome::Ok,
        Err(error) if error.retry_after().is_some() => Outcome::RateLimited,
        Err(error) if is_refusal(error) => Outcome::Refused,
        Err(_) => Outcome::Error,
    }
}

fn is_refusal(error: &ErrorObject) -> bool {
    let codes = [
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
        ErrorCode::HEADER_MISMATCH,
    ];
    codes.contains(&error.code) || error.required_scopes().is_some()
}

fn open_to_append(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

impl Drop for OpenLine {
    fn drop(&mut self) {
        self.audit.write(&self.line, self.started);
    }
}

impl Layer<Next> for Audit {
    type Service = Next;

    fn layer(&self, inner: Next) -> Next {
        let audit = self.clone();
        from_fn(move |call, next| audit.clone().run(call, next)).layer(inner)
    }
}

impl std::fmt::Debug for Audit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Audit").finish_non_exhaustive()
    }
}
