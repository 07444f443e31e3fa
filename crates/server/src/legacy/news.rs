//! What replicas tell each other about a session, and what each does on hearing it.

use std::sync::Arc;

use compere_types::jsonrpc::{Packet, Response};
use compere_types::{ErrorObject, RawJson, RequestId};
use serde::{Deserialize, Serialize};

use super::state::Edit;
use super::store::{SessionKey, SessionTable, fields};
use crate::changes::SessionListener;
use crate::core::Core;

/// Something for whichever replica holds a call or a stream of the session.
///
/// The names are those on the bus, where replicas of two releases meet.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum News {
    Answered {
        id: RequestId,
        outcome: Result<RawJson, ErrorObject>,
    },
    Cancelled(RequestId),
    /// A field of the stored row was set, or removed.
    Edited {
        field: String,
        value: Option<String>,
    },
    /// A stream of changes has opened, with this claim. Any other must end.
    StreamOpened(u64),
    /// There is more in the log that the session's single stream reads.
    Mail,
    Closed,
    /// A message for the session's stream of notifications, as text.
    Send(String),
}

impl News {
    pub(super) fn about(&self, session: SessionKey) -> RawJson {
        RawJson::encode(&(session, self)).expect("news always serialises")
    }
}

/// Applies what arrives on the bus to the sessions in `table`.
pub(super) fn listener(table: Arc<SessionTable>, core: Arc<Core>) -> SessionListener {
    Box::new(move |json, is_own| match json.decode::<(SessionKey, News)>() {
        Ok((key, news)) => receive(&table, &core, key, news, is_own),
        Err(_) => tracing::warn!("Skipped an event from another replica that cannot be read"),
    })
}

fn receive(table: &SessionTable, core: &Core, key: SessionKey, news: News, is_own: bool) {
    // The replica that sent this has checked whose session it is.
    let Some(session) = table.peek(key) else { return };
    match news {
        // These two are ordered by the bus, so a replica needs to hear its own.
        News::StreamOpened(claim) => session.state().hear_claim(claim, is_own),
        News::Edited { field, value } => {
            let Some(edit) = fields::decode(&field, value.as_deref(), core) else { return };
            session.state().hear_edit(edit.clone(), is_own);
            match edit {
                Edit::Subscribe(_) if !is_own => session.has_new_subscription.notify_one(),
                Edit::Unsubscribe(uri) if !is_own => session.release(&uri),
                _ => {}
            }
        }
        _ if is_own => {}
        News::Answered { id, outcome } => {
            session.back_channel.deliver(Response { id: Some(id), outcome });
        }
        News::Cancelled(id) => {
            session.in_flight().cancel(&id);
        }
        News::Send(json) => {
            let has_stream = session.state().has_stream();
            if has_stream
                && let Packet::One(Ok(message)) =
                    Packet::parse(json.into(), &core.settings().limits)
            {
                session.back_channel.mailbox.push(message);
            }
        }
        News::Mail => session.has_mail.notify_one(),
        News::Closed => table.remove(key),
    }
}
