//! What a caller sets for one call, and what the call's requests have in common.

use std::sync::Arc;
use std::time::Duration;

use compere_transport::__private::Taps;
use compere_transport::Pauses;
use compere_types::jsonrpc::Notification;
use tokio::time::Instant;

use crate::clock::{Clock, Timeouts};
use crate::{Client, Error, Relay};

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) timeouts: Timeouts,
    /// Whether a result that a layer has kept will not do.
    pub(crate) wants_fresh: bool,
    /// What takes the call's messages, if it is made for someone else.
    pub(crate) relay: Option<Arc<dyn Relay>>,
    /// What the call's earlier rounds took.
    earlier: Duration,
    /// When this round began, and on which clock.
    round: Option<(Instant, Arc<Pauses>)>,
    taps: Taps,
}

impl Options {
    pub(crate) fn new(client: &Client) -> Self {
        let timeouts = client.0.settings.timeouts;
        Self {
            timeouts,
            wants_fresh: false,
            relay: None,
            earlier: Duration::ZERO,
            round: None,
            taps: Taps::default(),
        }
    }

    /// For a request that is made on this call's behalf, and in its time.
    pub(crate) fn untapped(&self) -> Self {
        Self { taps: Taps::default(), relay: None, ..self.clone() }
    }

    /// From now on time counts against the total, whatever requests it goes to.
    pub(crate) fn start_round(&mut self, client: &Client) {
        self.round.get_or_insert_with(|| {
            let pauses = client.current().pauses.clone();
            (pauses.now(), pauses)
        });
    }

    pub(crate) fn end_round(&mut self) {
        self.earlier = self.spent();
        self.round = None;
    }

    pub(crate) fn spent(&self) -> Duration {
        self.earlier + self.round.as_ref().map_or(Duration::ZERO, |(start, on)| on.now() - *start)
    }

    /// Has `tap` see the call's notifications, before the taps that are already there.
    pub(crate) fn tap(
        &mut self,
        tap: impl Fn(Notification) -> Option<Notification> + Send + Sync + 'static,
    ) {
        self.taps.add(tap);
    }

    /// Waits for something that the call needs before it is sent, within the call's time limits.
    pub(crate) async fn in_time<T>(
        &self,
        pauses: &Pauses,
        wait: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let clock = Clock::start(self.timeouts, self.spent(), pauses);
        tokio::select! {
            biased;
            done = wait => Ok(done),
            timeout = clock.expired() => Err(timeout),
        }
    }

    pub(crate) fn observe(&self, notification: Notification) -> Option<Notification> {
        self.taps.apply(notification)
    }
}
