//! A call's two time limits. Neither runs while a person answers a question.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::lock;
use tokio::time::Instant;

use crate::Error;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) idle: Duration,
    pub(crate) total: Duration,
}

/// The time for which a legacy server's questions were open. Over a pipe nothing says which call a
/// question belongs to, so it stops the clock of them all.
#[derive(Default)]
pub(crate) struct Pauses(Mutex<PauseState>);

#[derive(Default)]
struct PauseState {
    open: usize,
    since: Option<Instant>,
    ended: Duration,
}

pub(crate) struct Pause(Arc<Pauses>);

impl Pauses {
    pub(crate) fn pause(self: Arc<Self>) -> Pause {
        let mut state = lock(&self.0);
        state.open += 1;
        state.since.get_or_insert_with(Instant::now);
        drop(state);
        Pause(self)
    }

    /// The time now, on a clock that stands still during pauses.
    fn now(&self) -> Instant {
        let state = lock(&self.0);
        state.since.unwrap_or_else(Instant::now) - state.ended
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.open -= 1;
        if state.open == 0
            && let Some(since) = state.since.take()
        {
            state.ended += since.elapsed();
        }
    }
}

/// Times one request of a call.
pub(crate) struct Clock<'a> {
    timeouts: Timeouts,
    pauses: &'a Pauses,
    /// What the call's earlier requests took.
    spent: Duration,
    started: Instant,
    progressed: Instant,
}

impl<'a> Clock<'a> {
    pub(crate) fn start(timeouts: Timeouts, spent: Duration, pauses: &'a Pauses) -> Self {
        let now = pauses.now();
        Self { timeouts, pauses, spent, started: now, progressed: now }
    }

    pub(crate) fn note_progress(&mut self) {
        self.progressed = self.pauses.now();
    }

    fn spent(&self) -> Duration {
        self.spent + (self.pauses.now() - self.started)
    }

    /// The time until the nearer limit, or the error if one is reached.
    pub(crate) fn check(&self) -> Result<Duration, Error> {
        let Timeouts { idle, total } = self.timeouts;
        let left = |after: Duration, used, setting| {
            after
                .checked_sub(used)
                .filter(|left| !left.is_zero())
                .ok_or(Error::Timeout { after, setting })
        };
        let idle_left = left(idle, self.pauses.now() - self.progressed, "timeout")?;
        Ok(idle_left.min(left(total, self.spent(), "total_timeout")?))
    }

    /// Waits until a limit is reached.
    pub(crate) async fn expired(&self) -> Error {
        loop {
            match self.check() {
                // A pause can hold the clock just short of a limit, which must not make a busy loop.
                Ok(left) => tokio::time::sleep(left.max(Duration::from_millis(10))).await,
                Err(timeout) => return timeout,
            }
        }
    }
}
