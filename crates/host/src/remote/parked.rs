//! A legacy upstream's call, kept open while its question goes to the caller as a round.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock;
use compere_client::{Error, PendingCall};
use compere_server::{Call, RoundSealer};
use compere_transport::BoxFuture;
use compere_types::methods::{self, Notice, Progressed};
use compere_types::{ErrorObject, InputRequired, InputResponses, RawJson};

use super::forward::failed;
use super::pool::{Lease, Question};
use tokio_util::task::AbortOnDropHandle;

/// The key of the one question in each round.
const KEY: &str = "question";

/// What a round came to.
pub(super) enum Step {
    Done(RawJson),
    Asked(InputRequired),
}

/// A call in flight upstream. Dropping it cancels that call.
pub(super) struct Flight {
    result: BoxFuture<'static, Result<RawJson, Error>>,
    lease: Lease,
    /// The question that the caller has not answered yet.
    open: Option<Question>,
    can_ask: bool,
}

/// The flights that wait for an answer. Each holds a lease, so there are only as many as those.
#[derive(Default)]
pub(super) struct Parked(Arc<Mutex<HashMap<String, (Flight, AbortOnDropHandle<()>)>>>);

impl Flight {
    pub(super) fn start(mut lease: Lease, call: &Call, request: PendingCall<RawJson>) -> Self {
        let seat = lease.seat().clone();
        seat.show_to(Some(call.clone()));
        lease.is_settled = false;
        let request = request.on_notification(move |notification| {
            if notification.method() == Progressed::NAME {
                seat.pass_on(notification);
            }
        });
        // The methods that have a name are the ones that have rounds.
        let can_ask = methods::name_param(call.method()).is_some();
        Self { result: Box::pin(request.once()), lease, open: None, can_ask }
    }

    /// Runs until the upstream answers or asks.
    pub(super) async fn run(
        mut self,
        parked: &Parked,
        timeout: Duration,
    ) -> Result<Step, ErrorObject> {
        let question = loop {
            // The upstream may have withdrawn it meanwhile.
            if let Some(question) = self.open.take().filter(|it| !it.answer.is_closed()) {
                break question;
            }
            tokio::select! {
                biased;
                result = &mut self.result => {
                    self.lease.is_settled = matches!(result, Ok(_) | Err(Error::Protocol(_)));
                    return result.map(Step::Done).map_err(failed);
                }
                Some(question) = self.lease.questions.recv() => {
                    self.open = Some(question).filter(|_| self.can_ask);
                }
            }
        };
        let asked = InputRequired::new().ask(KEY, question.request.clone());
        self.open = Some(question);
        self.lease.seat().show_to(None);
        Ok(Step::Asked(asked.request_state(parked.park(self, timeout))))
    }
}

impl Parked {
    /// Keeps `flight` for at most `timeout`, and gives the ticket that takes it out, once.
    fn park(&self, flight: Flight, timeout: Duration) -> String {
        let ticket = u128::from_be_bytes(compere_seal::random()).to_string();
        let table = Arc::downgrade(&self.0);
        let key = ticket.clone();
        let mut flights = lock(&self.0);
        let deadline = tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            drop(table.upgrade().and_then(|table| lock(&table).remove(&key)));
        });
        flights.insert(ticket.clone(), (flight, AbortOnDropHandle::new(deadline)));
        ticket
    }

    /// Gives the upstream the answer in `call`. Without one, the question stays open.
    pub(super) fn resume(
        &self,
        ticket: &str,
        call: &Call,
        sealer: &RoundSealer,
    ) -> Result<Flight, ErrorObject> {
        let answers = call.params().fields.decode_key::<InputResponses>("inputResponses");
        let answers = answers.map_err(|error| ErrorObject::undecodable_params(&error))?;
        let found = lock(&self.0).remove(ticket);
        let (mut flight, _) = found.ok_or_else(|| sealer.reject("spent"))?;
        flight.lease.seat().show_to(Some(call.clone()));
        if let Some(answer) = answers.and_then(|mut answers| answers.remove(KEY))
            && let Some(question) = flight.open.take()
        {
            let _ = question.answer.send(answer);
        }
        Ok(flight)
    }
}
