//! A call in flight upstream. While a legacy upstream's question is with a modern caller, the call is
//! parked here, and the caller's next round takes it up again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_client::Error;
use compere_server::Call;
use compere_transport::BoxFuture;
use compere_types::{ErrorObject, InputKind, InputRequired, RawJson};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Busy, InUse};
use super::relays::{Question, Routed, has_rounds};
use super::turns::Turn;
use crate::lock;

/// The key of the one question in each round.
const KEY: &str = "question";
/// How long a call may be held up by a question that no call can take.
const STRANDED: Duration = Duration::from_secs(2);
/// How long the upstream has to end a call whose question was refused, before that is cancelled.
pub(super) const WIND_UP: Duration = Duration::from_secs(2);
/// A server takes in new roots in its own time, and gives no sign that it has.
const ROOTS_TAKE: Duration = Duration::from_millis(100);

/// What a round came to.
pub(super) enum Step {
    Done(Result<RawJson, Error>),
    Asked(InputRequired),
    /// It has failed after a question that the caller has not declared it can answer.
    Lacking(ErrorObject),
}

/// Dropping it cancels the call.
pub(super) struct Flight {
    result: BoxFuture<'static, Result<RawJson, Error>>,
    routed: Routed,
    /// The question that the caller has not answered yet.
    open: Option<Question>,
    turn: Turn,
}

/// The flights that wait for an answer, by their tickets.
#[derive(Default)]
pub(super) struct Parked(Arc<Mutex<HashMap<String, ParkedFlight>>>);

struct ParkedFlight {
    flight: Flight,
    since: tokio::time::Instant,
    _connection: Busy,
    _deadline: AbortOnDropHandle<()>,
}

impl Flight {
    pub(super) fn new(
        result: BoxFuture<'static, Result<RawJson, Error>>,
        routed: Routed,
        turn: Turn,
    ) -> Self {
        Self { result, routed, open: None, turn }
    }

    /// Runs the round `call`, until the upstream answers or has a question for a modern caller.
    pub(super) async fn run(mut self, call: &Call, connection: &InUse, timeout: Duration) -> Step {
        let router = self.routed.router.clone();
        let mut lacking = None;
        loop {
            let has_question = router.has_question.notified();
            // The upstream may have withdrawn the one that is open.
            let open = self.open.take().filter(|question| !question.answer.is_closed());
            if let Some(question) = open.or_else(|| self.routed.take_question()) {
                match question.request.lacking(&call.client_capabilities()) {
                    None if has_rounds(call) => return self.park(question, connection, timeout),
                    None => {}
                    Some((what, required)) => {
                        let asker = "the upstream server";
                        lacking = Some(ErrorObject::missing_capability(what, asker, &required));
                    }
                }
                continue;
            }
            tokio::select! {
                biased;
                result = &mut self.result => {
                    self.routed.was_answered = is_answer(&result);
                    return match lacking {
                        Some(error) if has_failed(&result) => Step::Lacking(error),
                        _ => Step::Done(result),
                    };
                }
                () = has_question => {}
                () = tokio::time::sleep(STRANDED) => router.refuse_stranded_questions(),
            }
        }
    }

    /// Runs a request that has no rounds to its end.
    pub(super) async fn finish(mut self) -> Result<RawJson, Error> {
        loop {
            if let Ok(result) = tokio::time::timeout(STRANDED, &mut self.result).await {
                self.routed.was_answered = is_answer(&result);
                return result;
            }
            self.routed.router.refuse_stranded_questions();
        }
    }

    fn park(mut self, question: Question, connection: &InUse, timeout: Duration) -> Step {
        let asked = InputRequired::new().ask(KEY, question.request.clone());
        self.open = Some(question);
        self.routed.set_round(None);
        self.turn.pause();

        let ticket = u128::from_be_bytes(compere_seal::random()).to_string();
        let table = Arc::downgrade(&connection.parked.0);
        let key = ticket.clone();
        let mut flights = lock(&connection.parked.0);
        let deadline = tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            if let Some(expired) = table.upgrade().and_then(|table| lock(&table).remove(&key)) {
                expired.flight.give_up();
            }
        });
        flights.insert(
            ticket.clone(),
            ParkedFlight {
                flight: self,
                since: tokio::time::Instant::now(),
                _connection: connection.keep_busy(),
                _deadline: AbortOnDropHandle::new(deadline),
            },
        );
        Step::Asked(asked.request_state(ticket))
    }

    /// Refuses the open question. Most calls then end by themselves, which a cancelled one never
    /// shows.
    fn give_up(mut self) {
        self.open = None;
        tokio::spawn(async move {
            let ended = tokio::time::timeout(WIND_UP, &mut self.result).await;
            self.routed.was_answered = ended.is_ok_and(|result| is_answer(&result));
            drop(self);
        });
    }
}

/// Whether the upstream is known to be done with the call.
fn is_answer(result: &Result<RawJson, Error>) -> bool {
    matches!(result, Ok(_) | Err(Error::Protocol(_) | Error::BadAnswer(_) | Error::Exited { .. }))
}

fn has_failed(result: &Result<RawJson, Error>) -> bool {
    let Ok(result) = result else { return true };
    let members = result.members().unwrap_or_default();
    members.get("isError").is_some_and(|flag| flag.as_str() == "true")
}

impl Parked {
    /// Takes a flight out, once, and gives the upstream the answer in `call`. Without one, the
    /// question stays open.
    pub(super) async fn resume(
        &self,
        ticket: &str,
        call: &Call,
        connection: &InUse,
    ) -> Option<Flight> {
        let mut flight = lock(&self.0).remove(ticket)?.flight;
        flight.turn.resume(connection).await;
        flight.routed.set_round(Some(call.clone()));
        let answers = call.params().fields.get("inputResponses").and_then(|it| it.members().ok());
        if let Some(answer) = answers.as_ref().and_then(|answers| answers.get(KEY))
            && let Some(question) = flight.open.take()
        {
            let _ = question.answer.send(answer.clone());
            if matches!(question.request.kind, InputKind::Roots(_)) {
                tokio::time::sleep(ROOTS_TAKE).await;
            }
        }
        Some(flight)
    }

    pub(super) fn give_up_all(&self) {
        self.give_up_older_than(Duration::ZERO);
    }

    pub(super) fn give_up_older_than(&self, age: Duration) {
        let old: Vec<_> = lock(&self.0).extract_if(|_, it| it.since.elapsed() >= age).collect();
        for (_, parked) in old {
            parked.flight.give_up();
        }
    }
}
