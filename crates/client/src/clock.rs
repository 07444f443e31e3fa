//! A call's two time limits. Neither runs while a person answers a question or logs in.

use std::time::Duration;

use compere_transport::Pauses;
use tokio::time::Instant;

use crate::Error;
use crate::answer::MOST_QUESTIONS;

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
    /// The real time and the count of pauses at the start.
    origin: (Instant, usize),
}

impl<'a> Clock<'a> {
    pub(crate) fn start(timeouts: Timeouts, spent: Duration, pauses: &'a Pauses) -> Self {
        let now = pauses.now();
        let origin = (Instant::now(), pauses.count());
        Self { timeouts, pauses, spent, started: now, progressed: now, origin }
    }

    pub(crate) fn note_progress(&mut self) {
        self.progressed = self.pauses.now();
    }

    fn spent(&self, now: Instant) -> Duration {
        let (real_start, earlier_pauses) = self.origin;
        // Else a server could hold the clock still for ever, by asking and asking.
        let is_held = self.pauses.count() - earlier_pauses > MOST_QUESTIONS;
        self.spent + if is_held { real_start.elapsed() } else { now - self.started }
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
        let now = self.pauses.now();
        let idle_left = left(idle, now - self.progressed, "timeout")?;
        Ok(idle_left.min(left(total, self.spent(now), "total_timeout")?))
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
