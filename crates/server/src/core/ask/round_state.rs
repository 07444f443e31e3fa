//! The state of one run of a resolver: what is answered, what is still open, and when to stop.

use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};

use compere_types::{
    ClientCapabilities, ErrorObject, InputRequest, InputRequests, InputResponses, JsonObject,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::HandlerError;

/// What earlier rounds have settled. It is sealed with the flow.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    questions: BTreeMap<String, Asked>,
    memos: JsonObject,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    /// An answer counts only for the very question that the user saw.
    digest: String,
    has_changed: bool,
    answer: Option<Value>,
}

pub(super) struct RoundState {
    resolver: &'static str,
    pub(super) client: ClientCapabilities,
    notes: Notes,
    responses: InputResponses,
    open: InputRequests,
    /// How many questions have had each key in this run.
    uses: BTreeMap<String, usize>,
    /// How many questions have gone unanswered in this run, repeats included.
    pub(super) waits: usize,
    /// Memos that are being computed. The round waits for them, so that each is computed once.
    pub(super) busy_memos: usize,
    driver: Option<Waker>,
    is_closed: bool,
}

/// An answer, or `None` if the question must go out.
type Lookup = Result<Option<Value>, HandlerError>;

impl RoundState {
    pub(super) fn new(
        resolver: &'static str,
        client: ClientCapabilities,
        notes: Notes,
        responses: InputResponses,
    ) -> Self {
        let open = InputRequests::new();
        Self {
            resolver,
            client,
            notes,
            responses,
            open,
            uses: BTreeMap::new(),
            waits: 0,
            busy_memos: 0,
            driver: None,
            is_closed: false,
        }
    }

    /// The key under which the next question called `key` goes out: that itself, and then `key#2`.
    pub(super) fn key_of_next_use(&mut self, key: String) -> String {
        let uses = self.uses.entry(key.clone()).or_default();
        *uses += 1;
        if *uses == 1 { key } else { format!("{key}#{uses}") }
    }

    /// The answer that the client gave to this very `question`, checked or not.
    pub(super) fn answer(&mut self, key: &str, question: &InputRequest) -> Lookup {
        self.check_open()?;
        let mut text = serde_json::to_value(question)?;
        text.sort_all_objects();
        let digest = crate::core::hex(&compere_seal::digest(&[text.to_string().as_bytes()])[..16]);
        let has_changed = match self.notes.questions.get(key) {
            Some(asked) if asked.digest == digest => {
                // A question that is open again in this run has had its new answer refused.
                let fresh =
                    if self.open.contains_key(key) { None } else { self.responses.get(key) };
                return Ok(asked.answer.as_ref().or(fresh).cloned());
            }
            // One change may be real, such as a new price. A second is a fault in the resolver.
            Some(asked) if asked.has_changed || self.open.contains_key(key) => {
                return Err(ErrorObject::internal(format!(
                    "The question '{key}' of resolver '{}' keeps changing, so no answer can count. \
                     Compute what varies, such as an id or the time, inside `ask.memo(..)`, and \
                     give each question its own key.",
                    self.resolver
                ))
                .into());
            }
            asked => asked.is_some(),
        };
        self.responses.remove(key);
        self.notes.questions.insert(key.to_owned(), Asked { digest, has_changed, answer: None });
        Ok(None)
    }

    /// Keeps a valid answer for the rest of the flow.
    pub(super) fn pin(&mut self, key: &str, answer: Value) {
        if let Some(asked) = self.notes.questions.get_mut(key) {
            asked.answer = Some(answer);
        }
    }

    /// Adds `question` to those that go out when the resolver can get no further.
    pub(super) fn ask(&mut self, key: String, question: InputRequest) -> Result<(), HandlerError> {
        super::admit(&question, &self.client, &format!("resolver '{}'", self.resolver))?;
        if let Some(asked) = self.notes.questions.get_mut(&key) {
            asked.answer = None;
        }
        self.open.insert(key, question);
        self.waits += 1;
        self.wake_driver();
        Ok(())
    }

    pub(super) fn memo(&self, key: &str) -> Lookup {
        self.check_open()?;
        Ok(self.notes.memos.get(key).cloned())
    }

    /// Keeps `value`, unless another branch of the resolver got there first.
    pub(super) fn remember(&mut self, key: String, value: Value) -> Value {
        self.notes.memos.entry(key).or_insert(value).clone()
    }

    /// Ready once there is something to ask, and nothing that must finish first.
    pub(super) fn poll_suspended(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if !self.open.is_empty() && self.busy_memos == 0 {
            return Poll::Ready(());
        }
        self.driver = Some(context.waker().clone());
        Poll::Pending
    }

    /// For questions and memos that run in a task of their own.
    pub(super) fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    pub(super) fn close(&mut self) -> (Notes, InputRequests) {
        self.is_closed = true;
        (std::mem::take(&mut self.notes), std::mem::take(&mut self.open))
    }

    fn check_open(&self) -> Result<(), HandlerError> {
        if self.is_closed {
            Err("`Ask` was used after its resolver had ended".into())
        } else {
            Ok(())
        }
    }
}
