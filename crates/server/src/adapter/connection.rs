//! A server as something to connect to: in the same process, or behind a pipe.

use std::future::ready;
use std::sync::Arc;

use compere_transport::{BoxFuture, Connect, Error, Exchange, Hints, Incoming, Replies};
use compere_types::Feature;
use compere_types::jsonrpc::{Limits, Message, Request};
use futures_util::{FutureExt, StreamExt, stream};

use super::{Envelope, Event, Session, call_modern, is_modern};
use crate::Server;

impl Connect for Server {
    fn connect(&self, _: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        ready(Ok(Arc::new(Connection { server: self.clone(), session: Session::new() }) as _))
            .boxed()
    }

    fn limits(&self) -> Limits {
        Self::limits(self)
    }
}

/// Each request picks its own era, so a probe for one never shuts out the other.
struct Connection {
    server: Server,
    session: Arc<Session>,
}

impl Exchange for Connection {
    fn call(&self, request: Request, _: Hints) -> Replies {
        let running = if is_modern(&request) {
            call_modern(&self.server, request, Envelope::default())
        } else {
            self.session.call(&self.server, request, Envelope::default())
        };
        Box::pin(running.filter_map(|event| {
            ready(match event {
                Event::Message(message) => Some(Ok(message)),
                Event::Release => None,
            })
        }))
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        self.session.deliver(&self.server, message, &Envelope::default());
        ready(Ok(())).boxed()
    }

    fn incoming(&self) -> BoxFuture<'_, Incoming> {
        let (server, session) = (self.server.clone(), self.session.clone());
        let open = move |is_again: bool| {
            let changes =
                session.changes(&server).inspect_err(|it| tracing::warn!("{}", it.message));
            let changes = changes.ok().filter(|_| !session.is_closed())?;
            let missed = if is_again { session.all_changes(&server) } else { Vec::new() };
            Some(stream::iter(missed).chain(changes))
        };
        // A client on a pipe cannot see that the stream has ended, so it is reopened for it.
        let streams = open(false).into_iter().chain(std::iter::from_fn(move || open(true)));
        ready(stream::iter(streams).flatten().map(Message::from).boxed()).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.session.close();
        ready(()).boxed()
    }

    fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    fn accepts_batches(&self) -> bool {
        self.session.version().is_some_and(|version| version.has(Feature::Batches))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.close();
    }
}
