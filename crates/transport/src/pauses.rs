//! A clock that stands still while a connection waits for a person.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::__private::lock;

/// The time for which a connection has waited for a person, to answer a question or to log in.
///
/// Nothing says which calls are held up by that, so it stops the clock of them all.
#[derive(Debug, Default)]
pub struct Pauses(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    open: usize,
    count: usize,
    since: Option<Instant>,
    ended: Duration,
}

/// Holds the clock still until it is dropped.
#[derive(Debug)]
#[must_use = "the clock runs again when this is dropped"]
pub struct Pause(Arc<Pauses>);

impl Pauses {
    /// Stops the clock.
    pub fn pause(self: Arc<Self>) -> Pause {
        let mut state = lock(&self.0);
        state.open += 1;
        state.count += 1;
        state.since.get_or_insert_with(Instant::now);
        drop(state);
        Pause(self)
    }

    /// How often the clock has been stopped.
    pub fn count(&self) -> usize {
        lock(&self.0).count
    }

    /// The time now, on this clock.
    pub fn now(&self) -> Instant {
        let state = lock(&self.0);
        state.since.unwrap_or_else(Instant::now) - state.ended
    }

    /// Gives the outcome of `work`, or `None` once it has taken `limit` on this clock.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let started = self.now();
        let mut work = std::pin::pin!(work);
        let mut left = limit;
        loop {
            if let Ok(outcome) = tokio::time::timeout(left, &mut work).await {
                return Some(outcome);
            }
            left = limit.checked_sub(self.now() - started).filter(|left| !left.is_zero())?;
            // A pause can hold the clock just short of the limit, which must not make a busy loop.
            left = left.max(Duration::from_millis(10));
        }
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
