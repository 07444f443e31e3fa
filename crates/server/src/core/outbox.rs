//! What a call sends before its reply, and the signal that it was cancelled.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use compere_transport::__private::{Queue, Taps, lock};
use compere_types::jsonrpc::{Message, Notification};
use compere_types::methods::{Notice, Progressed};
use tokio::sync::Notify;

use super::Event;
use super::facts::Facts;

/// Notifications that wait for a slow client. Past this, progress merges and logs are dropped.
const BACKLOG: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct Outbox {
    shared: Arc<Shared>,
    tap: Taps,
}

#[derive(Default)]
struct Shared {
    queue: Queue<Event>,
    cancelled: AtomicBool,
    /// Whether it was the server that cancelled, so that the client still wants an answer.
    stopped: AtomicBool,
    overflowed: AtomicBool,
    /// Whether the handler was stopped, while the call goes on to say so.
    is_given_up: AtomicBool,
    facts: Facts,
    /// For a call that was cut loose: the request that it came from, whose layers ask for its facts.
    origin: Option<Arc<Self>>,
    progress: Mutex<Option<f64>>,
    on_cancel: Notify,
    on_take: Notify,
}

impl Outbox {
    pub(crate) fn notify(&self, notification: Notification) {
        if let Some(kept) = self.tap.apply(notification) {
            self.push(kept);
        }
    }

    /// Sends a report of `done`, if that is more than the call has reported so far.
    pub(crate) fn notify_progress(&self, done: f64, report: Notification) {
        let is_further = |last: &Option<f64>| last.is_none_or(|last| done > last);
        if !is_further(&lock(&self.shared.progress)) {
            return;
        }
        let Some(report) = self.tap.apply(report) else { return };
        // Again, and until it is in the queue, since another thread may be reporting too.
        let mut last = lock(&self.shared.progress);
        if is_further(&last) {
            *last = Some(done);
            self.push(report);
        }
    }

    fn push(&self, notification: Notification) {
        let event = Event::Message(notification.into());
        let was_dropped = self.shared.queue.edit(|events| {
            if events.len() >= BACKLOG && is_progress(&event) {
                events.retain(|event| !is_progress(event));
            }
            let is_full = events.len() >= BACKLOG;
            if !is_full {
                events.push_back(event);
            }
            is_full
        });
        if was_dropped == Some(true) && !self.shared.overflowed.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "Dropping notifications: {BACKLOG} of this call's are waiting to be sent"
            );
        }
    }

    /// Sends a notification, and waits until the transport has taken it.
    pub(crate) async fn deliver(&self, notification: Notification) {
        let taken = self.shared.on_take.notified();
        self.notify(notification);
        if self.shared.queue.edit(|events| !events.is_empty()) == Some(true) {
            taken.await;
        }
    }

    /// Sends a message that layers do not see, such as a question to the client.
    pub(crate) fn send(&self, message: impl Into<Message>) {
        self.shared.queue.push(Event::Message(message.into()));
    }

    pub(crate) fn release(&self) {
        let _ = self.shared.queue.push_within(BACKLOG, Event::Release);
    }

    pub(crate) fn tap(
        &mut self,
        tap: impl Fn(Notification) -> Option<Notification> + Send + Sync + 'static,
    ) {
        self.tap.add(tap);
    }

    pub(crate) fn poll_take(&self, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let taken = self.shared.queue.poll_pop(context);
        if let Poll::Ready(Some(_)) = taken {
            self.shared.on_take.notify_waiters();
        }
        taken
    }

    pub(crate) fn try_take(&self) -> Option<Event> {
        self.shared.queue.try_pop().inspect(|_| self.shared.on_take.notify_waiters())
    }

    pub(super) fn facts(&self) -> &Facts {
        &self.of_request().facts
    }

    /// A new outbox for the same call.
    pub(super) fn detached(&self) -> Self {
        let origin = Some(self.of_request().clone());
        Self { shared: Arc::new(Shared { origin, ..Shared::default() }), tap: Taps::default() }
    }

    fn of_request(&self) -> &Arc<Shared> {
        self.shared.origin.as_ref().unwrap_or(&self.shared)
    }

    /// Nothing may follow a call's reply.
    pub(crate) fn close(&self) {
        self.shared.queue.close();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.shared.queue.is_closed()
    }

    pub(crate) fn cancel(&self) {
        self.shared.cancelled.store(true, Ordering::Release);
        self.close();
        self.shared.on_cancel.notify_waiters();
        self.shared.on_take.notify_waiters();
    }

    /// Cancels the call on the server's own account.
    pub(crate) fn stop(&self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
        self.cancel();
    }

    pub(super) fn was_stopped(&self) -> bool {
        self.shared.stopped.load(Ordering::Relaxed)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.shared.cancelled.load(Ordering::Acquire)
    }

    pub(crate) async fn cancelled(&self) {
        self.wait_until(Self::is_cancelled).await;
    }

    /// Tells the handler to stop, and leaves the call to be answered.
    pub(super) fn give_up(&self) {
        self.shared.is_given_up.store(true, Ordering::Release);
        self.shared.on_cancel.notify_waiters();
    }

    /// Whether nothing waits for the handler any more.
    pub(super) fn is_unwanted(&self) -> bool {
        self.is_cancelled() || self.shared.is_given_up.load(Ordering::Acquire)
    }

    pub(super) async fn unwanted(&self) {
        self.wait_until(Self::is_unwanted).await;
    }

    async fn wait_until(&self, is_so: fn(&Self) -> bool) {
        loop {
            let signal = self.shared.on_cancel.notified();
            if is_so(self) {
                return;
            }
            signal.await;
        }
    }
}

fn is_progress(event: &Event) -> bool {
    let Event::Message(Message::Notification(notification)) = event else { return false };
    notification.method() == Progressed::NAME
}
