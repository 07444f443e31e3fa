//! Legacy Streamable HTTP: sessions, batches, the GET stream, and calls that outlive a disconnect.

use std::sync::Arc;

use compere_server::adapter::{Envelope, Event, Running, Session};
use compere_types::jsonrpc::{Malformed, Message, Packet, Request, Response};
use compere_types::methods::{Initialize, Method};
use compere_types::{ErrorObject, Feature, ProtocolVersion, headers};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::{HeaderValue, StatusCode};

use crate::background::Detachable;
use crate::request::{Accepts, Head};
use crate::respond::{Outcome, Refusal, Start, accepted, empty, json, plain_stream, start};
use crate::service::Shared;
use crate::{access, modern, old_sse};

/// What the specification says to assume when no header names a revision.
const ASSUMED: ProtocolVersion = ProtocolVersion::V2025_03_26;

pub(crate) async fn initialize(shared: &Shared, head: Head, request: Request) -> Outcome {
    let session = if shared.settings.is_sessionless {
        Session::throwaway(ASSUMED)
    } else {
        shared.server.sessions().fresh()
    };
    let principal = head.principal().cloned();
    let mut running = session.call(&shared.server, request, head.envelope);
    let Start::Done(responses) = start(&shared.settings, false, &mut running).await else {
        return Ok(accepted());
    };
    let succeeded = responses.iter().find(|response| response.outcome.is_ok());
    let id = match succeeded.filter(|_| !shared.settings.is_sessionless) {
        Some(response) => Some(
            (shared.server.sessions().insert(session, principal.as_ref()).await)
                .map_err(|error| Refusal::busy(error).with_id(response.id.clone()))?,
        ),
        None => None,
    };
    let mut response = finish(shared, head.accepts, responses, false);
    if let Some(id) = id.and_then(|id| HeaderValue::try_from(id).ok()) {
        response.headers_mut().insert(headers::SESSION_ID, id);
    }
    Ok(response)
}

pub(crate) async fn post(shared: &Arc<Shared>, mut head: Head, packet: Packet) -> Outcome {
    let (id, session) = if shared.settings.is_sessionless {
        let version = head.text(headers::PROTOCOL_VERSION)?.and_then(ProtocolVersion::named);
        (None, Session::throwaway(version.filter(|known| !known.is_modern()).unwrap_or(ASSUMED)))
    } else {
        let (id, session) = find(shared, &head).await.map_err(|refusal| match &packet {
            Packet::One(Ok(Message::Request(request))) => refusal.with_id(Some(request.id.clone())),
            _ => refusal,
        })?;
        ((!session.is_stateless()).then(|| id.to_owned()), session)
    };
    head.envelope.no_back_channel = match head.accepts.events {
        _ if shared.settings.is_json_only => Some("The server is `json_only`; turn that off."),
        false => Some("The client's `Accept` header lacks text/event-stream."),
        true => None,
    };
    let is_batch = matches!(packet, Packet::Batch(_));
    let Some(calls) = accept(shared, &session, head.envelope, packet)? else {
        return Ok(delivered(shared).await);
    };

    let mut calls = Detachable::new(calls, shared);
    let first =
        match start(&shared.settings, shared.settings.may_stream(head.accepts), &mut calls).await {
            Start::Done(responses) => return Ok(finish(shared, head.accepts, responses, is_batch)),
            Start::Streaming(first) => stream::iter(first),
        };
    Ok(match id {
        Some(id) => crate::replay::call_stream(shared, id, &session, first.chain(calls.attached())),
        None => plain_stream(&shared.settings, first.chain(calls)),
    })
}

/// A client does not repeat what was acknowledged, so it must not wait in a replica that may die.
pub(crate) async fn delivered(shared: &Shared) -> crate::respond::Response {
    Box::pin(shared.server.flush_bus()).await;
    accepted()
}

/// The events of one call, or of all in a batch.
pub(crate) type Calls = futures_util::future::Either<Running, BoxStream<'static, Event>>;

