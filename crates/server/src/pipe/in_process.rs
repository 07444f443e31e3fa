//! A server as something that a client in the same process connects to.

use std::future::ready;
use std::sync::Arc;

use compere_transport::{BoxFuture, Connect, Error, Exchange, Hints, Incoming, Replies};
use compere_types::jsonrpc::{Limits, Message, Packet, Request};
use futures_util::{FutureExt, Stream, StreamExt};

use crate::{Connection, Endpoint, Event, RequestContext, Server};

impl Connect for Server {
    fn connect(&self, _: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        let connection = Endpoint::in_process(self.clone()).connect(RequestContext::new());
        ready(Ok(Arc::new(InProcess(connection)) as _)).boxed()
    }
}

struct InProcess(Connection);

impl Exchange for InProcess {
    fn call(&self, request: Request, _: Hints) -> Replies {
        messages(self.0.receive(Packet::One(Ok(request.into())))).map(Ok).boxed()
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        // A notification or a response has no events.
        drop(self.0.receive(Packet::One(Ok(message))));
        ready(Ok(())).boxed()
    }

    fn incoming(&self) -> BoxFuture<'_, Incoming> {
        ready(messages(self.0.notifications()).boxed()).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.close();
        ready(()).boxed()
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

fn messages(events: impl Stream<Item = Event>) -> impl Stream<Item = Message> {
    events.filter_map(|event| {
        ready(match event {
            Event::Message(message) => Some(message),
            Event::Batch(_) | Event::Release => None,
        })
    })
}
