//! One caller's connection to the upstream. It outlives any one process or session there: it is
//! opened when a call needs it, and no call's fate ever closes it.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_client::{Client, CloseReason, Error};
use compere_types::methods::SetLogLevel;
use compere_types::{LogLevel, SetLogLevelParams};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Upstream;
use super::callers::Place;
use super::capabilities::Handshake;
use super::flight::Parked;
use super::lists::KnownTools;
use super::relays::{BetweenCalls, Router};
use super::turns::Turns;
use super::watches::Watches;
use crate::lock;

/// Some servers declare logging, and never answer the request that sets its level.
const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub(super) is_shared: bool,
    pub(super) router: Arc<Router>,
    pub(super) watches: Watches,
    pub(super) parked: Parked,
    pub(super) turns: Turns,
    open: watch::Sender<Option<Arc<Open>>>,
    /// Locked while the connection opens or closes, so that one process has ended before the next
    /// starts.
    place: Arc<tokio::sync::Mutex<Option<Place>>>,
    activity: Arc<watch::Sender<Activity>>,
    memory: Mutex<Memory>,
}

/// A connection whose handshake is done.
pub(super) struct Open {
    pub(super) client: Client,
    pub(super) handshake: Handshake,
    pub(super) tools: KnownTools,
    /// Whether it has ignored its last ping.
    stalled: AtomicBool,
}

impl Open {
    pub(super) fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }

    pub(super) fn set_stalled(&self, is_stalled: bool) {
        self.stalled.store(is_stalled, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy)]
enum Activity {
    /// This many calls are using it, parked ones included.
    Busy(usize),
    IdleSince(Instant),
}

/// What lasts from one process, or one session of the upstream, to the next.
#[derive(Default)]
struct Memory {
    /// The handshake of the last try, unless the connection has since been closed on purpose.
    wanted: Option<Handshake>,
    has_been_open: bool,
    log_level: Option<LogLevel>,
    give_up_opening: CancellationToken,
}

impl Connection {
    pub(super) fn new(is_shared: bool) -> Arc<Self> {
        let open = watch::Sender::new(None);
        Arc::new(Self {
            is_shared,
            router: Router::new(is_shared),
            watches: Watches::new(open.subscribe()),
            parked: Parked::default(),
            turns: Turns::default(),
            open,
            place: Arc::default(),
            activity: Arc::new(watch::Sender::new(Activity::IdleSince(Instant::now()))),
            memory: Mutex::default(),
        })
    }

    pub(super) fn current(&self) -> Option<Arc<Open>> {
        self.open.borrow().clone()
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        match *self.activity.borrow() {
            Activity::Busy(_) => None,
            Activity::IdleSince(time) => Some(time),
        }
    }

    /// Whether nothing would be lost if this were forgotten.
    pub(super) fn is_unused(&self) -> bool {
        self.idle_since().is_some()
            && self.watches.is_empty()
            && self.place.try_lock().is_ok_and(|place| place.is_none())
    }

    /// Gives the open connection, and first makes it with `handshake` if there is none.
    pub(super) async fn open(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        handshake: impl FnOnce() -> Handshake,
    ) -> Result<Arc<Open>, Error> {
        if let Some(open) = self.current() {
            return Ok(open);
        }
        let handshake = handshake();
        let give_up = {
            let mut memory = lock(&self.memory);
            memory.wanted = Some(handshake.clone());
            memory.give_up_opening.clone()
        };
        // On a task, since a call that is cancelled must not kill a process which is starting.
        let mut place = self.place.clone().lock_owned().await;
        let connection = InUse::new(self);
        let upstream = upstream.clone();
        let opening = async move {
            if let Some(open) = connection.current() {
                return Ok(open);
            }
            let taken = upstream.take_place().await.map_err(|busy| Error::Other(Arc::new(busy)))?;
            let relay = Arc::new(BetweenCalls::new(&connection));
            let client = upstream.connect(&handshake, relay).await?;
            let open = Arc::new(Open {
                client,
                handshake,
                tools: KnownTools::default(),
                stalled: false.into(),
            });
            let is_again = std::mem::replace(&mut lock(&connection.memory).has_been_open, true);
            if is_again {
                connection.restore(&open).await;
            }
            *place = Some(taken);
            connection.open.send_replace(Some(open.clone()));
            if is_again {
                connection.announce_restart(&open);
            }
            Ok(open)
        };
        let opened = tokio::spawn(give_up.run_until_cancelled_owned(opening)).await;
        let closed = || Error::closed(CloseReason::ByClient, "it was closed while it started");
        opened.ok().flatten().unwrap_or_else(|| Err(closed()))
    }

    /// Tells a new process or session what the caller has told the one before.
    pub(super) async fn restore(&self, open: &Open) {
        let level = lock(&self.memory).log_level;
        if let Some(level) = level {
            send_log_level(&open.client, level).await;
        }
        self.watches.subscribe_again(&open.client).await;
    }

