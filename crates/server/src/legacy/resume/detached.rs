//! The tasks of calls that have no connection. They are counted, so that there is a bound on them
//! and a shutdown can wait for them.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub(crate) struct DetachedCalls {
    limit: usize,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// The right to run one task.
pub(crate) struct Permit {
    counted: TaskTrackerToken,
    stop: CancellationToken,
}

impl DetachedCalls {
    pub(super) fn new(limit: usize) -> Self {
        let tasks = TaskTracker::new();
        // A tracker that is closed still takes tasks, and can be waited for.
        tasks.close();
        Self { limit, tasks, stop: CancellationToken::new() }
    }

    pub(crate) fn reserve(&self) -> Option<Permit> {
        let counted = self.tasks.token();
        if self.tasks.len() > self.limit {
            tracing::warn!(
                "A legacy call will end with its connection: {} others are in the background. To \
                 allow more, raise `max_background_calls`.",
                self.limit
            );
            return None;
        }
        Some(Permit { counted, stop: self.stop.clone() })
    }

    pub(super) async fn finished(&self) {
        self.tasks.wait().await;
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }
}

impl Permit {
    pub(crate) fn spawn(self, work: impl Future<Output = ()> + Send + 'static) {
        // This may be called from a drop, while the runtime shuts down.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            self.stop.run_until_cancelled(work).await;
            drop(self.counted);
        });
    }
}
