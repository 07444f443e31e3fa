//! A backend in one process, for tests that run several replicas side by side.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use compere_transport::__private::lock;
use futures_util::stream::{self, BoxStream};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Bus, Sessions, SpentFlows, StoreError, StoreFuture, Streams};

const BACKLOG: usize = 1024;
/// Keeps every deadline within what a clock can hold.
const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);

/// A backend that its clones share. It is for tests: a server that stands alone needs none.
///
/// ```
/// use compere_server::backend::MemoryBackend;
/// use compere_server::{Fleet, Server};
///
/// let fleet = Fleet::with_keys([[7; 32]]).backend(MemoryBackend::default());
/// let first = Server::builder("shop", "1.0").fleet(fleet.clone()).build()?;
/// let second = Server::builder("shop", "1.0").fleet(fleet).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone, Default)]
pub struct MemoryBackend(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_down: bool,
    rows: HashMap<String, (Instant, BTreeMap<String, String>)>,
    logs: HashMap<String, (Instant, VecDeque<(String, String)>)>,
    /// Each spent key with its claimant, and each note.
    texts: HashMap<String, (Instant, String)>,
    subscribers: Vec<(Vec<String>, mpsc::Sender<String>)>,
    entries_made: u64,
    losses: u64,
    /// Its clock starts when it is first read.
    started: Option<Instant>,
}

impl MemoryBackend {
    /// Starts or ends an outage. What is stored survives it.
    pub fn set_down(&self, is_down: bool) {
        let mut state = lock(&self.0);
        state.is_down = is_down;
        state.subscribers.retain(|_| !is_down);
    }

    /// Loses all that is stored and ends every subscription, as a store does that restarts empty.
    pub fn wipe(&self) {
        let mut state = lock(&self.0);
        let State { is_down, entries_made, losses, started, .. } = *state;
        *state = State { is_down, entries_made, losses: losses + 1, started, ..State::default() };
    }

    fn with<'a, T: Send + 'a>(
        &self,
        act: impl FnOnce(&mut State, Instant) -> T,
    ) -> StoreFuture<'a, T> {
        let mut state = lock(&self.0);
        let now = Instant::now();
        state.rows.retain(|_, (expires, _)| *expires > now);
        state.logs.retain(|_, (expires, _)| *expires > now);
        state.texts.retain(|_, (expires, _)| *expires > now);
        Box::pin(std::future::ready(match state.is_down {
            true => Err(StoreError::Unavailable("it was set down".into())),
            false => Ok(act(&mut state, now)),
        }))
    }
}

impl Sessions for MemoryBackend {
    fn create<'a>(
        &'a self,
        key: &'a str,
        row: &'a BTreeMap<String, String>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.with(|state, now| {
            drop(state.rows.insert(key.into(), (now + keep.min(LONGEST), row.clone())))
        })
    }

    fn load<'a>(
        &'a self,
        key: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, Option<BTreeMap<String, String>>> {
        self.with(|state, now| {
            let (expires, row) = state.rows.get_mut(key)?;
            *expires = now + keep.min(LONGEST);
            Some(row.clone())
        })
    }

    fn set<'a>(
        &'a self,
        key: &'a str,
        field: &'a str,
        value: Option<&'a str>,
    ) -> StoreFuture<'a, ()> {
        self.with(|state, _| {
            let Some((_, row)) = state.rows.get_mut(key) else { return };
            match value {
                Some(value) => row.insert(field.into(), value.into()),
                None => row.remove(field),
            };
        })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.with(|state, _| drop(state.rows.remove(key)))
    }
}

impl Bus for MemoryBackend {
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> StoreFuture<'a, ()> {
        self.with(|state, _| {
            state.subscribers.retain(|(topics, sender)| {
                !topics.iter().any(|own| own == topic) || sender.try_send(event.into()).is_ok()
            });
        })
    }

    fn subscribe<'a>(
        &'a self,
        topics: &'a [String],
    ) -> StoreFuture<'a, BoxStream<'static, String>> {
        self.with(|state, _| {
            let (sender, mut receiver) = mpsc::channel(BACKLOG);
            state.subscribers.push((topics.to_vec(), sender));
            Box::pin(stream::poll_fn(move |context| receiver.poll_recv(context))) as _
        })
    }
}

impl Streams for MemoryBackend {
    fn append<'a>(
        &'a self,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.with(|state, now| {
            state.entries_made += 1;
            let (expires, log) = state.logs.entry(key.into()).or_insert((now, VecDeque::new()));
            *expires = now + keep.min(LONGEST);
            log.extend(entry.map(|entry| (format!("{:020}", state.entries_made), entry.into())));
            log.drain(..log.len().saturating_sub(BACKLOG));
        })
    }

    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> StoreFuture<'a, Option<Vec<(String, String)>>> {
        self.with(|state, _| {
            let entries = state.logs.get(key)?.1.iter();
            Some(entries.filter(|(cursor, _)| Some(cursor.as_str()) > after).cloned().collect())
        })
    }
}

impl SpentFlows for MemoryBackend {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        self.with(|state, now| {
            let entry = (now + keep.min(LONGEST), String::new());
            !state.texts.contains_key(key) && state.texts.insert(key.into(), entry).is_none()
        })
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        self.with(|state, _| state.texts.contains_key(key))
    }

    fn claim<'a>(
        &'a self,
        _: Option<&'a str>,
        key: &'a str,
        claimant: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, String> {
        self.with(|state, now| {
            let (expires, first) = state.texts.entry(key.into()).or_insert((now, claimant.into()));
            *expires = (now + keep.min(LONGEST)).max(*expires);
            first.clone()
        })
    }

    fn claimant<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        self.note(key)
    }

    fn set_note<'a>(
        &'a self,
        _: Option<&'a str>,
        key: &'a str,
        text: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.with(|state, now| {
            state.texts.insert(key.into(), (now + keep.min(LONGEST), text.into()));
        })
    }

    fn note<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<String>> {
        self.with(|state, _| Some(state.texts.get(key)?.1.clone()))
    }

    fn time(&self) -> StoreFuture<'_, Option<SystemTime>> {
        self.with(|state, now| Some(UNIX_EPOCH + (now - *state.started.get_or_insert(now))))
    }

    fn epoch<'a>(&'a self, _: &'a str, _: Duration) -> StoreFuture<'a, String> {
        self.with(|state, _| state.losses.to_string())
    }
}

impl fmt::Debug for MemoryBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBackend").finish_non_exhaustive()
    }
}
