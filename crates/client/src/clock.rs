//! A call's two time limits. Neither runs while a person answers a question or logs in.

use std::time::Duration;

use compere_transport::Pauses;
use tokio::time::Instant;

use crate::answer::MOST_QUESTIONS;
use crate::{Error, TimeLimit};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) idle: Duration,
    pub(crate) total: Duration,
}

/// Times one request of a call.
pub(crate) struct Clock<'a> {
    timeouts: Timeouts,
    pauses: &'a Pauses,
    /// What the call's earlier requests took.
    spent: Duration,
    started: Instant,
    progressed: Instant,
    /// The time at the start, on a clock that never stops.
    really_started: Instant,
    pauses_at_start: usize,
}

impl<'a> Clock<'a> {
    pub(crate) fn start(timeouts: Timeouts, spent: Duration, pauses: &'a Pauses) -> Self {
        let now = pauses.now();
        Self {
            timeouts,
            pauses,
            spent,
            started: now,
            progressed: now,
            really_started: Instant::now(),
            pauses_at_start: pauses.count(),
        }
    }

    pub(crate) fn note_progress(&mut self) {
        self.progressed = self.pauses.now();
    }

    fn spent(&self, now: Instant) -> Duration {
        // Else a server could hold the clock still for ever, by asking and asking.
        let is_held = self.pauses.count() - self.pauses_at_start > MOST_QUESTIONS;
        self.spent + if is_held { self.really_started.elapsed() } else { now - self.started }
    }

    /// The time until the nearer limit, or the error if one is reached.
    pub(crate) fn check(&self) -> Result<Duration, Error> {
        let Timeouts { idle, total } = self.timeouts;
        let now = self.pauses.now();
        let idle_left = idle.saturating_sub(now - self.progressed);
        if idle_left.is_zero() {
            return Err(Error::timeout(TimeLimit::Silence, idle, "timeout"));
        }
        let total_left = total.saturating_sub(self.spent(now));
        if total_left.is_zero() {
            return Err(Error::timeout(TimeLimit::Total, total, "total_timeout"));
        }
        Ok(idle_left.min(total_left))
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
