//! Who a caller is, which connection is theirs, and which one goes when there are too many.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use compere_server::{Call, SessionId};
use compere_types::ErrorObject;
use futures_util::future::join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::Upstream;
use super::connection::{Connection, InUse, Open};
use crate::lock;

/// How often a call that waits for room looks again for a connection that has become idle.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// The one host of a pipe, a legacy HTTP session, or a principal that calls without a session.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Caller {
    session: Option<SessionId>,
    identity: Option<String>,
}

impl Caller {
    /// All the modern HTTP clients that have no token. Nothing tells them apart.
    pub(super) const ANONYMOUS: Self = Self { session: None, identity: None };

    pub(super) fn of(call: &Call) -> Self {
        Self { session: call.session(), identity: call.identity() }
    }

    #[cfg(test)]
    pub(super) fn named(name: &str) -> Self {
        Self { session: None, identity: Some(name.into()) }
    }

    /// Whether this is certainly the same party as `other`.
    pub(super) fn is(&self, other: &Self) -> bool {
        self == other && *self != Self::ANONYMOUS
    }
}

/// The right to have one connection open.
pub(super) type Place = OwnedSemaphorePermit;

pub(super) struct Callers {
    /// The one under [`Caller::ANONYMOUS`] is the one that is shared.
    connections: Mutex<BTreeMap<Caller, Arc<Connection>>>,
    places: Arc<Semaphore>,
    sweeper: OnceLock<AbortOnDropHandle<()>>,
}

impl Callers {
    pub(super) fn new(max_connections: usize) -> Self {
        Self {
            connections: Mutex::default(),
            places: Arc::new(Semaphore::new(max_connections)),
            sweeper: OnceLock::new(),
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<Connection>> {
        lock(&self.connections).values().cloned().collect()
    }
}

impl Upstream {
    /// The connection of `caller`. It may not be open yet.
    pub(super) fn use_connection(self: &Arc<Self>, caller: &Caller) -> InUse {
        self.callers.sweeper.get_or_init(|| {
            let sweep = close_idle(Arc::downgrade(self), self.settings.idle_timeout);
            AbortOnDropHandle::new(tokio::spawn(sweep))
        });
        let owner = self.owner(caller);
        let is_shared = *owner == Caller::ANONYMOUS;
        let mut connections = lock(&self.callers.connections);
        InUse::new(connections.entry(owner.clone()).or_insert_with(|| Connection::new(is_shared)))
    }

    /// Whether the caller of `call` has a connection open now.
    pub(crate) fn is_connected(&self, call: &Call) -> bool {
        self.connection_of(call).is_some()
    }

    pub(super) fn connection_of(&self, call: &Call) -> Option<Arc<Open>> {
        let caller = Caller::of(call);
        lock(&self.callers.connections).get(self.owner(&caller))?.current()
    }

    fn owner<'a>(&self, caller: &'a Caller) -> &'a Caller {
        if self.settings.is_shared { &Caller::ANONYMOUS } else { caller }
    }

    /// Closes what was opened for `session`.
    pub(crate) async fn end_session(&self, session: SessionId) {
        let mut ended = Vec::new();
        {
            let mut connections = lock(&self.callers.connections);
            if let Some(shared) = connections.get(&Caller::ANONYMOUS) {
                shared.watches.forget_session(session);
            }
            // A layer may have given the session's calls more than one identity.
            let first = Caller { session: Some(session), identity: None };
            while let Some((caller, _)) = connections.range(&first..).next()
                && caller.session == Some(session)
            {
                let caller = caller.clone();
                ended.extend(connections.remove(&caller));
            }
        }
        join_all(ended.iter().map(|connection| connection.close())).await;
    }

    /// Waits for room for one more connection, and makes it if any is idle.
    pub(super) async fn take_place(&self) -> Result<Place, ErrorObject> {
        let started = tokio::time::Instant::now();
        loop {
            if let Ok(place) = self.callers.places.clone().try_acquire_owned() {
                return Ok(place);
            }
            let mut idle = self.callers.all();
            idle.retain(|it| it.current().is_some() && it.idle_since().is_some());
            idle.sort_by_cached_key(|it| (it.watches.has_subscriptions(), it.idle_since()));
            if let Some(closing) = idle.iter().find_map(|it| it.close_if_idle())
                && let Some(place) = closing.await
            {
                return Ok(place);
            }
            if started.elapsed() >= self.settings.queue_timeout {
                return Err(ErrorObject::internal(format!(
                    "The upstream server is busy: all {} of its connections are in use. Try again \
                     later, or raise `max_connections` (--max-connections).",
                    self.settings.max_connections
                )));
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

/// Closes the connections that have been idle for `timeout`, and forgets principals that have none.
async fn close_idle(upstream: Weak<Upstream>, timeout: Duration) {
    let pause = (timeout / 4).clamp(Duration::from_millis(250), Duration::from_secs(60));
    loop {
        tokio::time::sleep(pause).await;
        let Some(upstream) = upstream.upgrade() else { return };
        let mut expired = upstream.callers.all();
        expired.retain(|connection| {
            connection.idle_since().is_some_and(|since| since.elapsed() >= timeout)
                && !connection.watches.has_subscriptions()
        });
        join_all(expired.iter().filter_map(|connection| connection.close_if_idle())).await;
        lock(&upstream.callers.connections)
            .retain(|caller, connection| caller.session.is_some() || !connection.is_unused());
    }
}
