//! The turns of the calls on a shared connection to a legacy upstream, whose questions do not say
//! which call they are for.
//!
//! Only one call that can be asked is under way at a time, and it runs alone. While its question is
//! with its caller, the calls that cannot be asked may run.

use std::sync::Arc;
use std::time::Duration;

use compere_server::Call;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use tokio::time::timeout;

use super::connection::InUse;
use super::flight::WIND_UP;

#[derive(Default)]
pub(super) struct Turns {
    asking: Arc<Mutex<()>>,
    running: Arc<RwLock<()>>,
}

/// One call's place. A call that has waited too long goes ahead without one, and a question that
/// might then be either of two calls' is refused.
#[derive(Default)]
pub(super) enum Turn {
    #[default]
    None,
    BesideOthers {
        _running: OwnedRwLockReadGuard<()>,
    },
    Alone {
        _asking: OwnedMutexGuard<()>,
        /// `None` while the call is parked.
        running: Option<OwnedRwLockWriteGuard<()>>,
        patience: Duration,
    },
}

impl Turn {
    /// Waits for the turn of `call`, for about `patience` at each step.
    pub(super) async fn wait(connection: &InUse, call: &Call, patience: Duration) -> Self {
        let Turns { asking, running } = &connection.turns;
        let client = call.client_capabilities();
        if !client.has(&["elicitation"]) && !client.sampling() {
            let running = timeout(patience, running.clone().read_owned()).await;
            return running.map_or(Self::None, |_running| Self::BesideOthers { _running });
        }
        let mut next = std::pin::pin!(asking.clone().lock_owned());
        let mut asking = timeout(patience, &mut next).await;
        if asking.is_err() {
            // One caller who never answers must not hold up all the others.
            connection.parked.give_up_older_than(patience / 2);
            asking = timeout(WIND_UP + WIND_UP / 2, next).await;
        }
        let Ok(_asking) = asking else { return Self::None };
        let mut turn = Self::Alone { _asking, running: None, patience };
        turn.resume(connection).await;
        turn
    }

    /// Lets the calls that cannot be asked run.
    pub(super) fn pause(&mut self) {
        if let Self::Alone { running, .. } = self {
            *running = None;
        }
    }

    /// Waits until the call is alone again.
    pub(super) async fn resume(&mut self, connection: &InUse) {
        if let Self::Alone { running, patience, .. } = self {
            let alone = connection.turns.running.clone().write_owned();
            *running = timeout(*patience, alone).await.ok();
        }
    }
}
