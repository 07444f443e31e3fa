//! What comes out of a server for one packet.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use compere_types::CancelledParams;
use compere_types::jsonrpc::{Message, Notification, Response};
use compere_types::methods::Cancelled;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{Stream, StreamExt};

use super::Endpoint;
use super::intake::Era;
use crate::core::{Charge, Event, Running};
use crate::legacy::{InUse, Resumption, StreamItem, unnumbered};

/// The events that answer one packet: notifications and questions, and then the response. A call
/// that is cancelled ends without one.
///
/// Polling it runs the handlers, so give each its own task or connection. Dropping it cancels them,
/// except for a legacy call that came by [`Endpoint::receive`], which goes on in the background.
#[must_use = "a call does nothing until its events are polled"]
pub struct Events {
    calls: Calls,
    era: Era,
    origin: Origin,
    /// What the calls hold, if there are any.
    charge: Option<Charge>,
}

/// How the packet came, as far as that matters after its calls have started.
pub(super) enum Origin {
    /// Nothing more is needed.
    Plain,
    /// A listen request on a connection, which must be followed by a cancellation when it ends well.
    ListenOnConnection,
    /// It was that, and it has ended.
    EndedListen(Box<Notification>),
    /// An `initialize` that stood alone, and has started the session with this id.
    NewSession(String),
    /// A legacy request that stood alone.
    Session { endpoint: Endpoint, session: InUse },
}

#[derive(Default)]
pub(super) enum Calls {
    #[default]
    None,
    One(Running),
    Batch(Box<Batch>),
}

/// The calls of a batch. They run side by side, and their responses go out together.
pub(super) struct Batch {
    /// The events of each call, after its place in the batch.
    running: SelectAll<BoxStream<'static, (usize, Event)>>,
    responses: Vec<(usize, Response)>,
}

impl Calls {
    pub(super) fn batch(calls: Vec<Running>) -> Self {
        if calls.is_empty() {
            return Self::None;
        }
        let numbered = calls.into_iter().enumerate();
        let running = numbered.map(|(place, call)| call.map(move |event| (place, event)).boxed());
        Self::Batch(Box::new(Batch { running: running.collect(), responses: Vec::new() }))
    }

    fn is_working(&self) -> bool {
        match self {
            Self::None => false,
            Self::One(call) => call.is_working(),
            Self::Batch(batch) => !batch.running.is_empty(),
        }
    }
}

impl Stream for Calls {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        match self.get_mut() {
            Self::None => Poll::Ready(None),
            Self::One(call) => call.poll_next_unpin(context),
            Self::Batch(batch) => batch.poll_next(context),
        }
    }
}

impl Batch {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Event>> {
        while let Some((place, event)) = ready!(self.running.poll_next_unpin(context)) {
            match event {
                Event::Message(Message::Response(response)) => {
                    self.responses.push((place, response))
                }
                event => return Poll::Ready(Some(event)),
            }
        }
        if self.responses.is_empty() {
            return Poll::Ready(None);
        }
        self.responses.sort_by_key(|(place, _)| *place);
        let responses = self.responses.drain(..).map(|(_, response)| response);
        Poll::Ready(Some(Event::Batch(responses.collect())))
    }
}

impl Events {
    pub(super) fn new(calls: Calls, era: Era, origin: Origin, charge: Option<Charge>) -> Self {
        Self { calls, era, origin, charge }
    }

    /// A charge of no bytes yet to this packet's caller, for a transport that holds large events
    /// until its client has read them. It is `None` where there can be no such event.
    pub fn new_charge(&self) -> Option<Charge> {
        self.charge.as_ref().map(Charge::another)
    }

    /// Whether there will be no event, because the packet held nothing that wants an answer.
    pub fn is_empty(&self) -> bool {
        matches!(self.calls, Calls::None)
    }

    /// Whether the packet was of a revision that has no handshake.
    pub fn is_modern(&self) -> bool {
        self.era == Era::Modern
    }

    /// The id of the session that this packet has started, which the client must be given.
    pub fn new_session_id(&self) -> Option<&str> {
        match &self.origin {
            Origin::NewSession(id) => Some(id),
            _ => None,
        }
    }

    /// Waits until the client cancels the call. A transport that cannot write, and so is not polling,
    /// can wait for this as well and then drop the events. For a batch it never completes.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + use<> {
        let outbox = match &self.calls {
            Calls::One(call) => call.outbox().cloned(),
            Calls::None | Calls::Batch(_) => None,
        };
        async move {
            match outbox {
                Some(outbox) => outbox.cancelled().await,
                None => std::future::pending().await,
            }
        }
    }

    /// Turns the events into a stream that stays open, after `first` if one was already taken.
    ///
    /// In a legacy session its messages have ids, by which [`Endpoint::open_stream`] resumes it.
    pub fn into_stream(mut self, first: Option<Event>) -> BoxStream<'static, StreamItem> {
        let first = stream::iter(first);
        if let Origin::Session { endpoint, session } = &self.origin
            && Resumption::can_resume(session)
            && let Some(charge) = self.charge.take()
        {
            let events = first.chain(std::mem::take(&mut self.calls));
            return endpoint.0.resumption.call_stream(session, events, charge);
        }
        unnumbered(first.chain(self))
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        let event = ready!(this.calls.poll_next_unpin(context));
        match (&this.origin, &event) {
            // On a connection, the specification wants both a result and a cancellation when the
            // server ends a subscription.
            (
                Origin::ListenOnConnection,
                Some(Event::Message(Message::Response(Response { id: Some(id), outcome: Ok(_) }))),
            ) => {
                let ended = Notification::of::<Cancelled>(&CancelledParams::new(id.clone()));
                this.origin = Origin::EndedListen(Box::new(ended));
            }
            (Origin::EndedListen(ended), None) => {
                let ended = Message::from(Notification::clone(ended));
                this.origin = Origin::Plain;
                return Poll::Ready(Some(Event::Message(ended)));
            }
            _ => {}
        }
        Poll::Ready(event)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if let Origin::Session { endpoint, .. } = &self.origin
            && self.calls.is_working()
            && let Some(charge) = self.charge.take()
        {
            endpoint.0.resumption.finish_unheard(std::mem::take(&mut self.calls), charge);
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("era", &self.era).finish_non_exhaustive()
    }
}
