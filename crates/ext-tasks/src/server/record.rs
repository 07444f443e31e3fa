//! A task's record, and the one atomic step by which any replica reads or changes it.

use std::time::SystemTime;

use compere_server::seal::digest;
use compere_server::{BoxFuture, Call, StoreError};
use compere_types::{ErrorObject, InputResponses, RawJson, excerpt};
use serde::Serialize;

use super::Engine;
use super::memory::LEAST_SIZE;
use crate::{Task, TaskStatus};

/// The version of [`Record`]'s JSON. Replicas of two releases share a store during an upgrade.
const FORMAT: u32 = 1;
/// Each lost race is another writer's progress, so only a broken store loses this many.
const TRIES: usize = 64;

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Record {
    format: u32,
    owner: Option<String>,
    pub(super) task: Task,
    /// Answers that the runner has not taken yet.
    pub(super) answers: InputResponses,
    /// The store's revision of this very text.
    #[serde(skip)]
    pub(super) revision: u64,
}

impl Record {
    /// Takes the answers to questions that are open. The specification says to ignore the rest.
    pub(super) fn answer(&mut self, answers: &InputResponses) {
        let mut open = self.task.input_requests.take().unwrap_or_default();
        for (key, answer) in answers {
            if open.remove(key).is_some() {
                self.answers.insert(key.clone(), answer.clone());
            }
        }
        self.ask(open);
    }

    pub(super) fn ask(&mut self, open: compere_types::InputRequests) {
        if open.is_empty() {
            self.task.status = TaskStatus::Working;
            self.task.input_requests = None;
        } else {
            self.task.status = TaskStatus::InputRequired;
            self.task.input_requests = Some(open);
        }
    }

    pub(super) fn end(&mut self, status: TaskStatus) {
        self.answers.clear();
        self.task.status = status;
        self.task.status_message = None;
        self.task.input_requests = None;
    }

    pub(super) fn settle(&mut self, outcome: Result<RawJson, ErrorObject>) {
        self.end(if outcome.is_ok() { TaskStatus::Completed } else { TaskStatus::Failed });
        match outcome {
            Ok(result) => self.task.result = Some(result),
            Err(error) => {
                self.task.status_message = Some(excerpt(&error.message).into_owned());
                self.task.error = Some(error);
            }
        }
    }

    fn encode(&self) -> Result<String, StoreError> {
        serde_json::to_string(self).map_err(|error| StoreError::Unavailable(error.into()))
    }

    fn decode(text: String) -> Result<Self, StoreError> {
        let unreadable = |error: serde_json::Error| StoreError::Unavailable(error.into());
        let members = RawJson::trusted(text).members().map_err(unreadable)?;
        let format = members.decode_key("format").map_err(unreadable)?.unwrap_or_default();
        if format != FORMAT {
            let cause = format!("a later release wrote this task, in format {format}");
            return Err(StoreError::Unavailable(cause.into()));
        }
        let member = |key| members.get(key).cloned().unwrap_or_else(RawJson::empty_object);
        Ok(Self {
            format,
            owner: members.decode_key("owner").map_err(unreadable)?,
            task: Task::read(&member("task")).map_err(unreadable)?,
            answers: member("answers").decode().map_err(unreadable)?,
            revision: 0,
        })
    }
}

pub(super) fn server_stopped() -> ErrorObject {
    ErrorObject::internal(
        "The server that ran this task stopped before it was done. Some of its work may have happened.",
    )
}

pub(super) fn new_id() -> String {
    format!("{:032x}", u128::from_be_bytes(compere_server::seal::random()))
}

fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

impl Engine {
    pub(super) async fn create(&self, id: &str, call: &Call) -> Result<Task, StoreError> {
        let settings = &self.settings;
        let mut task = Task::new(id, now());
        task.ttl_ms = settings.ttl.as_millis().try_into().ok();
        task.poll_interval_ms = settings.poll_interval.as_millis().try_into().ok();
        let record = Record {
            format: FORMAT,
            owner: call.identity(),
            task,
            answers: InputResponses::new(),
            revision: 0,
        };
        let text = record.encode()?;
        let mut charge = call.new_charge();
        charge.try_resize(text.len().max(LEAST_SIZE))?;
        let digest = call.principal().map(|principal| digest(&[principal.id().as_bytes()]));
        let owner: String = digest.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
        let created = settings.store.create_for(&owner, id, &text, settings.ttl, settings.lease);
        self.in_time(created).await?;
        settings.store.attach_charge(id, charge);
        Ok(record.task)
    }

    /// The record after `change`, which runs again if another replica writes first. A task that has
    /// ended stays as it is, and one whose lease has run out fails.
    pub(super) async fn edit(
        &self,
        id: &str,
        owner: Option<&str>,
        change: impl Fn(&mut Record),
    ) -> Result<Option<Record>, StoreError> {
        let store = &self.settings.store;
        for _ in 0..TRIES {
            let Some(stored) = self.in_time(store.load(id)).await? else { return Ok(None) };
            let before = Record { revision: stored.revision, ..Record::decode(stored.record)? };
            if before.owner.as_deref() != owner {
                return Ok(None);
            }
            if before.task.status.is_terminal() {
                return Ok(Some(before));
            }
            let mut record = before.clone();
            if stored.is_leased {
                change(&mut record);
            } else {
                record.settle(Err(server_stopped()));
            }
            // By text too, since a question need not equal what its own JSON is read back as.
            if record == before || record.encode()? == before.encode()? {
                return Ok(Some(record));
            }
            record.task.last_updated_at = now();
            // The revision stays the old one, so a wait on it ends at once and loads the new.
            if self.in_time(store.replace(id, stored.revision, &record.encode()?)).await? {
                return Ok(Some(record));
            }
        }
        Err(StoreError::Unavailable(format!("it refused {TRIES} writes in a row").into()))
    }

    /// [`edit`](Self::edit) for a client. Another caller's task looks like one that never was.
    pub(super) async fn edit_for(
        &self,
        call: &Call,
        id: &str,
        change: impl Fn(&mut Record),
    ) -> Result<Record, ErrorObject> {
        let unreached = |error: StoreError| error.refuse("The task could not be reached.");
        let mut record = None;
        if is_id(id) {
            record = self.edit(id, call.identity().as_deref(), change).await.map_err(unreached)?;
        }
        record.ok_or_else(|| {
            ErrorObject::invalid_params(
                "Task not found: it has expired, the server has restarted, or it is not this caller's. \
                 It may have run, so check what it has done before you call the tool again.",
            )
        })
    }

    /// Waits for a change, but not for long: the end of a lease or of a record is not announced.
    pub(super) async fn changed(&self, id: &str, revision: u64) {
        let change = self.settings.store.changed(id, revision);
        let _ = tokio::time::timeout(self.settings.renewal_interval(), change).await;
    }

    pub(super) async fn in_time<T>(
        &self,
        work: BoxFuture<'_, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let late = |_| StoreError::Unavailable("it took more than a third of `lease`".into());
        tokio::time::timeout(self.settings.renewal_interval(), work).await.map_err(late)?
    }
}
