//! What replicas tell each other, and what each does on hearing it.

use compere_types::jsonrpc::Response;
use compere_types::{Change, ErrorObject, RawJson, RequestId};
use serde::{Deserialize, Serialize};

use crate::Server;
use crate::adapter::SessionKey;

/// The version of an event's JSON. Replicas of two releases meet during a deploy.
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FleetEvent {
    Changed(Change),
    /// The sender could not publish for a while, so the others have missed something.
    Gap,
    /// Something for whichever replica holds a call or a stream of this session.
    Session(SessionKey, SessionEvent),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SessionEvent {
    Answered {
        id: RequestId,
        outcome: Result<RawJson, ErrorObject>,
    },
    Cancelled(RequestId),
    Edited {
        field: String,
        value: Option<String>,
    },
    /// There is more in the log that its old-style stream reads.
    Mail,
    Closed,
}

#[derive(Serialize, Deserialize)]
struct Wrapped<E> {
    format: u32,
    from: String,
    event: E,
}

impl FleetEvent {
    pub(super) fn encode(&self, from: &str) -> String {
        serde_json::to_string(&Wrapped { format: FORMAT, from: from.into(), event: self })
            .expect("an event always serialises")
    }

    /// The event in `text`, unless it is replica `me`'s own or one that this release cannot read.
    pub(super) fn decode(text: &str, me: &str) -> Option<Self> {
        let read = serde_json::from_str::<Wrapped<Self>>(text)
            .ok()
            .filter(|wrapped| wrapped.format == FORMAT);
        if read.is_none() {
            tracing::warn!("Skipped an event from another replica that cannot be read");
        }
        read.filter(|wrapped| wrapped.from != me).map(|wrapped| wrapped.event)
    }

    pub(super) fn apply(self, server: &Server) {
        let (key, event) = match self {
            Self::Changed(change) => return server.0.hub.publish(change),
            Self::Gap => {
                return server.0.replica.iter().for_each(|replica| replica.note_gap(server));
            }
            Self::Session(key, event) => (key, event),
        };
        let Some(session) = server.0.table.peek(key) else { return };
        match event {
            SessionEvent::Answered { id, outcome } => {
                drop(session.answer(Response { id: Some(id), outcome }))
            }
            SessionEvent::Cancelled(id) => drop(session.cancel(&id)),
            SessionEvent::Edited { field, value } => session.row.apply(&field, value.as_deref()),
            SessionEvent::Mail => session.mail.notify_one(),
            SessionEvent::Closed => server.0.table.remove(key),
        }
    }
}
