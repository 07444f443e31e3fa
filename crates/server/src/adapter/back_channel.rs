//! Puts the core's questions to a legacy client, and calls the core again as a modern one would.

use std::sync::Mutex;
use std::time::Duration;

use compere_transport::{Queue, lock};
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
/// Withdrawals that wait for a client which has no stream open.
const MOST_WITHDRAWN: usize = 16;

type Outcome = Result<RawJson, ErrorObject>;

/// The questions that wait for one session's answers.
#[derive(Default)]
pub(super) struct BackChannel {
    waiting: Mutex<Vec<(RequestId, oneshot::Sender<Outcome>)>>,
    /// Cancellations of questions whose call has gone, and with it the stream that they went out on.
    pub(super) withdrawn: Queue<Notification>,
}

/// Withdraws a question if its call is dropped, so that the client closes the dialog.
struct Open<'a>(&'a BackChannel, Option<RequestId>);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1.take() {
            let _ = self.0.withdrawn.push_within(MOST_WITHDRAWN, cancellation(id));
        }
    }
}

fn cancellation(id: RequestId) -> Notification {
    Notification::of::<Cancelled>(&CancelledParams::new(id))
}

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
        let mut waiting = lock(&self.waiting);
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
            let mut waiting = lock(&self.waiting);
            waiting.retain(|(_, sender)| !sender.is_closed());
            waiting.push((id.clone(), sender));
        }
        call.outbox.send(Request::new(id.clone(), method, params));

        let timeout = call.server.0.settings.round_timeout;
        let gap = async { bus?.changed().await.ok() };
        let mut open = Open(self, Some(id.clone()));
        let reason = tokio::select! {
            Ok(outcome) = receiver => {
                open.1.take();
                let answer = outcome.map_err(|error| failed(&excerpt(&error.message)))?;
                return answer.decode().map_err(|error| failed(&compere_types::describe_json_error(&error)));
            }
            Some(()) = gap => "its answer may have been lost between replicas. Nothing was done; call again.".into(),
            () = tokio::time::sleep_until(deadline) => {
                format!("nothing came in {timeout:?}. To wait longer, raise `round_timeout`.")
            }
        };
        open.1.take();
        call.outbox.send(cancellation(id));
        Err(failed(&reason))
    }
}