/// Starts the requests in `packet`, if it has any, and delivers its other messages.
pub(crate) fn accept(
    shared: &Shared,
    session: &Arc<Session>,
    envelope: Envelope,
    packet: Packet,
) -> Result<Option<Calls>, Refusal> {
    let messages = match packet {
        Packet::One(Ok(Message::Request(request))) => {
            return Ok(Some(Calls::Left(session.call(&shared.server, request, envelope))));
        }
        Packet::Batch(_)
            if !session.version().is_some_and(|version| version.has(Feature::Batches)) =>
        {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, ErrorObject::no_batches()));
        }
        packet => packet.into_messages(),
    };
    let mut calls = Vec::new();
    let refused = |response: Response| stream::iter([Event::Message(response.into())]).boxed();
    for message in messages {
        match message {
            Ok(Message::Request(request)) if request.method() == Initialize::NAME => {
                let error =
                    ErrorObject::invalid_request("Invalid request: send `initialize` alone");
                calls.push(refused(request.answer(Err(error))));
            }
            Ok(Message::Request(request)) => {
                calls.push(session.call(&shared.server, request, envelope.clone()).boxed());
            }
            Ok(message) => session.deliver(&shared.server, message, &envelope),
            // The call that waits for this answer must still settle.
            Err(Malformed { id, error, is_response: true, .. }) => {
                session.deliver(
                    &shared.server,
                    Response { id, outcome: Err(error) }.into(),
                    &envelope,
                );
            }
            Err(malformed) => calls.extend(malformed.into_response().map(refused)),
        }
    }
    Ok((!calls.is_empty()).then(|| Calls::Right(stream::select_all(calls).boxed())))
}

fn finish(
    shared: &Shared,
    accepts: Accepts,
    responses: Vec<Response>,
    is_batch: bool,
) -> crate::respond::Response {
    if let Some(challenge) = access::challenge(&responses, is_batch) {
        return challenge;
    }
    match responses.as_slice() {
        [response] if accepts.json && !is_batch => json(StatusCode::OK, response),
        [_, ..] if accepts.json => json(StatusCode::OK, Response::encode_batch(&responses)),
        // A cancelled call has no response, which only a stream can express.
        [] if !accepts.events => accepted(),
        _ => plain_stream(&shared.settings, as_events(responses)),
    }
}

fn as_events(responses: Vec<Response>) -> impl Stream<Item = Event> {
    stream::iter(responses).map(|response| Event::Message(response.into()))
}

pub(crate) async fn get(shared: &Arc<Shared>, head: &Head) -> Outcome {
    let has_session = head.single(headers::SESSION_ID)?.is_some();
    // A client of Streamable HTTP names its revision, and one of HTTP+SSE has none yet.
    let is_old = !has_session && head.single(headers::PROTOCOL_VERSION)?.is_none();
    if is_old && shared.settings.has_old_sse && head.accepts.events {
        return old_sse::open(shared, head).await;
    }
    if !has_session || keeps_nothing(shared) || !head.accepts.events {
        return Err(Refusal::not_allowed());
    }
    modern::check_version_header(shared, head)?;
    let (id, session) = find(shared, head).await?;
    crate::replay::get_stream(shared, id, &session, head.text(headers::LAST_EVENT_ID)?).await
}

pub(crate) async fn delete(shared: &Shared, head: &Head) -> Outcome {
    let id = head.text(headers::SESSION_ID)?.filter(|_| !keeps_nothing(shared));
    let id = id.ok_or_else(Refusal::not_allowed)?;
    modern::check_version_header(shared, head)?;
    let removed = shared.server.sessions().remove(id, head.principal());
    if removed.await.map_err(Refusal::busy)? {
        Ok(empty(StatusCode::OK))
    } else {
        Err(unknown_session())
    }
}

/// Whether sessions have nothing here to stream from, or to end.
fn keeps_nothing(shared: &Shared) -> bool {
    shared.settings.is_sessionless || shared.server.sessions().are_sealed()
}

async fn find<'a>(shared: &Shared, head: &'a Head) -> Result<(&'a str, Arc<Session>), Refusal> {
    let Some(id) = head.text(headers::SESSION_ID)? else {
        let message = format!(
            "Missing session ID. Send `initialize` first and repeat its `Mcp-Session-Id` header, or \
             use revision {}, which has no sessions.",
            ProtocolVersion::LATEST
        );
        return Err(Refusal::invalid(StatusCode::BAD_REQUEST, message));
    };
    Ok((id, find_by_id(shared, id, head).await?))
}

/// An outage is not a 404, which would make every client throw its session away.
pub(crate) async fn find_by_id(
    shared: &Shared,
    id: &str,
    head: &Head,
) -> Result<Arc<Session>, Refusal> {
    let found = shared.server.sessions().find(id, head.principal()).await;
    found.map_err(Refusal::busy)?.ok_or_else(unknown_session)
}

/// Also for another principal's session, whose existence is not theirs to know.
pub(crate) fn unknown_session() -> Refusal {
    tracing::info!("Rejected request with unknown or expired session ID");
    Refusal::invalid(StatusCode::NOT_FOUND, "Session not found")
}
