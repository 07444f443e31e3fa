//! Counts one caller's calls over a period that slides, in a bounded number of slots.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Calls that are within this share of the period of each other are counted together.
const SLOTS: u32 = 60;

#[derive(Default)]
pub(crate) struct Window {
    slots: VecDeque<Slot>,
    total: u64,
}

struct Slot {
    first: Instant,
    /// The slot's calls all count until a period after this, so no period ever has too many.
    last: Instant,
    calls: u64,
}

impl Window {
    /// The calls of the `period` up to `now`.
    pub(crate) fn calls(&mut self, now: Instant, period: Duration) -> u64 {
        while let Some(slot) = self.slots.pop_front_if(|slot| now - slot.last >= period) {
            self.total -= slot.calls;
        }
        self.total
    }

    pub(crate) fn add(&mut self, now: Instant, period: Duration) {
        self.total += 1;
        match self.slots.back_mut() {
            Some(slot) if now - slot.first < period / SLOTS => {
                slot.last = now;
                slot.calls += 1;
            }
            _ => self.slots.push_back(Slot { first: now, last: now, calls: 1 }),
        }
    }

    /// How long it is from `now` until fewer than `limit` calls count.
    pub(crate) fn wait(&self, now: Instant, period: Duration, limit: u64) -> Duration {
        let mut left = self.total;
        for slot in &self.slots {
            left -= slot.calls;
            if left < limit {
                return period.saturating_sub(now - slot.last);
            }
        }
        period
    }
}
