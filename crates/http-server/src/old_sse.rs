//! The HTTP+SSE transport of 2024-11-05. One GET carries everything that the server sends, and
//! names the URL to which the client posts.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use bytes::Bytes;
use compere_server::adapter::{Event, Session};
use compere_transport::lock;
use compere_types::jsonrpc::{Message, Packet};
use compere_types::{ErrorObject, Principal};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;

use crate::legacy::{accept, unknown_session};
use crate::request::Head;
use crate::respond::{Outcome, Refusal, accepted, event_stream, opening, sse_event};
use crate::service::Shared;

const PARAMETER: &str = "sessionId=";
/// Events that wait for a slow client before the calls that made them must wait too.
const BACKLOG: usize = 16;

#[derive(Default)]
pub(crate) struct OldStreams(Mutex<HashMap<String, mpsc::Sender<Bytes>>>);

/// The stream that a POST belongs to, if it is one of this transport.
pub(crate) fn stream_id(shared: &Shared, head: &Head) -> Option<String> {
    let query = head.query.as_ref().filter(|_| shared.settings.has_old_sse)?;
    query.split('&').find_map(|pair| pair.strip_prefix(PARAMETER)).map(Into::into)
}

pub(crate) fn open(shared: &Arc<Shared>, head: &Head) -> Outcome {
    let session = Session::new();
    let changes = session.changes(&shared.server).map_err(Refusal::busy)?;
    let id = shared.server.sessions().insert(session, head.principal()).map_err(Refusal::busy)?;
    let (sender, mut receiver) = mpsc::channel(BACKLOG);
    lock(&shared.old_streams.0).insert(id.clone(), sender);

    // Relative, so that a proxy's prefix survives.
    let endpoint = format!("event: endpoint\ndata: ?{PARAMETER}{id}\n\n");
    let open = Arc::new(Open { shared: shared.clone(), id, principal: head.principal().cloned() });
    let ending = open.clone();
    // When the server ends its streams, this one lasts until the calls in flight have answered.
    let end = stream::poll_fn(move |_| {
        ending.take_no_more();
        Poll::Ready(None)
    });
    let changes = changes.map(|change| sse_event("", Message::from(change).encode())).chain(end);
    let answers = stream::poll_fn(move |context| {
        let _lives_with_the_stream = &open;
        receiver.poll_recv(context)
    });
    Ok(event_stream(
        &shared.settings,
        opening(endpoint.into()).chain(stream::select(answers, changes)),
    ))
}

pub(crate) fn post(shared: &Shared, id: &str, head: Head, packet: Packet) -> Outcome {
    let session = shared.server.sessions().find(id, head.principal());
    let sender = lock(&shared.old_streams.0).get(id).cloned();
    let (session, sender) = session.zip(sender).ok_or_else(unknown_session)?;
    if let Packet::One(Err(malformed)) = &packet
        && !malformed.is_response
    {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, malformed.error.clone())
            .with_id(malformed.id.clone()));
    }
    let Some(calls) = accept(shared, &session, head.envelope, packet)? else {
        return Ok(accepted());
    };
    let full = || {
        ErrorObject::internal("Too many calls. Try again later, or raise `max_background_calls`.")
    };
    shared.background.slot().ok_or_else(|| Refusal::busy(full()))?.spawn(async move {
        let mut messages = calls.filter_map(|event| {
            ready(if let Event::Message(message) = event { Some(message) } else { None })
        });
        while let Some(message) = messages.next().await
            && sender.send(sse_event("", message.encode())).await.is_ok()
        {}
    });
    Ok(accepted())
}

/// The session lives exactly as long as its stream.
struct Open {
    shared: Arc<Shared>,
    id: String,
    principal: Option<Principal>,
}

impl Open {
    fn take_no_more(&self) {
        lock(&self.shared.old_streams.0).remove(&self.id);
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.take_no_more();
        self.shared.server.sessions().remove(&self.id, self.principal.as_ref());
    }
}
