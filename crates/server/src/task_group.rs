//! Tasks that a shutdown waits for, and then stops.

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::latch::Latch;

/// Clones are the same group.
#[derive(Clone, Default)]
pub(crate) struct TaskGroup {
    /// Each task holds a receiver.
    running: watch::Sender<()>,
    abort: Latch,
}

impl TaskGroup {
    /// Starts `work` on the current runtime. With none, as in a drop while a program exits, it does
    /// not run.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            self.spawn_on(&runtime, work);
        }
    }

    pub(crate) fn spawn_on(
        &self,
        runtime: &Handle,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let running = self.running.subscribe();
        let aborted = self.abort.wait();
        runtime.spawn(async move {
            tokio::select! {
                biased;
                () = aborted => {}
                () = work => {}
            }
            drop(running);
        });
    }

    /// Waits until no task is running. The group still takes new ones.
    pub(crate) async fn finished(&self) {
        self.running.closed().await;
    }

    /// Drops the work of each task, and of any that starts later.
    pub(crate) fn abort(&self) {
        self.abort.set();
    }
}