    /// Tells a host that gets the upstream's own notifications of what it may have missed.
    pub(super) fn announce_restart(&self, open: &Open) {
        if let Some(host) = self.router.transparent_host()
            && !open.client.protocol_version().is_modern()
        {
            for change in self.watches.passed_on_changes(&open.client.server_capabilities()) {
                host.notify(change.to_notification());
            }
        }
    }

    /// Notes a level that the caller has set itself.
    pub(super) fn note_log_level(&self, level: LogLevel) {
        lock(&self.memory).log_level = Some(level);
    }

    /// Has a legacy upstream send log messages of `level`. Where callers share it, the level only
    /// ever falls, and each call is given what it wants.
    pub(super) async fn want_logs(&self, client: &Client, level: LogLevel) {
        let is_set = |set: LogLevel| set == level || self.is_shared && set < level;
        if client.protocol_version().is_modern() || lock(&self.memory).log_level.is_some_and(is_set)
        {
            return;
        }
        send_log_level(client, level).await;
        self.note_log_level(level);
    }

    /// Replaces the connection `open`, if it has stopped answering.
    pub(super) async fn replace_if_hung(self: Arc<Self>, upstream: Arc<Upstream>, open: Arc<Open>) {
        let is_hung = matches!(upstream.ping(&open.client).await, Err(Error::Timeout { .. }));
        if is_hung && self.current().is_some_and(|current| Arc::ptr_eq(&current, &open)) {
            tracing::warn!("The upstream server ignores pings, so its connection is closed");
            self.close().await;
        }
    }

    pub(super) async fn restart(self: &Arc<Self>, upstream: &Arc<Upstream>) {
        let Some(handshake) = lock(&self.memory).wanted.clone() else { return };
        self.close().await;
        if let Err(error) = self.open(upstream, || handshake).await {
            tracing::warn!(%error, "The upstream server did not start again");
        }
    }

    /// Gives up the parked calls, and waits for the others.
    pub(super) async fn finish_calls(&self) {
        self.parked.give_up_all();
        let mut activity = self.activity.subscribe();
        let _ = activity.wait_for(|it| matches!(it, Activity::IdleSince(_))).await;
    }

    /// Closes it, and waits until a child has ended. Calls that are under way fail.
    pub(super) async fn close(&self) {
        {
            let mut memory = lock(&self.memory);
            memory.wanted = None;
            std::mem::take(&mut memory.give_up_opening).cancel();
        }
        let mut place = self.place.lock().await;
        if let Some(open) = self.open.send_replace(None) {
            open.client.close().await;
        }
        self.parked.give_up_all();
        *place = None;
    }

    /// Takes it out of use at once, unless a call has it. The future closes it, and gives its place.
    pub(super) fn close_if_idle(&self) -> Option<impl Future<Output = Option<Place>> + use<>> {
        let mut place = self.place.clone().try_lock_owned().ok()?;
        // While this is held, no call can start to use the connection.
        let activity = self.activity.borrow();
        if matches!(*activity, Activity::Busy(_)) || self.current().is_none() {
            return None;
        }
        let open = self.open.send_replace(None)?;
        drop(activity);
        lock(&self.memory).wanted = None;
        Some(async move {
            let freed = place.take();
            open.client.close().await;
            freed
        })
    }
}

async fn send_log_level(client: &Client, level: LogLevel) {
    if !client.server_capabilities().logging() {
        return;
    }
    let request = client.request::<SetLogLevel>(SetLogLevelParams::new(level));
    if let Err(error) = request.timeout(SET_LEVEL_TIMEOUT).await {
        tracing::warn!(%error, "The upstream server did not take the log level");
    }
}

/// A connection, which counts as busy for as long as one of these exists.
pub(super) struct InUse {
    connection: Arc<Connection>,
    _busy: Busy,
}

/// Counts a connection as busy, without keeping it alive.
pub(super) struct Busy(Arc<watch::Sender<Activity>>);

impl Connection {
    pub(super) fn keep_busy(&self) -> Busy {
        self.activity.send_modify(|activity| {
            *activity = match *activity {
                Activity::Busy(calls) => Activity::Busy(calls + 1),
                Activity::IdleSince(_) => Activity::Busy(1),
            }
        });
        Busy(self.activity.clone())
    }
}

impl InUse {
    pub(super) fn new(connection: &Arc<Connection>) -> Self {
        Self { connection: connection.clone(), _busy: connection.keep_busy() }
    }
}

impl Deref for InUse {
    type Target = Arc<Connection>;

    fn deref(&self) -> &Arc<Connection> {
        &self.connection
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|activity| {
            *activity = match *activity {
                Activity::Busy(calls) if calls > 1 => Activity::Busy(calls - 1),
                _ => Activity::IdleSince(Instant::now()),
            }
        });
    }
}
