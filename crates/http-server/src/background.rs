//! Work that outlives its connection. A legacy disconnect is not a cancellation.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use compere_server::adapter::Event;
use futures_util::{Stream, StreamExt};
use tokio::sync::watch;

use crate::legacy::Calls;
use crate::service::Shared;

/// Counts the tasks, so that there is a bound on them and a shutdown can wait for them.
pub(crate) struct Background {
    limit: usize,
    /// Each task holds a receiver. The value says whether they must stop.
    tasks: watch::Sender<bool>,
}

/// The right to run one task.
pub(crate) struct Slot(watch::Receiver<bool>);

impl Background {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, tasks: watch::Sender::new(false) }
    }

    pub(crate) fn slot(&self) -> Option<Slot> {
        if self.tasks.receiver_count() >= self.limit {
            tracing::warn!(
                "A legacy call will end with its connection: {} others are in the background. To \
                 allow more, raise `max_background_calls`.",
                self.limit
            );
            return None;
        }
        Some(Slot(self.tasks.subscribe()))
    }

    pub(crate) async fn idle(&self) {
        self.tasks.closed().await;
    }

    /// Ends every task, those that start later too.
    pub(crate) fn stop(&self) {
        self.tasks.send_replace(true);
    }
}

impl Slot {
    pub(crate) fn spawn(mut self, work: impl Future<Output = ()> + Send + 'static) {
        // This may be called from a drop, while the runtime shuts down.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                tokio::select! {
                    biased;
                    Ok(_) = self.0.wait_for(|&must_stop| must_stop) => {}
                    () = work => {}
                }
            });
        }
    }
}

/// Calls that are polled by their connection, and move to a task if that drops them unfinished.
pub(crate) struct Detachable {
    calls: Option<Calls>,
    shared: Arc<Shared>,
}

impl Detachable {
    pub(crate) fn new(calls: Calls, shared: &Arc<Shared>) -> Self {
        Self { calls: Some(calls), shared: shared.clone() }
    }

    /// The calls, for an owner that has its own way of outliving the connection.
    pub(crate) fn attached(mut self) -> impl Stream<Item = Event> + Send {
        futures_util::stream::iter(self.calls.take()).flatten()
    }
}

impl Stream for Detachable {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let Some(calls) = &mut self.calls else { return Poll::Ready(None) };
        let event = ready!(calls.poll_next_unpin(context));
        if event.is_none() {
            self.calls = None;
        }
        Poll::Ready(event)
    }
}

impl Drop for Detachable {
    fn drop(&mut self) {
        if let Some(calls) = self.calls.take()
            && let Some(slot) = self.shared.background.slot()
        {
            let deadline = self.shared.settings.detached_call_timeout;
            slot.spawn(async move {
                if tokio::time::timeout(deadline, calls.count()).await.is_err() {
                    tracing::warn!("Stopped a call whose client left, at `detached_call_timeout`");
                }
            });
        }
    }
}
