//! The tasks of calls that have no connection. They are tracked, so that a shutdown can wait for them.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::core::{Charge, Standing};

pub(crate) struct DetachedCalls {
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl DetachedCalls {
    pub(super) fn new() -> Self {
        let tasks = TaskTracker::new();
        // A tracker that is closed still takes tasks, and can be waited for.
        tasks.close();
        Self { tasks, stop: CancellationToken::new() }
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // This may be called from a drop, while the runtime shuts down.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        self.tasks.spawn_on(self.stop.clone().run_until_cancelled_owned(work), &runtime);
    }

    pub(super) async fn finished(&self) {
        self.tasks.wait().await;
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }
}

/// Offers the `charge` of a call whose client has left. The future completes if it must give way.
pub(super) fn offer(charge: &mut Charge, standing: Standing) -> impl Future<Output = ()> + use<> {
    let must_give_way = charge.offer_and_wait(standing);
    async move {
        must_give_way.await;
        tracing::warn!(
            "Stopped a call or a stream whose client had left, for room in `memory_budget`"
        );
    }
}
