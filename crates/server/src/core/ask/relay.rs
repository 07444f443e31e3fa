//! Asking from a body that is running, for an extension that has its own way to reach the client.

use std::sync::{Arc, Mutex};

use compere_transport::BoxFuture;
use compere_types::{InputRequest, InputResponses};
use serde_json::Value;

use super::round_state::{Notes, RoundState};
use super::{Answers, Ask, FlowId, Round};
use crate::core::{Call, HandlerError};

type Put =
    dyn Fn(String, InputRequest) -> BoxFuture<'static, Result<Value, HandlerError>> + Send + Sync;

/// Takes the place of rounds: a question goes out at once, and is waited for.
pub(super) struct Relay {
    call: Call,
    put: Box<Put>,
}

impl Ask {
    /// An `Ask` whose questions `put` carries to the client of `call`, with their keys, as a task
    /// does. Answers are checked as in a resolver, but nothing runs twice.
    pub fn through<F>(
        call: &Call,
        put: impl Fn(String, InputRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, HandlerError>> + Send + 'static,
    {
        let state = RoundState::new(
            "",
            call.client_capabilities(),
            Notes::default(),
            InputResponses::new(),
        );
        let put = Box::new(move |key, question| Box::pin(put(key, question)) as _);
        Self(Arc::new(Round {
            flow: FlowId::random(),
            state: Mutex::new(state),
            resolved: Mutex::new(None),
            answers: Answers { responses: InputResponses::new(), state: None },
            relay: Some(Relay { call: call.clone(), put }),
        }))
    }
}

impl Relay {
    /// The client's answer, unchecked. `tries` is how many it has had refused for this question.
    pub(super) async fn answer(
        &self,
        key: &str,
        question: &InputRequest,
        tries: u32,
    ) -> Result<Value, HandlerError> {
        super::admit(question, &self.call.client_capabilities(), &format!("question '{key}'"))?;
        let limit = self.call.core().settings.max_rounds;
        if tries >= limit {
            return Err(super::too_many_rounds(limit).into());
        }
        (self.put)(key.to_owned(), question.clone()).await
    }
}
