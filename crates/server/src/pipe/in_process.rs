//! A server as something that a client in the same process connects to.

use std::future::ready;
use std::sync::{Arc, Mutex};

use compere_transport::__private::lock;
use compere_transport::{
    BoxFuture, CloseReason, Connect, Error, Exchange, Hints, Incoming, Replies,
};
use compere_types::jsonrpc::{Limits, Message, Packet, Request};
use futures_util::{FutureExt, Stream, StreamExt, stream};

use crate::{Connection, Endpoint, Event, RequestContext, Server};

impl Connect for Server {
    fn connect(&self, _: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        ready(Ok(self.open_in_process(RequestContext::new()))).boxed()
    }
}

impl Server {
    /// A target for a client in this process, whose every call has `context`. A client that connects
    /// to the server itself is anonymous.
    pub fn called_with(&self, context: RequestContext) -> impl Connect + use<> {
        CalledWith(self.clone(), context)
    }

    fn open_in_process(&self, context: RequestContext) -> Arc<dyn Exchange> {
        let connection = Endpoint::in_process(self.clone()).connect(context);
        Arc::new(InProcess(Mutex::new(Some(Arc::new(connection)))))
    }
}

struct CalledWith(Server, RequestContext);

impl Connect for CalledWith {
    fn connect(&self, _: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        ready(Ok(self.0.open_in_process(self.1.clone()))).boxed()
    }
}

/// The connection, until the client closes it. Only dropping it ends its session.
struct InProcess(Mutex<Option<Arc<Connection>>>);

impl InProcess {
    fn connection(&self) -> Result<Arc<Connection>, Error> {
        let connection = lock(&self.0).clone();
        connection.ok_or_else(|| Error::closed(CloseReason::ByClient, "the client closed it"))
    }
}

impl Exchange for InProcess {
    fn call(&self, request: Request, _: Hints) -> Replies {
        match self.connection() {
            Ok(open) => messages(open.receive(Packet::One(Ok(request.into())))).map(Ok).boxed(),
            Err(closed) => stream::iter([Err(closed)]).boxed(),
        }
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        // A notification or a response has no events.
        ready(self.connection().map(|open| drop(open.receive(Packet::One(Ok(message)))))).boxed()
    }

    fn incoming(&self) -> BoxFuture<'_, Incoming> {
        let notifications = self.connection().map(|open| messages(open.notifications()));
        ready(stream::iter(notifications).flatten().boxed()).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let _closed = lock(&self.0).take();
        ready(()).boxed()
    }

    fn is_closed(&self) -> bool {
        lock(&self.0).as_ref().is_none_or(|connection| connection.is_closed())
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
