//! Puts the core's questions to a legacy client, and calls the core again as a modern one would.

use std::sync::Mutex;
use std::time::Duration;

use compere_transport::__private::lock;
use compere_types::jsonrpc::{Message, Notification, Params, Request, Response};
use compere_types::methods::Cancelled;
use compere_types::{
    CancelledParams, ErrorObject, InputRequest, InputRequired, InputResponses, RawJson, RequestId,
    TreeLimit, describe_json_error, excerpt,
};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::mailbox::Mailbox;
use crate::changes::BusLink;
use crate::core::{
    Call, Handling, Reply, Settings, fit_answer, fit_question, hex, too_many_rounds,
};

/// How long to wait after a round that asked nothing, and only said to call again.
const PAUSE: Duration = Duration::from_millis(250);

type Outcome = Result<RawJson, ErrorObject>;

/// The way by which the answer to a question can come back.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    /// To this process.
    Direct,
    /// To any replica, which passes it on. The question's id names this one.
    AnyReplica(&'a BusLink),
    /// There is none. The reason is for the log.
    None(&'static str),
}

impl Route<'_> {
    /// The replica that asked the question with that id, if the id names one.
    pub(super) fn replica_named_in(id: &RequestId) -> Option<&str> {
        let RequestId::String(id) = id else { return None };
        let (replica, _) = id.split_once('.')?;
        let is_name = replica.len() <= 32 && replica.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_name.then_some(replica)
    }
}

/// The questions that wait for one session's answers.
#[derive(Default)]
pub(super) struct BackChannel {
    questions: Mutex<Questions>,
    /// What has no call's stream to go out on, such as the withdrawal of a question whose call has
    /// gone.
    pub(super) mailbox: Mailbox,
}

#[derive(Default)]
struct Questions {
    open: Vec<(RequestId, oneshot::Sender<Outcome>)>,
    /// Whether the client can no longer answer.
    is_closed: bool,
}

/// Withdraws a question if its call is dropped, so that the client closes the dialog.
struct WithdrawOnDrop<'a> {
    channel: &'a BackChannel,
    /// `None` once the question is settled.
    id: Option<RequestId>,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            self.channel.mailbox.push(cancellation(id));
        }
    }
}

fn cancellation(id: RequestId) -> Message {
    Notification::of::<Cancelled>(&CancelledParams::new(id)).into()
}

/// When the client's time to answer runs out.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    timeout: Duration,
}

impl Deadline {
    pub(super) fn from_now(settings: &Settings) -> Self {
        Self { at: Instant::now() + settings.round_timeout, timeout: settings.round_timeout }
    }
}

impl BackChannel {
    /// Runs `call` through as many rounds as it takes.
    pub(super) async fn converse(
        &self,
        call: &mut Call,
        route: Route<'_>,
    ) -> Result<Reply, ErrorObject> {
        let limit = call.core().settings().max_rounds;
        for _ in 0..=limit {
            match Handling::new(call.clone()).await? {
                // Boxed, so that a plain call's future does not carry the room for this.
                Reply::InputRequired(asked) => Box::pin(self.ask_round(call, asked, route)).await?,
                reply => return Ok(reply),
            }
        }
        Err(too_many_rounds(limit))
    }

    /// Hands `response` to the question that waits for it, or back if none here does.
    pub(super) fn deliver(&self, response: Response) -> Option<Response> {
        let open = &mut lock(&self.questions).open;
        let Some(index) = open.iter().position(|(id, _)| Some(id) == response.id.as_ref()) else {
            return Some(response);
        };
        let (_, waiter) = open.swap_remove(index);
        let _ = waiter.send(response.outcome);
        None
    }

    /// Fails the open questions, and any later ones.
    pub(super) fn close(&self) {
        *lock(&self.questions) = Questions { open: Vec::new(), is_closed: true };
    }

