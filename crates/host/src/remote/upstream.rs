//! The other server as a whole: how to reach it, what is known of it, and whether it is up.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_client::{Client, Error, Relay};
use compere_transport::Connect;
use compere_types::{ErrorCode, ErrorObject, Implementation, ServerCapabilities};
use futures_util::future::join_all;
use tokio::sync::{RwLock, watch};

use super::RemoteBuilder;
use super::callers::{Caller, Callers};
use super::capabilities::Handshake;
use super::tasks::TaskOwners;
use crate::lock;
use crate::shared::Shared;

const UPSTREAM_FAILED: &str = "The upstream server failed. The gateway's log has the cause.";
/// How long a server that is well takes over a ping, at the most.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// How the last try to reach an upstream server went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum UpstreamState {
    /// None has ended yet.
    Starting,
    /// It answered.
    Up,
    /// It could not be started or reached. The log has the cause.
    Down,
}

/// What the upstream said in its latest handshake.
#[derive(Clone)]
pub(super) struct Facts {
    pub(super) info: Option<Implementation>,
    pub(super) capabilities: ServerCapabilities,
    pub(super) is_modern: bool,
}

pub(crate) struct Upstream {
    pub(super) target: Shared,
    pub(super) settings: RemoteBuilder,
    pub(super) callers: Callers,
    pub(super) task_owners: TaskOwners,
    facts: Mutex<Option<Facts>>,
    state: watch::Sender<UpstreamState>,
    /// A check holds this alone, so that no caller's process starts beside the one that it has.
    starting: RwLock<()>,
}

impl Upstream {
    pub(super) fn new(target: Shared, mut settings: RemoteBuilder) -> Arc<Self> {
        if !target.can_reopen() {
            settings.is_shared = true;
            settings.idle_timeout = Duration::MAX;
        }
        Arc::new(Self {
            callers: Callers::new(settings.max_connections),
            task_owners: TaskOwners::default(),
            facts: Mutex::default(),
            state: watch::Sender::new(UpstreamState::Starting),
            starting: RwLock::default(),
            target,
            settings,
        })
    }

    pub(super) fn facts(&self) -> Option<Facts> {
        lock(&self.facts).clone()
    }

    pub(crate) fn state(&self) -> UpstreamState {
        *self.state.borrow()
    }

    pub(crate) async fn wait_for_state(&self, is_wanted: impl Fn(UpstreamState) -> bool) {
        let _ = self.state.subscribe().wait_for(|state| is_wanted(*state)).await;
    }

    fn set_state(&self, new: UpstreamState) {
        self.state.send_if_modified(|state| std::mem::replace(state, new) != new);
    }

    /// Makes a connection for a caller.
    pub(super) async fn connect(
        &self,
        handshake: &Handshake,
        relay: Arc<dyn Relay>,
    ) -> Result<Client, Error> {
        let _beside_no_check = self.starting.read().await;
        let client = handshake.apply((self.settings.client)()).relay(relay);
        self.note_connection(client.connect(self.target.clone()).await)
    }

    /// Finds out whether a connection can be made.
    pub(crate) async fn check(self: &Arc<Self>) -> Result<(), Error> {
        if self.settings.is_shared {
            let connection = self.use_connection(&Caller::ANONYMOUS);
            return connection.open(self, Handshake::shared).await.map(drop);
        }
        let _alone = self.starting.write().await;
        let client = (self.settings.client)().connect(self.target.clone()).await;
        self.note_connection(client)?.close().await;
        Ok(())
    }

    fn note_connection(&self, connected: Result<Client, Error>) -> Result<Client, Error> {
        let client = connected.inspect_err(|_| self.set_state(UpstreamState::Down))?;
        *lock(&self.facts) = Some(Facts {
            info: client.server_info(),
            capabilities: client.server_capabilities(),
            is_modern: client.protocol_version().is_modern(),
        });
        self.set_state(UpstreamState::Up);
        Ok(client)
    }

    /// Brings the state up to date. A command that is up is not started only to be asked, and one
    /// that is slow to answer may only be at work.
    pub(crate) async fn probe(self: &Arc<Self>, is_command: bool) -> Result<(), Error> {
        let Some(open) = self.callers.all().iter().find_map(|connection| connection.current())
        else {
            if is_command && self.state() == UpstreamState::Up {
                return Ok(());
            }
            return self.check().await;
        };
        let answered = match self.ping(&open.client).await {
            Err(Error::Timeout { .. }) if is_command => return Ok(()),
            answered => answered,
        };
        self.set_state(if answered.is_ok() { UpstreamState::Up } else { UpstreamState::Down });
        answered
    }

    /// Checks that `client`'s server answers. A refusal is an answer too.
    pub(super) async fn ping(&self, client: &Client) -> Result<(), Error> {
        let patience = PING_TIMEOUT.min(self.settings.timeout);
        match tokio::time::timeout(patience, client.ping()).await {
            Ok(Ok(()) | Err(Error::Protocol(_))) => Ok(()),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::timeout(compere_client::TimeLimit::Silence, patience, "timeout")),
        }
    }

    pub(crate) async fn restart(self: &Arc<Self>) {
        join_all(self.callers.all().iter().map(|connection| connection.restart(self))).await;
    }

    pub(crate) async fn close(&self) {
        join_all(self.callers.all().iter().map(|connection| connection.close())).await;
    }

    /// Closes every connection once its calls have ended, or after `time_left`.
    pub(crate) async fn shut_down(&self, time_left: Duration) {
        let connections = self.callers.all();
        let finished = join_all(connections.iter().map(|connection| connection.finish_calls()));
        let _ = tokio::time::timeout(time_left, finished).await;
        self.close().await;
    }

    /// What a caller is told of `error`. The upstream's own refusals pass. The rest may quote its
    /// stderr or its address, which are not for callers.
    pub(super) fn refusal(&self, error: Error) -> ErrorObject {
        if matches!(error, Error::Unreachable(_) | Error::Setup(_)) {
            self.set_state(UpstreamState::Down);
        }
        match error {
            Error::Protocol(error) if !is_about_the_hop(&error) => error,
            Error::Timeout { after, .. } => ErrorObject::internal(format!(
                "The upstream server was silent for {after:?}. To wait longer, raise the gateway's \
                 time-out."
            )),
            Error::Other(other) if other.is::<ErrorObject>() => {
                other.downcast_ref::<ErrorObject>().expect("it was just checked").clone()
            }
            error => failed(&error),
        }
    }
}

fn is_about_the_hop(error: &ErrorObject) -> bool {
    matches!(error.code, ErrorCode::HEADER_MISMATCH | ErrorCode::UNSUPPORTED_VERSION)
        || error.required_scopes().is_some()
}

fn failed(error: &Error) -> ErrorObject {
    tracing::warn!(%error, "The upstream server failed");
    ErrorObject::internal(UPSTREAM_FAILED)
}

/// The refusal of a call whose answer from the upstream cannot be used.
pub(super) fn unreadable(cause: impl ToString) -> ErrorObject {
    failed(&Error::bad_answer(&*compere_types::excerpt(&cause.to_string())))
}

impl fmt::Display for UpstreamState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "starting",
            Self::Up => "up",
            Self::Down => "down",
        })
    }
}
