//! The way in for a transport that has connections: a pipe, a socket, or a client in this process.

use std::fmt;

use compere_transport::__private::lock;
use compere_types::jsonrpc::{Message, Packet};
use compere_types::methods::{Listen, Method};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::events::{Calls, Origin};
use super::intake::Era;
use super::{Endpoint, Events};
use crate::core::{Event, RequestContext, Running};
use crate::legacy::{InUse, Retention};

/// One client's connection to a server, of either era. Dropping it cancels its calls.
///
/// If the transport is a pipe of whole messages, [`serve`](Self::serve) runs it.
/// Otherwise hand each packet to [`receive`](Self::receive), in order, and send what that and
/// [`notifications`](Self::notifications) give.
pub struct Connection {
    endpoint: Endpoint,
    context: RequestContext,
    session: InUse,
    /// Its place in the endpoint's list.
    key: usize,
}

impl Endpoint {
    /// Opens a connection. Every call on it has `context`.
    pub fn connect(&self, context: RequestContext) -> Connection {
        let session = self.server().sessions().start(Retention::Everything);
        let key = lock(&self.0.connections).insert(session.in_flight().clone());
        Connection { endpoint: self.clone(), context, session, key }
    }
}

impl Connection {
    /// The endpoint that it was opened at.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Takes the client's next packet. This never waits and runs no handler, so a read loop that
    /// calls it can always read a cancellation.
    pub fn receive(&self, mut packet: Packet) -> Events {
        super::intake::tolerate(&mut packet);
        let era = Era::of(&packet, None);
        let origin = match &packet {
            Packet::One(Ok(Message::Request(request))) if request.method() == Listen::NAME => {
                Origin::ListenOnConnection
            }
            _ => Origin::Plain,
        };
        let shared = &self.endpoint.0;
        let started = shared.admit(&packet, &self.context).and_then(|charge| {
            Ok((shared.take_in_session(&self.session, era, packet, self.context.clone())?, charge))
        });
        match started {
            Ok((calls, charge)) => Events::new(calls, era, origin, charge),
            Err(refused) => Events::new(
                Calls::One(Running::answered(refused.into_response())),
                era,
                origin,
                None,
            ),
        }
    }

    /// What the server sends between calls, such as changes for a legacy client. Ask for it once.
    pub fn notifications(&self) -> BoxStream<'static, Event> {
        let sessions = self.endpoint.server().sessions().clone();
        let stop = self.endpoint.0.stopping.clone();
        let principal = self.context.principal().cloned();
        let notifications =
            sessions.connection_notifications(self.session.clone(), principal, stop);
        notifications.map(Event::Message).boxed()
    }

    /// Whether another call would be refused, because as many are in flight as the limits allow. A
    /// call counts until its last event has been taken.
    pub fn is_full(&self) -> bool {
        self.session.in_flight().is_full()
    }

    /// Says that the client will send nothing more, though it may still read. Calls go on, but its
    /// listen streams end and open questions fail.
    pub fn end_input(&self) {
        self.session.fail_questions();
        // At a shutdown they end by themselves, with the result that tells a client so.
        if !self.endpoint.0.stopping.is_set() {
            self.session.in_flight().cancel_listen_streams();
        }
    }

    /// Ends the calls that are still at work, each with an error that says so.
    pub(crate) fn stop_calls(&self) {
        self.session.in_flight().stop_all();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.session.is_closed()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.close();
        lock(&self.endpoint.0.connections).remove(self.key);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("context", &self.context).finish_non_exhaustive()
    }
}
