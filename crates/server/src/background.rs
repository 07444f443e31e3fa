//! Work that outlives the call which started it, and that a shutdown waits for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::__private::lock;
use tokio::runtime::Handle;

use crate::latch::Latch;
use crate::task_group::TaskGroup;

/// How long work may take to record that it was stopped, once its time is up.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Tells [background work](crate::Server::spawn) how far a shutdown has come.
#[derive(Debug, Clone, Default)]
pub struct Shutdown {
    started: Latch,
    time_is_up: Latch,
}

impl Shutdown {
    /// Waits until the server starts to shut down. Work that never ends by itself, such as a loop
    /// over a queue, should then finish what it has and return.
    pub async fn started(&self) {
        self.started.wait().await;
    }

    /// Waits until the shutdown's time-out has passed. One second later the work is dropped, so
    /// this is the moment to record that it did not finish.
    pub async fn time_is_up(&self) {
        self.time_is_up.wait().await;
    }
}

/// A server's background work. It belongs to no one transport, so it is told to stop when the last
/// of them shuts down.
#[derive(Default)]
pub(crate) struct Background(Mutex<State>);

#[derive(Default)]
struct State {
    work: Work,
    /// The endpoints that exist and have not started to shut down.
    serving: usize,
}

/// The work that has started since the server was built, or since its last shutdown.
#[derive(Clone, Default)]
pub(crate) struct Work {
    tasks: TaskGroup,
    shutdown: Shutdown,
}

/// Counts one endpoint as serving, until it is dropped.
pub(crate) struct Serving(Arc<Background>);

impl Background {
    /// Starts `work` on the current runtime. With none, as when a program exits, it does not run.
    pub(crate) fn spawn<F>(&self, work: impl FnOnce(Shutdown) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if let Ok(runtime) = Handle::try_current() {
            self.spawn_on(&runtime, work);
        }
    }

    pub(crate) fn spawn_on<F>(&self, runtime: &Handle, work: impl FnOnce(Shutdown) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let Work { tasks, shutdown } = self.current();
        tasks.spawn_on(runtime, work(shutdown));
    }

    pub(crate) fn start_serving(self: &Arc<Self>) -> Serving {
        lock(&self.0).serving += 1;
        Serving(self.clone())
    }

    pub(crate) fn is_serving(&self) -> bool {
        lock(&self.0).serving > 0
    }

    pub(crate) fn current(&self) -> Work {
        lock(&self.0).work.clone()
    }

    /// Lets a server that has shut down be served again, by work that knows nothing of that.
    pub(crate) fn reset(&self) {
        lock(&self.0).work = Work::default();
    }
}

impl Work {
    pub(crate) fn start_shutdown(&self) {
        self.shutdown.started.set();
    }

    pub(crate) async fn finished(&self) {
        self.tasks.finished().await;
    }

    pub(crate) fn say_time_is_up(&self) {
        self.shutdown.time_is_up.set();
    }

    pub(crate) async fn stop(&self) {
        let _ = tokio::time::timeout(LAST_WORDS, self.finished()).await;
        self.tasks.abort();
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        lock(&self.0.0).serving -= 1;
    }
}
