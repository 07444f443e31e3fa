//! Responses and refusals, and the late choice between JSON and a stream.

use std::fmt;
use std::future::ready;

use bytes::Bytes;
use compere_server::adapter::Event;
use compere_transport::single_line;
use compere_types::jsonrpc::{self, Message};
use compere_types::{ErrorObject, RequestId};
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, StatusCode};

use crate::Body;
use crate::body::COMMENT;
use crate::builder::Settings;

pub(crate) type Response = http::Response<Body>;
pub(crate) type Outcome = Result<Response, Refusal>;

/// An HTTP error whose body is a JSON-RPC error, so that any client can show the cause.
pub(crate) struct Refusal {
    status: StatusCode,
    id: Option<RequestId>,
    error: ErrorObject,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, error: ErrorObject) -> Self {
        Self { status, id: None, error }
    }

    pub(crate) fn invalid(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, ErrorObject::invalid_request(message))
    }

    pub(crate) fn mismatch(reason: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, ErrorObject::header_mismatch(reason))
    }

    pub(crate) fn not_allowed() -> Self {
        let message = "Method not allowed: this is an MCP endpoint, so POST JSON-RPC to it";
        Self::invalid(StatusCode::METHOD_NOT_ALLOWED, message)
    }

    pub(crate) fn not_acceptable() -> Self {
        let message = "Not acceptable: send `Accept: application/json, text/event-stream`";
        Self::invalid(StatusCode::NOT_ACCEPTABLE, message)
    }

    pub(crate) fn busy(error: ErrorObject) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    pub(crate) fn with_id(self, id: Option<RequestId>) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn into_response(self) -> Response {
        json(self.status, jsonrpc::Response { id: self.id, outcome: Err(self.error) }.encode())
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(crate) fn accepted() -> Response {
    empty(StatusCode::ACCEPTED)
}

pub(crate) fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(crate) fn event_stream(
    settings: &Settings,
    events: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let mut response = Response::new(Body::events(events, settings.keep_alive));
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("text/event-stream")),
        (CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform")),
        (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no")),
    ]);
    response
}

/// One SSE event. `fields` are whole lines that go before the data.
pub(crate) fn sse_event(fields: &str, json: String) -> Bytes {
    [fields, "event: message\ndata: ", &single_line(json), "\n\n"].concat().into()
}

/// A stream that cannot be resumed, and so has no ids.
pub(crate) fn plain_stream(
    settings: &Settings,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let events = events.map(|event| match event {
        Event::Message(message) => sse_event("", message.encode()),
        _ => COMMENT,
    });
    event_stream(settings, events)
}

/// How the answer to one POST turned out to start.
pub(crate) enum Start {
    /// With all its responses. There are fewer than were asked for if calls were cancelled.
    Done(Vec<jsonrpc::Response>),
    /// With these events, and there are more to come.
    Streaming(Vec<Event>),
}

/// Waits until it is known whether JSON will do: it does unless a notification or the keep-alive
/// comes first. Where the answer cannot be a stream, notifications are dropped.
pub(crate) async fn start(
    settings: &Settings,
    may_stream: bool,
    events: &mut (impl Stream<Item = Event> + Unpin),
) -> Start {
    let mut responses = Vec::new();
    let gather = async {
        while let Some(event) = events.next().await {
            match event {
                Event::Message(Message::Response(response)) => responses.push(response),
                other if may_stream => return Some(Some(other)),
                _ => {}
            }
        }
        None
    };
    let interrupted = match may_stream {
        true => tokio::time::timeout(settings.keep_alive, gather).await.unwrap_or(Some(None)),
        false => gather.await,
    };
    if interrupted.is_none() {
        return Start::Done(responses);
    }
    let responses = responses.into_iter().map(|response| Event::Message(response.into()));
    Start::Streaming(responses.chain(interrupted.flatten()).collect())
}

pub(crate) fn opening(bytes: Bytes) -> impl Stream<Item = Bytes> {
    stream::once(ready(bytes))
}
