//! One client that the server remembers: on a connection, or by a session id. It has no task.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use compere_transport::__private::lock;
use compere_types::ProtocolVersion;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::back_channel::BackChannel;
use super::state::SessionState;
use super::store::SessionKey;
use super::turns::Turns;
use crate::background::Background;
use crate::core::{Held, InFlight, Peer, SessionHook, SessionId};

pub(crate) struct Session {
    id: SessionId,
    retention: Retention,
    /// Set once it is in a store. A connection's session never is.
    key: OnceLock<SessionKey>,
    state: Mutex<SessionState>,
    activity: Mutex<Activity>,
    /// Whether its client has made a request since the handshake.
    was_used: AtomicBool,
    in_flight: Arc<InFlight>,
    pub(super) back_channel: BackChannel,
    /// The order of the calls that change what the session remembers.
    pub(super) edits: Turns,
    /// The order in which calls start, for a server that only passes them on.
    pub(crate) starts: Turns,
    /// What lives as long as each subscription that this process has admitted, by URI.
    held: Mutex<HashMap<String, Held>>,
    /// Woken when another replica has admitted a subscription.
    pub(super) has_new_subscription: Notify,
    /// Woken when another replica has left a message for the session's single stream.
    pub(super) has_mail: Notify,
    hooks: Option<Arc<Hooks>>,
}

/// How much of a session lasts from one request to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retention {
    Everything,
    /// The handshake is sealed into the session's id.
    OnlyTheHandshake,
    Nothing,
}

enum Activity {
    /// This many requests, calls and streams are using it.
    Busy(usize),
    IdleSince(Instant),
}

/// What runs when a session has ended.
struct Hooks {
    hooks: Vec<SessionHook>,
    background: Arc<Background>,
}

/// Makes one server's sessions.
#[derive(Clone)]
pub(crate) struct SessionFactory {
    most_calls: usize,
    hooks: Option<Arc<Hooks>>,
}

impl SessionFactory {
    pub(super) fn new(
        most_calls: usize,
        hooks: Vec<SessionHook>,
        background: Arc<Background>,
    ) -> Self {
        let hooks =
            if hooks.is_empty() { None } else { Some(Arc::new(Hooks { hooks, background })) };
        Self { most_calls, hooks }
    }

    pub(super) fn has_hooks(&self) -> bool {
        self.hooks.is_some()
    }

    pub(super) fn make(&self, retention: Retention) -> Arc<Session> {
        Arc::new(Session {
            id: SessionId::next(),
            retention,
            key: OnceLock::new(),
            state: Mutex::default(),
            activity: Mutex::new(Activity::IdleSince(Instant::now())),
            was_used: AtomicBool::new(false),
            in_flight: InFlight::new(self.most_calls),
            back_channel: BackChannel::default(),
            edits: Turns::default(),
            starts: Turns::default(),
            held: Mutex::default(),
            has_new_subscription: Notify::new(),
            has_mail: Notify::new(),
            hooks: self.hooks.clone(),
        })
    }
}

impl Session {
    /// The name that calls and hooks know it by. A session for one request has none.
    pub(crate) fn id(&self) -> Option<SessionId> {
        (self.retention != Retention::Nothing).then_some(self.id)
    }

    pub(crate) fn retention(&self) -> Retention {
        self.retention
    }

    pub(crate) fn in_flight(&self) -> &Arc<InFlight> {
        &self.in_flight
    }

    /// What the client said in its handshake, once there has been one.
    pub(crate) fn peer(&self) -> Option<Peer> {
        self.state().peer().cloned()
    }

    pub(crate) fn version(&self) -> Option<ProtocolVersion> {
        Some(self.state().peer()?.version)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state().is_closed()
    }

    /// Says that the client has the answer to its `initialize`, and can now be sent more.
    pub(crate) fn end_handshake(&self) {
        self.back_channel.mailbox.release();
    }

    /// Cancels the session's calls and questions, and ends its stream of changes.
    pub(crate) fn close(&self) {
        self.state().close();
        self.in_flight.cancel_all();
        self.back_channel.close();
    }

    /// Fails the open questions and any later ones, since no answer can arrive.
    pub(crate) fn fail_questions(&self) {
        self.back_channel.close();
    }

    pub(super) fn state(&self) -> MutexGuard<'_, SessionState> {
        lock(&self.state)
    }

    pub(super) fn key(&self) -> Option<SessionKey> {
        self.key.get().copied()
    }

    pub(super) fn set_key(&self, key: SessionKey) {
        let _ = self.key.set(key);
    }

    /// Keeps `values` for the subscription to `uri`, in place of any that it had.
    pub(super) fn hold(&self, uri: &str, values: Held) {
        // The values are an author's, and must not be dropped under the lock.
        let _replaced = lock(&self.held).insert(uri.to_owned(), values);
    }

    /// Drops what is kept for the subscription to `uri`.
    pub(super) fn release(&self, uri: &str) {
        let _released = lock(&self.held).remove(uri);
    }

    pub(super) fn holds(&self, uri: &str) -> bool {
        lock(&self.held).contains_key(uri)
    }

    pub(super) fn note_use(&self) {
        self.was_used.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_used(&self) -> bool {
        self.was_used.load(Ordering::Relaxed)
    }

    /// When it was last used, or `None` if it is in use now.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        match *lock(&self.activity) {
            Activity::Busy(_) => None,
            Activity::IdleSince(time) => Some(time),
        }
    }
}

impl Drop for Session {
    // Nothing holds a session any more, so each of its calls has ended before a hook hears of it.
    fn drop(&mut self) {
        let Some(id) = self.id() else { return };
        let Some(Hooks { hooks, background }) = self.hooks.as_deref() else { return };
        for hook in hooks {
            let hook = hook.clone();
            background.spawn(|_| async move { hook(id).await });
        }
    }
}

/// A session, which counts as busy for as long as one of these exists.
pub(crate) struct InUse(Arc<Session>);

impl InUse {
    pub(super) fn new(session: Arc<Session>) -> Self {
        let mut activity = lock(&session.activity);
        *activity = match *activity {
            Activity::Busy(users) => Activity::Busy(users + 1),
            Activity::IdleSince(_) => Activity::Busy(1),
        };
        drop(activity);
        Self(session)
    }

    /// A handle that does not keep the session busy.
    pub(super) fn shared(&self) -> Arc<Session> {
        self.0.clone()
    }
}

impl Clone for InUse {
    fn clone(&self) -> Self {
        Self::new(self.shared())
    }
}

impl Deref for InUse {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        *activity = match *activity {
            Activity::Busy(users) if users > 1 => Activity::Busy(users - 1),
            _ => Activity::IdleSince(Instant::now()),
        };
    }
}
