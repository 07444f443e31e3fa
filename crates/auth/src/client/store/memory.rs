//! Tokens that last as long as the process.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex};

use super::{Record, StoreLock, TokenStore};
use crate::{BoxError, BoxFuture, lock};

/// Keeps tokens in memory. Its clones are handles to the same ones.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Slot>>>);

#[derive(Default)]
struct Slot {
    record: Option<Record>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl TokenStore for MemoryStore {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>> {
        Box::pin(ready(Ok(lock(&self.0).get(key).and_then(|slot| slot.record.clone()))))
    }

    fn save<'a>(
        &'a self,
        key: &'a str,
        record: Option<&'a Record>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        lock(&self.0).entry(key.into()).or_default().record = record.cloned();
        Box::pin(ready(Ok(())))
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<StoreLock, BoxError>> {
        let turn = lock(&self.0).entry(key.into()).or_default().turn.clone();
        Box::pin(async { Ok(Box::new(turn.lock_owned().await) as StoreLock) })
    }

    fn keys(&self) -> BoxFuture<'_, Result<Vec<String>, BoxError>> {
        let slots = lock(&self.0);
        let filled = slots.iter().filter(|(_, slot)| slot.record.is_some());
        Box::pin(ready(Ok(filled.map(|(key, _)| key.clone()).collect())))
    }
}

impl fmt::Debug for MemoryStore {
    // A key has the server's URL in it, whose query may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
