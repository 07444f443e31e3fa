//! A log in the fleet's backend, by which one replica sends a client what another has made.

use std::sync::Arc;
use std::time::Duration;

use compere_types::{ErrorObject, Principal};

use crate::backend::{Backend, StoreError};

/// Starts each entry. What an earlier release stored must load in every later one.
const FORMAT: &str = "1 ";

/// One log of one session, and how far this handle has read it.
pub(crate) struct SharedLog {
    backend: Arc<dyn Backend>,
    principal: Option<Principal>,
    key: String,
    cursor: Option<String>,
}

impl SharedLog {
    pub(super) fn new(
        backend: Arc<dyn Backend>,
        principal: Option<Principal>,
        key: String,
    ) -> Self {
        Self { backend, principal, key, cursor: None }
    }

    /// Adds `entry`, if one is given, and keeps the log for `keep` from now.
    pub(crate) async fn append(
        &self,
        entry: Option<&str>,
        keep: Duration,
    ) -> Result<(), ErrorObject> {
        let entry = entry.map(|entry| [FORMAT, entry].concat());
        let caller = self.principal.as_ref().map(Principal::id);
        self.backend
            .append_for(caller, &self.key, entry.as_deref(), keep)
            .await
            .map_err(unavailable)
    }

    /// Some or all of the entries that have not been read yet, or `None` if there is no such log.
    pub(crate) async fn read(&mut self) -> Result<Option<Vec<String>>, ErrorObject> {
        let read = self.backend.read(&self.key, self.cursor.as_deref()).await;
        let Some(entries) = read.map_err(unavailable)? else { return Ok(None) };
        let mut texts = Vec::new();
        for (cursor, entry) in entries {
            texts.extend(entry.strip_prefix(FORMAT).map(str::to_owned));
            self.cursor = Some(cursor);
        }
        Ok(Some(texts))
    }
}

fn unavailable(error: StoreError) -> ErrorObject {
    error.refuse("Cannot reach this stream now.")
}