    /// Asks each question of a round, and makes `call` the retry that carries the answers.
    async fn ask_round(
        &self,
        call: &mut Call,
        asked: InputRequired,
        route: Route<'_>,
    ) -> Result<(), ErrorObject> {
        let mut answers = InputResponses::new();
        // One deadline for the whole round, as its sealed state has.
        let deadline = Deadline::from_now(call.core().settings());
        // One at a time: a host shows one dialog at a time.
        for (key, question) in asked.input_requests.unwrap_or_default() {
            let fitted = fit_question(question.clone(), call.version());
            let mut answer = self.ask(call, fitted, route, deadline).await?;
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

    async fn ask(
        &self,
        call: &Call,
        question: InputRequest,
        route: Route<'_>,
        deadline: Deadline,
    ) -> Result<Value, ErrorObject> {
        let method = question.method();
        let params = question.params().map_err(|error| unanswered(method, &error.to_string()))?;
        let send = |message| call.outbox().send(message);
        let answer = self.request(method, params, route, deadline, send).await?;
        let answer = answer.map_err(|error| unanswered(method, &excerpt(&error.message)))?;
        answer
            .decode_within(TreeLimit::REQUEST)
            .map_err(|error| unanswered(method, &describe_json_error(&error)))
    }

    /// Has `send` send a request, and gives the client's response. It is an error if none comes.
    pub(super) async fn request(
        &self,
        method: &str,
        params: Params,
        route: Route<'_>,
        deadline: Deadline,
        send: impl Fn(Message),
    ) -> Result<Outcome, ErrorObject> {
        // Random, so that no one who has not seen the question can answer it.
        let secret = hex(&compere_seal::random::<16>());
        let (id, next_gap) = match route {
            Route::None(reason) => return Err(no_back_channel(method, reason)),
            Route::Direct => (RequestId::from(secret), None),
            Route::AnyReplica(bus) => {
                let next_gap =
                    bus.wait_until_joined(&format!("Cannot send '{method}' now.")).await?;
                (RequestId::from(format!("{}.{secret}", bus.replica())), Some(next_gap))
            }
        };
        let gap = async {
            match next_gap {
                Some(next_gap) => next_gap.wait().await,
                None => std::future::pending().await,
            }
        };
        let answer = self.expect_answer(id.clone());
        send(Request::new(id.clone(), method, params).into());

        let mut withdrawal = WithdrawOnDrop { channel: self, id: Some(id.clone()) };
        let error = tokio::select! {
            answer = answer => match answer {
                Ok(outcome) => {
                    withdrawal.id = None;
                    return Ok(outcome);
                }
                // This is the code of what may work when it is tried again.
                Err(_) => ErrorObject::internal(unanswered(method, "the connection is closing.").message),
            },
            () = gap => unanswered(
                method,
                "its answer may have been lost between replicas. Nothing was done; call again.",
            ),
            () = tokio::time::sleep_until(deadline.at) => {
                let timeout = deadline.timeout;
                let reason = format!("nothing came in {timeout:?}. To wait longer, raise `round_timeout`.");
                unanswered(method, &reason)
            }
        };
        // The stream that the question went out on is still open, so the withdrawal goes there.
        withdrawal.id = None;
        send(cancellation(id));
        Err(error)
    }

    /// The answer to the question `id`. It fails if the client can no longer give one.
    fn expect_answer(&self, id: RequestId) -> oneshot::Receiver<Outcome> {
        let (waiter, answer) = oneshot::channel();
        let mut questions = lock(&self.questions);
        questions.open.retain(|(_, waiter)| !waiter.is_closed());
        if !questions.is_closed {
            questions.open.push((id, waiter));
        }
        answer
    }
}

fn unanswered(method: &str, reason: &str) -> ErrorObject {
    ErrorObject::invalid_request(format!("The client did not answer '{method}': {reason}"))
}

fn no_back_channel(method: &str, reason: &str) -> ErrorObject {
    let message = format!(
        "Cannot send '{method}': this transport context has no back-channel for server-initiated \
         requests."
    );
    tracing::warn!("{message} {reason}");
    ErrorObject::invalid_request(message)
}
