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

    /// Hands `response` to the question that waits for it, or back if none here does.
    pub(super) fn deliver(&self, response: Response) -> Option<Response> {
        let mut waiting = lock(&self.0);
        let Some(index) = waiting.iter().position(|(id, _)| Some(id) == response.id.as_ref())
        else {
            return Some(response);
        };
        let _ = waiting.swap_remove(index).1.send(response.outcome);
        None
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
        let mut id = crate::hex(&compere_seal::random::<16>());
        let mut bus = None;
        if let Some(replica) = &call.server.0.replica {
            // The answer may land on another replica, which must know where to send it.
            id = format!("{}.{id}", replica.id);
            bus =
                Some(replica.on_bus(&call.server, &format!("Cannot send '{method}' now.")).await?);
        }
        let id = RequestId::from(id);
        let (sender, receiver) = oneshot::channel();
        {
            let mut waiting = lock(&self.0);
            waiting.retain(|(_, sender)| !sender.is_closed());
            waiting.push((id.clone(), sender));
        }
        call.outbox.send(Request::new(id.clone(), method, params));

        let timeout = call.server.0.settings.round_timeout;
        let gap = async { bus?.changed().await.ok() };
        let reason = tokio::select! {
            Ok(outcome) = receiver => {
                let answer = outcome.map_err(|error| failed(&excerpt(&error.message)))?;
                return answer.decode().map_err(|error| failed(&compere_types::describe_json_error(&error)));
            }
            Some(()) = gap => "its answer may have been lost between replicas. Nothing was done; call again.".into(),
            () = tokio::time::sleep_until(deadline) => {
                format!("nothing came in {timeout:?}. To wait longer, raise `round_timeout`.")
            }
        };
        call.outbox.send(Notification::of::<Cancelled>(&CancelledParams::new(id)));
        Err(failed(&reason))
    }
}
