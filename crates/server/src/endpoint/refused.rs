//! The refusal of a whole packet, before any call in it has started.

use std::fmt;

use compere_types::jsonrpc::{Message, Packet, Response};
use compere_types::{ErrorObject, RequestId};

/// Why an [`Endpoint`](crate::Endpoint) did not take a packet. Nothing in it has run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Refused {
    /// What the client should do about it.
    pub kind: RefusedKind,
    /// The id of the request, if the packet was one.
    pub id: Option<RequestId>,
    /// The error to send.
    pub error: ErrorObject,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl std::error::Error for Refused {}

/// The kinds of [`Refused`]. Each names its status over HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusedKind {
    /// The request is wrong: 400.
    Invalid,
    /// The session has ended, or is another caller's: 404.
    UnknownSession,
    /// There is no session here to stream from or to end: 405.
    NotOffered,
    /// The server is full or stopping, or its backend is down. The same may work later: 503.
    Unavailable,
}

impl Refused {
    /// The JSON-RPC response that says so.
    pub fn into_response(self) -> Response {
        Response { id: self.id, outcome: Err(self.error) }
    }

    pub(super) fn invalid(error: ErrorObject) -> Self {
        Self { kind: RefusedKind::Invalid, id: None, error }
    }

    /// An outage is not an unknown session, which would make every client throw its session away.
    pub(super) fn unavailable(error: ErrorObject) -> Self {
        Self { kind: RefusedKind::Unavailable, id: None, error }
    }

    /// Also for another principal's session, whose existence is not theirs to know.
    pub(super) fn unknown_session() -> Self {
        tracing::info!("Rejected request with unknown or expired session ID");
        let error = ErrorObject::invalid_request("Session not found");
        Self { kind: RefusedKind::UnknownSession, id: None, error }
    }

    pub(super) fn not_offered() -> Self {
        let message = "Method not allowed: this is an MCP endpoint, so POST JSON-RPC to it";
        Self {
            kind: RefusedKind::NotOffered,
            id: None,
            error: ErrorObject::invalid_request(message),
        }
    }

    pub(super) fn of_packet(self, packet: &Packet) -> Self {
        match packet {
            Packet::One(Ok(Message::Request(request))) => self.of_request(&request.id),
            _ => self,
        }
    }

    pub(super) fn of_request(self, id: &RequestId) -> Self {
        Self { id: Some(id.clone()), ..self }
    }
}
