//! A call in flight, as a stream. It has no task: whoever polls it runs the handler.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use compere_types::jsonrpc::{Message, Response};
use compere_types::{ErrorObject, ProtocolVersion, RequestId};
use futures_util::future::Either;
use futures_util::{FutureExt, Stream};

use super::session::Tracked;
use crate::middleware::Answer;
use crate::outbox::Outbox;
use crate::server::Handling;
use crate::{Call, Server};

/// What a call gives its transport.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A notification, a question to a legacy client, or at last the response.
    Message(Message),
    /// The handler expects to take long, and a client that can poll may be disconnected.
    Release,
}

/// A call in flight. It ends after its response, or without one if it was cancelled.
///
/// Dropping it cancels the call.
#[must_use = "a call does nothing until it is polled"]
pub struct Running {
    work: Option<Work>,
    outbox: Option<Outbox>,
    response: Option<Response>,
}

struct Work {
    id: RequestId,
    version: ProtocolVersion,
    server: Server,
    answer: Either<Handling, Answer>,
    _tracked: Option<Tracked>,
}

impl Running {
    pub(super) fn refused(id: RequestId, error: ErrorObject) -> Self {
        let response = Some(Response { id: Some(id), outcome: Err(error) });
        Self { work: None, outbox: None, response }
    }

    pub(super) fn new(
        call: Call,
        tracked: Option<Tracked>,
        start: impl FnOnce(Call) -> Either<Handling, Answer>,
    ) -> Self {
        let outbox = Some(call.outbox.clone());
        let (id, version, server) = (call.id().clone(), call.version(), call.server.clone());
        let work = Some(Work { id, version, server, answer: start(call), _tracked: tracked });
        Self { work, outbox, response: None }
    }

    /// Whether the handler is still at work.
    pub fn is_working(&self) -> bool {
        self.work.is_some()
    }
}

impl Stream for Running {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        if let Some(outbox) = &this.outbox {
            if outbox.is_cancelled() {
                this.work = None;
                return Poll::Ready(None);
            }
            // What is waiting goes first, so a handler is held up by a client that does not read.
            if let Some(event) = outbox.try_take() {
                return Poll::Ready(Some(event));
            }
            if let Some(work) = &mut this.work {
                let Poll::Ready(outcome) = work.answer.poll_unpin(context) else {
                    return outbox.poll_take(context);
                };
                outbox.close();
                let outcome = work.server.0.projector.project(outcome, work.version);
                this.response =
                    this.work.take().map(|work| Response { id: Some(work.id), outcome });
                if let Some(event) = outbox.try_take() {
                    return Poll::Ready(Some(event));
                }
            }
        }
        Poll::Ready(this.response.take().map(|response| Event::Message(response.into())))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let (Some(_), Some(outbox)) = (&self.work, &self.outbox) {
            outbox.cancel();
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").field("is_working", &self.is_working()).finish_non_exhaustive()
    }
}
