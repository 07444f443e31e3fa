//! Where a running body leaves its questions and its status, for the runner to put in the store.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::lock;
use compere_server::{Ask, Call, Form, FromCall, HandlerError, Needs};
use compere_types::{InputRequest, InputResponses};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::launch::needs_tasks;
use super::places::{Place, Share};
use super::record::Record;
use crate::ID;
use crate::wire::{PROGRESS, TaskProgress};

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
    channel: Option<Arc<TaskChannel>>,
    ask: Ask,
}

impl CurrentTask {
    /// The task's id, or `None` in a plain call.
    pub fn id(&self) -> Option<&str> {
        Some(&self.channel.as_ref()?.id)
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
        let channel = call.extensions().get::<Arc<TaskChannel>>().cloned();
        let route = channel.clone().ok_or_else(|| needs_tasks(call));
        let ask = Ask::through(call, move |key, question| {
            let route = route.clone();
            async move { route?.ask(&key, question).await }
        });
        Ok(Self { channel, ask })
    }

    fn declare(needs: &mut Needs) {
        needs.extension(ID);
    }
}

/// What a running body and its runner pass to each other.
pub(super) struct TaskChannel {
    pub(super) id: String,
    /// `None` before the task exists, and after it has ended.
    posted: Mutex<Option<Posted>>,
    pub(super) updated: Notify,
    /// Woken when a question opens or closes.
    asked: Notify,
    pub(super) share: Share,
    /// Its place among the running tasks, which it gives up while it waits for an answer.
    place: Mutex<Option<Place>>,
}

#[derive(Default)]
struct Posted {
    asked: u64,
    questions: BTreeMap<String, (InputRequest, oneshot::Sender<Value>)>,
    progress: Option<TaskProgress>,
}

/// Withdraws a question when nobody waits for its answer any more.
struct WithdrawOnDrop<'a>(&'a TaskChannel, String);

impl TaskChannel {
    pub(super) fn new(id: String, share: Share) -> Self {
        let (updated, asked) = (Notify::new(), Notify::new());
        Self { id, posted: Mutex::new(None), updated, asked, share, place: Mutex::new(None) }
    }

    pub(super) fn open(&self, place: Place) {
        *lock(&self.posted) = Some(Posted::default());
        *lock(&self.place) = Some(place);
    }

    pub(super) fn close(&self) {
        *lock(&self.posted) = None;
        *lock(&self.place) = None;
    }

    pub(super) fn set_progress(&self, progress: TaskProgress) {
        self.update(|posted| posted.progress = Some(progress));
    }

    /// Waits until the body is waiting for an answer or, with `false`, until it is not.
    pub(super) async fn until_waiting_is(&self, wanted: bool) {
        loop {
            let asked = self.asked.notified();
            if self.is_waiting() == wanted {
                return;
            }
            asked.await;
        }
    }

    fn is_waiting(&self) -> bool {
        lock(&self.posted).as_ref().is_some_and(|posted| !posted.questions.is_empty())
    }

    /// Takes `place` as its place, unless the task has ended or is waiting again.
    fn run_again(&self, place: Option<Place>) {
        if lock(&self.posted).as_ref().is_some_and(|posted| posted.questions.is_empty()) {
            *lock(&self.place) = place;
        }
    }

    async fn ask(&self, key: &str, question: InputRequest) -> Result<Value, HandlerError> {
        let not_running = "`CurrentTask` can ask only while the body runs. A resolver takes `Ask`";
        let (reply, answer) = oneshot::channel();
        let key = self.update(|posted| {
            // A key may not be used twice in a task's life, but a body may ask in a loop.
            posted.asked += 1;
            let key = format!("{}-{key}", posted.asked);
            posted.questions.insert(key.clone(), (question, reply));
            key
        });
        let _withdrawal = WithdrawOnDrop(self, key.ok_or(not_running)?);
        *lock(&self.place) = None;
        self.asked.notify_waiters();
        let answer = answer.await.map_err(|_| not_running)?;
        self.asked.notify_waiters();
        self.run_again(self.share.take().await);
        Ok(answer)
    }

    /// Makes `record` show the open questions and the status. An answer stays in it until the body has it, so a
    /// write that is lost or repeated does no harm.
    pub(super) fn copy_to(&self, record: &mut Record) {
        self.copy_progress_to(record);
        let Some(posted) = &*lock(&self.posted) else { return };
        record.answers.retain(|key, _| posted.questions.contains_key(key));
        let open = posted.questions.iter().filter(|(key, _)| !record.answers.contains_key(*key));
        record.ask(open.map(|(key, (question, _))| (key.clone(), question.clone())).collect());
    }

    /// Shows the last report as the status message, and with its figures in `_meta`.
    pub(super) fn copy_progress_to(&self, record: &mut Record) {
        let Some(Posted { progress: Some(report), .. }) = &*lock(&self.posted) else { return };
        record.task.status_message = Some(match (&report.message, report.total) {
            (Some(message), _) => message.clone(),
            (None, Some(total)) => format!("{} of {total}", report.progress),
            (None, None) => report.progress.to_string(),
        });
        record.task.extra.insert("_meta".into(), json!({ PROGRESS: report }));
    }

    pub(super) fn deliver_answers(&self, answers: InputResponses) {
        for (key, answer) in answers {
            if let Some((_, reply)) = self.update(|posted| posted.questions.remove(&key)).flatten()
            {
                let _ = reply.send(answer);
            }
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Posted) -> T) -> Option<T> {
        let result = change(lock(&self.posted).as_mut()?);
        self.updated.notify_one();
        Some(result)
    }
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let Self(channel, key) = self;
        if channel.update(|posted| posted.questions.remove(key)).flatten().is_some() {
            channel.asked.notify_waiters();
            // The body goes on at once, so it cannot wait for a place.
            channel.run_again(channel.share.try_take());
        }
    }
}

impl fmt::Debug for CurrentTask {
    // The id is all that an anonymous caller needs in order to read the result.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CurrentTask").finish_non_exhaustive()
    }
}
