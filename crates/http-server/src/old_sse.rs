//! The HTTP+SSE transport of 2024-11-05. One GET carries everything that the server sends, and
//! names the URL to which the client posts.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use compere_server::adapter::{Event, Session, SharedLog};
use compere_transport::lock;
use compere_types::jsonrpc::{Message, Packet};
use compere_types::{ErrorObject, Principal};
use futures_util::{Stream, StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;

use crate::legacy::{accept, delivered, find_by_id, unknown_session};
use crate::request::Head;
use crate::respond::{Outcome, Refusal, accepted, event_stream, opening, sse_event};
use crate::service::Shared;

const PARAMETER: &str = "sessionId=";
/// Events that wait for a slow client before the calls that made them must wait too.
const BACKLOG: usize = 16;
/// The log in a fleet's store through which other replicas reach the stream.
const MAIL: &str = "mail";
const MAIL_KEPT_FOR: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(crate) struct OldStreams(Mutex<HashMap<String, mpsc::Sender<Bytes>>>);

/// The stream that a POST belongs to, if it is one of this transport.
pub(crate) fn stream_id(shared: &Shared, head: &Head) -> Option<String> {
    let query = head.query.as_ref().filter(|_| shared.settings.has_old_sse)?;
    query.split('&').find_map(|pair| pair.strip_prefix(PARAMETER)).map(Into::into)
}

pub(crate) async fn open(shared: &Arc<Shared>, head: &Head) -> Outcome {
    shared.server.can_listen().await.map_err(Refusal::busy)?;
    shared.check_open()?;
    let session = Session::new();
    let changes = session.changes(&shared.server).map_err(Refusal::busy)?;
    let id = shared
        .server
        .sessions()
        .insert(session.clone(), head.principal())
        .await
        .map_err(Refusal::busy)?;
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
    let own = stream::select(answers, changes).map(Some).chain(stream::once(ready(None)));
    let mail = stream::iter(session.shared_log(&shared.server, MAIL)).flat_map(read_mail);
    let events =
        stream::select(own, mail).take_while(|event| ready(event.is_some())).filter_map(ready);
    Ok(event_stream(&shared.settings, opening(endpoint.into()).chain(events)))
}

/// What calls on other replicas have left for this stream. `None` means that some may be lost.
fn read_mail(log: SharedLog) -> impl Stream<Item = Option<Bytes>> {
    let batches = stream::unfold((log, None, false), |(log, mut cursor, has_more)| async move {
        if !has_more {
            log.rung().await;
        }
        let events: Vec<_> = match log.read(&mut cursor).await {
            Ok(entries) => {
                entries.into_iter().flatten().map(|json| Some(sse_event("", json))).collect()
            }
            Err(_) => vec![None],
        };
        let has_more = !events.is_empty();
        Some((stream::iter(events), (log, cursor, has_more)))
    });
    batches.flatten()
}

/// The way to a session's stream.
enum Route {
    Here(mpsc::Sender<Bytes>),
    Elsewhere(SharedLog),
}

impl Route {
    async fn send(&self, json: String) -> bool {
        match self {
            Self::Here(sender) => sender.send(sse_event("", json)).await.is_ok(),
            Self::Elsewhere(log) => {
                log.append(Some(&json), MAIL_KEPT_FOR).await.map(|()| log.ring()).is_ok()
            }
        }
    }
}

pub(crate) async fn post(shared: &Shared, id: &str, head: Head, packet: Packet) -> Outcome {
    let session = find_by_id(shared, id, &head).await?;
    let here = lock(&shared.old_streams.0).get(id).cloned().map(Route::Here);
    let elsewhere = || session.shared_log(&shared.server, MAIL).map(Route::Elsewhere);
    let route = here.or_else(elsewhere).ok_or_else(unknown_session)?;
    if let Packet::One(Err(malformed)) = &packet
        && !malformed.is_response
    {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, malformed.error.clone())
            .with_id(malformed.id.clone()));
    }
    let Some(calls) = accept(shared, &session, head.envelope, packet)? else {
        return Ok(delivered(shared).await);
    };
    let full = || {
        ErrorObject::internal("Too many calls. Try again later, or raise `max_background_calls`.")
    };
    shared.background.slot().ok_or_else(|| Refusal::busy(full()))?.spawn(async move {
        let mut messages = calls.filter_map(|event| {
            ready(if let Event::Message(message) = event { Some(message) } else { None })
        });
        while let Some(message) = messages.next().await
            && route.send(message.encode()).await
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
        let (server, id, principal) =
            (self.shared.server.clone(), self.id.clone(), self.principal.take());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { server.sessions().remove(&id, principal.as_ref()).await });
        }
    }
}
