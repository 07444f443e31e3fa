//! Responses, refusals and streams of events.

use bytes::Bytes;
use compere_server::{OverBudget, Refused, RefusedKind, StreamItem};
use compere_transport::single_line;
use compere_types::{ErrorObject, RequestId, jsonrpc};
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};

use crate::Body;
use crate::body::COMMENT;
use crate::builder::Settings;

/// How long a client that polls waits before it comes back.
const RETRY_MS: u32 = 1000;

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

    pub(crate) fn not_allowed() -> Self {
        let message = "Method not allowed: this is an MCP endpoint, so POST JSON-RPC to it";
        Self::invalid(StatusCode::METHOD_NOT_ALLOWED, message)
    }

    pub(crate) fn not_acceptable() -> Self {
        let message = "Not acceptable: send `Accept: application/json, text/event-stream`";
        Self::invalid(StatusCode::NOT_ACCEPTABLE, message)
    }

    pub(crate) fn over_budget(over: OverBudget) -> Self {
        let status = if over.is_transient() {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::BAD_REQUEST
        };
        Self::new(status, over.into())
    }

    pub(crate) fn with_id(self, id: RequestId) -> Self {
        Self { id: Some(id), ..self }
    }

    pub(crate) fn into_response(self) -> Response {
        let body = jsonrpc::Response { id: self.id, outcome: Err(self.error) }.encode();
        let mut response = json(self.status, body);
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

impl From<Refused> for Refusal {
    fn from(refused: Refused) -> Self {
        let status = match refused.kind {
            RefusedKind::UnknownSession => StatusCode::NOT_FOUND,
            RefusedKind::NotOffered => StatusCode::METHOD_NOT_ALLOWED,
            RefusedKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, id: refused.id, error: refused.error }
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
    items: impl Stream<Item = StreamItem> + Send + 'static,
) -> Response {
    raw_event_stream(settings, items.map(encode_item))
}

/// A stream of events that are already encoded.
pub(crate) fn raw_event_stream(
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

/// `item` as one SSE event.
pub(crate) fn encode_item(item: StreamItem) -> Bytes {
    match item {
        StreamItem::Message { id, json, .. } => {
            let id_line = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
            [&id_line, "event: message\ndata: ", &single_line(json), "\n\n"].concat().into()
        }
        StreamItem::Position(id) => format!("id: {id}\nretry: {RETRY_MS}\ndata: \n\n").into(),
        _ => COMMENT,
    }
}
