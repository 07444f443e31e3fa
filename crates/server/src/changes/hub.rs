//! Carries one publish to every stream in this process that wants it, in either era.

use std::collections::{HashSet, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use compere_transport::__private::{Queue, lock};
use compere_types::Change;
use compere_types::jsonrpc::Notification;
use futures_util::Stream;
use slab::Slab;

use super::{ChangeSettings, Interest};
use crate::latch::Latch;

pub(super) struct Hub {
    max_waiting: usize,
    subscribers: Mutex<Slab<Arc<Subscriber>>>,
}

#[derive(Default)]
struct Subscriber {
    interest: Arc<Interest>,
    tenant: Option<Arc<str>>,
    waiting: Queue<Arc<Change>>,
}

/// The changes for one client. Dropping it leaves the hub.
pub(crate) struct ChangeStream {
    hub: Arc<Hub>,
    key: usize,
    subscriber: Arc<Subscriber>,
    stop: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
}

/// Ends one [`ChangeStream`] from outside, after the changes that are waiting in it.
#[derive(Clone, Default)]
pub(crate) struct StreamCloser(Arc<Subscriber>);

impl Hub {
    pub(super) fn new(settings: &ChangeSettings) -> Arc<Self> {
        Arc::new(Self { max_waiting: settings.max_waiting_changes, subscribers: Mutex::default() })
    }

    pub(super) fn subscribe(
        self: &Arc<Self>,
        interest: Arc<Interest>,
        tenant: Option<Arc<str>>,
        stop: Latch,
    ) -> ChangeStream {
        let subscriber = Arc::new(Subscriber { interest, tenant, waiting: Queue::default() });
        let key = lock(&self.subscribers).insert(subscriber.clone());
        let stop = Box::pin(stop.wait());
        ChangeStream { hub: self.clone(), key, subscriber, stop }
    }

    pub(super) fn publish(&self, change: Change, tenant: Option<&str>) {
        let change = Arc::new(change);
        for (_, subscriber) in lock(&self.subscribers).iter() {
            let is_for_others = tenant.is_some() && tenant != subscriber.tenant.as_deref();
            if is_for_others || !subscriber.interest.contains(&change) {
                continue;
            }
            let has_fit = subscriber.waiting.edit(|waiting| self.enqueue(waiting, &change));
            if has_fit == Some(false) {
                tracing::warn!(
                    "Closing a listen stream that is {} changes behind. To allow more, raise \
                     `max_waiting_changes`.",
                    self.max_waiting
                );
                subscriber.waiting.close();
            }
        }
    }

    /// Adds `change` to those that wait for one stream, and says whether there was room.
    fn enqueue(&self, waiting: &mut VecDeque<Arc<Change>>, change: &Arc<Change>) -> bool {
        if waiting.len() >= self.max_waiting {
            // A change only says to fetch again, so one that is already waiting covers a repeat.
            if waiting.contains(change) {
                return true;
            }
            let mut seen = HashSet::new();
            waiting.retain(|change| seen.insert(change.clone()));
        }
        let has_room = waiting.len() < self.max_waiting;
        if has_room {
            waiting.push_back(change.clone());
        }
        has_room
    }

    pub(super) fn end_streams(&self) {
        for (_, subscriber) in lock(&self.subscribers).iter() {
            subscriber.waiting.close();
        }
    }
}

impl ChangeStream {
    pub(crate) fn closer(&self) -> StreamCloser {
        StreamCloser(self.subscriber.clone())
    }
}

impl StreamCloser {
    /// Whose changes the stream hears.
    pub(crate) fn tenant(&self) -> Option<&str> {
        self.0.tenant.as_deref()
    }

    pub(crate) fn close(&self) {
        self.0.waiting.close();
    }

    #[cfg(test)]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.waiting.is_closed()
    }
}

impl Stream for ChangeStream {
    type Item = Notification;

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Notification>> {
        if self.stop.as_mut().poll(context).is_ready() {
            self.subscriber.waiting.close();
        }
        self.subscriber.waiting.poll_pop(context).map(|change| Some(change?.to_notification()))
    }
}

impl Drop for ChangeStream {
    fn drop(&mut self) {
        lock(&self.hub.subscribers).remove(self.key);
    }
}
