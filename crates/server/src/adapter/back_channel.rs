//! Puts the core's questions to a legacy client, and calls the core again as a modern one would.

use std::sync::Mutex;
use std::time::Duration;

use compere_transport::lock;
use compere_types::jsonrpc::{Notification, Request, Response};
use compere_types::methods::Cancelled;
use compere_types::{
    CancelledParams, ErrorObject, InputRequest, InputRequired, InputResponses, RawJson, RequestId,
    excerpt,
};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::project::{fit_answer, fit_question};
use crate::server::Handling;
use crate::{Call, Reply};

/// How long to wait after a round that asked nothing, and only said to call again.
const PAUSE: Duration = Duration::from_millis(250);

type Outcome = Result<RawJson, ErrorObject>;

/// The questions that wait for one session's answers.
#[derive(Default)]
pub(super) struct BackChannel(Mutex<Vec<(RequestId, oneshot::Sender<Outcome>)>>);

impl BackChannel {
    /// Runs `call` through as many rounds as it takes.
    pub(super) async fn converse(
        &self,
        call: &mut Call,
        missing: Option<&'static str>,
    ) -> Result<Reply, ErrorObject> {
        let limit = call.server.0.settings.max_rounds;
        for _ in 0..=limit {
            match Handling::new(call.clone()).await? {
                // Boxed, so that a plain call's future does not carry the room for this.
                Reply::InputRequired(asked) => Box::pin(self.answer(call, asked, missing)).await?,
                reply => return Ok(reply),
            }
        }
        Err(crate::ask::too_many_rounds(limit))
    }

    pub(super) fn deliver(&self, response: Response) {
        let mut waiting = lock(&self.0);
        if let Some(index) = waiting.iter().position(|(id, _)| Some(id) == response.id.as_ref()) {
            let _ = waiting.swap_remove(index).1.send(response.outcome);
        }
    }

    /// Makes `call` the retry that answers `asked`.
    async fn answer(
        &self,
        call: &mut Call,
        asked: InputRequired,
        missing: Option<&'static str>,
    ) -> Result<(), ErrorObject> {
        let mut answers = InputResponses::new();
        // One deadline for the whole round, as its sealed state has.
        let deadline = Instant::now() + call.server.0.settings.round_timeout;
        // One at a time: a host shows one dialog at a time.
        for (key, question) in asked.input_requests.unwrap_or_default() {
            if let Some(reason) = missing {
                let message = format!(
                    "Cannot send '{}': this transport context has no back-channel for \
                     server-initiated requests.",
                    question.method()
                );
                tracing::warn!("{message} {reason}");
                return Err(ErrorObject::invalid_request(message));
            }
            let mut answer = self
                .request(call, fit_question(question.clone(), call.version()), deadline)
                .await?;
            fit_answer(&question, &mut answer, call.version());
            answers.insert(key, answer);
        }
        if answers.is_empty() {
            tokio::time::sleep(PAUSE).await;
        }
        let fields = &mut call.params_mut().fields;
        fields.insert("inputResponses", Value::from(answers));
        fields.insert("requestState", Value::from(asked.request_state));
        Ok(())
    }

    async fn request(
        &self,
        call: &Call,
        question: InputRequest,
        deadline: Instant,
    ) -> Result<Value, ErrorObject> {
        let method = question.method();
        let failed = |reason: &str| {
            ErrorObject::invalid_request(format!("The client did not answer '{method}': {reason}"))
        };
        let params = question.params().map_err(|error| failed(&error.to_string()))?;
        // Random, so that no one who has not seen the question can answer it.
        let id = RequestId::from(crate::hex(&compere_seal::random::<16>()));
        let (sender, receiver) = oneshot::channel();
        {
            let mut waiting = lock(&self.0);
            waiting.retain(|(_, sender)| !sender.is_closed());
            waiting.push((id.clone(), sender));
        }
        call.outbox.send(Request::new(id.clone(), method, params));

        let timeout = call.server.0.settings.round_timeout;
        match tokio::time::timeout_at(deadline, receiver).await {
            Ok(Ok(Ok(answer))) => {
                answer.decode().map_err(|error| failed(&compere_types::describe_json_error(&error)))
            }
            Ok(Ok(Err(error))) => Err(failed(&excerpt(&error.message))),
            Ok(Err(_)) | Err(_) => {
                call.outbox.send(Notification::of::<Cancelled>(&CancelledParams::new(id)));
                Err(failed(&format!(
                    "nothing came in {timeout:?}. To wait longer, raise `round_timeout`."
                )))
            }
        }
    }
}
