//! Where a running body leaves its questions and its status, for the runner to put in the store.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use compere_server::{Ask, Call, Form, FromCall, HandlerError, Needs};
use compere_transport::lock;
use compere_types::{InputRequest, InputResponses};
use serde_json::Value;
use tokio::sync::{Notify, oneshot};

use super::launch::needs_tasks;
use super::ledger::Record;
use crate::ID;

/// The task that a tool's body runs in, by which it asks in mid-run. In `#[tool]`, mark the
/// parameter `#[extract]`.
///
/// The body waits at a question and goes on from there: nothing runs twice.
///
/// ```
/// use compere_ext_tasks::CurrentTask;
/// use compere_server::{ToolError, tool};
///
/// /// Imports the ledger.
/// #[tool]
/// async fn import(#[extract] task: CurrentTask) -> Result<&'static str, ToolError> {
///     task.ask().confirm("merge", "Three rows clash. Merge them?").await?;
///     Ok("Imported.")
/// }
/// ```
#[derive(Clone)]
pub struct CurrentTask {
    desk: Option<Arc<Desk>>,
    ask: Ask,
}

impl CurrentTask {
    /// The task's id, or `None` in a plain call.
    pub fn id(&self) -> Option<&str> {
        Some(&self.desk.as_ref()?.id)
    }

    /// Asks the client. In a plain call there is no way to, so a question fails with -32021.
    pub fn ask(&self) -> &Ask {
        &self.ask
    }

    /// A form that fills in a `T`.
    pub fn form<T>(&self) -> Form<T> {
        self.ask.clone().into()
    }
}

impl FromCall for CurrentTask {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        let desk = call.extensions().get::<Arc<Desk>>().cloned();
        let way = desk.clone().ok_or_else(|| needs_tasks(call));
        let ask = Ask::through(call, move |key, question| {
            let way = way.clone();
            async move { way?.ask(&key, question).await }
        });
        Ok(Self { desk, ask })
    }

    fn declare(needs: &mut Needs) {
        needs.extension(ID);
    }
}

pub(super) struct Desk {
    pub(super) id: String,
    /// `None` before the task exists, and after it has ended.
    papers: Mutex<Option<Papers>>,
    pub(super) touched: Notify,
}

#[derive(Default)]
struct Papers {
    asked: u64,
    questions: BTreeMap<String, (InputRequest, oneshot::Sender<Value>)>,
    message: Option<String>,
}

/// Withdraws a question when nobody waits for its answer any more.
struct Waiting<'a>(&'a Desk, String);

impl Desk {
    pub(super) fn new(id: String) -> Self {
        Self { id, papers: Mutex::new(None), touched: Notify::new() }
    }

    pub(super) fn open(&self) {
        *lock(&self.papers) = Some(Papers::default());
    }

    pub(super) fn close(&self) {
        *lock(&self.papers) = None;
    }

    pub(super) fn say(&self, message: String) {
        self.touch(|papers| papers.message = Some(message));
    }

    async fn ask(&self, key: &str, question: InputRequest) -> Result<Value, HandlerError> {
        let not_running = "`CurrentTask` can ask only while the body runs. A resolver takes `Ask`";
        let (reply, answer) = oneshot::channel();
        let key = self.touch(|papers| {
            // A key may not be used twice in a task's life, but a body may ask in a loop.
            papers.asked += 1;
            let key = format!("{}-{key}", papers.asked);
            papers.questions.insert(key.clone(), (question, reply));
            key
        });
        let _waiting = Waiting(self, key.ok_or(not_running)?);
        Ok(answer.await.map_err(|_| not_running)?)
    }

    /// Makes `record` show what is on the desk. An answer stays in it until the body has it, so a
    /// write that is lost or repeated does no harm.
    pub(super) fn copy_to(&self, record: &mut Record) {
        let Some(papers) = &*lock(&self.papers) else { return };
        record.answers.retain(|key, _| papers.questions.contains_key(key));
        let open = papers.questions.iter().filter(|(key, _)| !record.answers.contains_key(*key));
        record.ask(open.map(|(key, (question, _))| (key.clone(), question.clone())).collect());
        record.task.status_message.clone_from(&papers.message);
    }

    pub(super) fn hand_over(&self, answers: InputResponses) {
        for (key, answer) in answers {
            if let Some((_, reply)) = self.touch(|papers| papers.questions.remove(&key)).flatten() {
                let _ = reply.send(answer);
            }
        }
    }

    fn touch<T>(&self, change: impl FnOnce(&mut Papers) -> T) -> Option<T> {
        lock(&self.papers).as_mut().map(change).inspect(|_| self.touched.notify_one())
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.touch(|papers| papers.questions.remove(&self.1));
    }
}

impl fmt::Debug for CurrentTask {
    // The id is all that an anonymous caller needs in order to read the result.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CurrentTask").finish_non_exhaustive()
    }
}
