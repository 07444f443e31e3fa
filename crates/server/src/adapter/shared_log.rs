//! A legacy stream's log in the fleet's store, by which one replica sends what another has made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compere_types::ErrorObject;

use super::{Session, SessionKey};
use crate::Server;
use crate::backend::StoreError;
use crate::fleet::{FleetEvent, Replica, SessionEvent};

/// Starts each entry. What an earlier release stored must load in every later one.
const FORMAT: &str = "1 ";

/// One log of one session.
#[derive(Clone)]
pub struct SharedLog {
    server: Server,
    session: Arc<Session>,
    key: SessionKey,
    name: String,
}

impl Session {
    /// This session's log called `name`, if the server is in a fleet with a backend.
    pub fn shared_log(
        self: &Arc<Self>,
        server: &Server,
        name: impl fmt::Display,
    ) -> Option<SharedLog> {
        let (replica, &key) = server.0.replica.as_ref().zip(self.key.get())?;
        let name = replica.key("stream", format_args!("{key}:{name}"));
        Some(SharedLog { server: server.clone(), session: self.clone(), key, name })
    }
}

impl SharedLog {
    /// Adds `entry`, if one is given, and keeps the log for `keep` from now.
    pub async fn append(&self, entry: Option<&str>, keep: Duration) -> Result<(), ErrorObject> {
        let entry = entry.map(|entry| [FORMAT, entry].concat());
        self.replica().backend.append(&self.name, entry.as_deref(), keep).await.map_err(failed)
    }

    /// The entries after `cursor`, which moves past them, or `None` if there is no such log.
    pub async fn read(
        &self,
        cursor: &mut Option<String>,
    ) -> Result<Option<Vec<String>>, ErrorObject> {
        let read = self.replica().backend.read(&self.name, cursor.as_deref()).await;
        let Some(entries) = read.map_err(failed)? else { return Ok(None) };
        if let Some((last, _)) = entries.last() {
            *cursor = Some(last.clone());
        }
        Ok(Some(
            entries
                .iter()
                .filter_map(|(_, entry)| entry.strip_prefix(FORMAT))
                .map(Into::into)
                .collect(),
        ))
    }

    /// Ends a [`rung`](Self::rung) on whichever other replica waits in one.
    pub fn ring(&self) {
        self.replica().tell(&self.server, None, &FleetEvent::Session(self.key, SessionEvent::Mail));
    }

    /// Waits until another replica says that it has appended.
    pub async fn rung(&self) {
        self.session.mail.notified().await;
    }

    fn replica(&self) -> &Replica {
        self.server.0.replica.as_ref().expect("only a replica makes one of these")
    }
}

fn failed(error: StoreError) -> ErrorObject {
    error.refuse("Cannot reach this stream now.")
}

impl fmt::Debug for SharedLog {
    // Its name holds the session's id, which is a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedLog").finish_non_exhaustive()
    }
}
