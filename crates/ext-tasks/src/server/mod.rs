//! The server's side: its settings, and the three methods.
//!
//! The replica that runs a task and the one that is asked about it talk only through the store.

mod channel;
#[cfg(feature = "store-contract")]
mod contract;
mod launch;
mod listen;
mod memory;
mod places;
mod record;
mod run;
mod store;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compere_server::{Call, Extension, from_fn};
use compere_types::methods::Listen;
use compere_types::{Empty, ErrorObject};

pub use self::channel::CurrentTask;
#[cfg(feature = "store-contract")]
pub use self::contract::check_store;
pub use self::launch::AsTask;
pub use self::memory::MemoryStore;
use self::places::Places;
pub use self::store::{Stored, TaskStore};
use crate::{CancelTask, GetTask, ID, TaskStatus, UpdateTask};

/// Keeps every deadline within what a clock and a store can hold.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The extension, for a server. Mark each long tool with [`AsTask`].
///
/// ```
/// use std::time::Duration;
///
/// use compere_ext_tasks::Tasks;
/// use compere_server::Server;
///
/// let tasks = Tasks::new().ttl(Duration::from_secs(6 * 3600));
/// Server::builder("books", "1.0").extension(tasks).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Tasks {
    store: Arc<dyn TaskStore>,
    ttl: Duration,
    poll_interval: Duration,
    lease: Duration,
    max_running: usize,
    max_listened: usize,
}

/// What the methods, the layers and the running tasks of one server share.
struct Engine {
    settings: Tasks,
    places: Places,
}

impl Tasks {
    /// Tasks that are kept in this process, for an hour.
    pub fn new() -> Self {
        Self {
            store: Arc::new(MemoryStore::new()),
            ttl: Duration::from_secs(3600),
            poll_interval: Duration::from_millis(500),
            lease: Duration::from_secs(30),
            max_running: 1024,
            max_listened: 100,
        }
    }

    /// Keeps tasks in `store`. Replicas that share one can each answer for any task.
    #[must_use]
    pub fn store(self, store: impl TaskStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Sets how long a task lives, from its start. It is then stopped and forgotten.
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl, ..self }
    }

    /// Sets how long clients are told to wait between two looks. The default is 500 ms.
    #[must_use]
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self { poll_interval, ..self }
    }

    /// Sets how long a replica may be silent before its tasks count as failed. The default is 30 s.
    /// Each call to the store may take a third of it.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Sets how many tasks may run at once in this process. One that waits for an answer does not
    /// count. The default is 1,024.
    #[must_use]
    pub fn max_running(self, max_running: usize) -> Self {
        Self { max_running, ..self }
    }

    /// Sets how many tasks one listen stream may name. The default is 100.
    #[must_use]
    pub fn max_listened(self, max_listened: usize) -> Self {
        Self { max_listened, ..self }
    }

    /// Short enough that a lease outlasts one renewal that is lost.
    fn renewal_interval(&self) -> Duration {
        self.lease / 3
    }
}

impl From<Tasks> for Extension {
    fn from(settings: Tasks) -> Self {
        let mut extension = Self::new(ID);
        let Tasks { ttl, poll_interval, lease, .. } = settings;
        for (name, time) in [("ttl", ttl), ("poll_interval", poll_interval), ("lease", lease)] {
            if !(Duration::from_millis(1)..=LONGEST).contains(&time) {
                extension = extension
                    .fault(format!("`{name}` is {time:?}. Set it between 1 ms and 365 days."));
            }
        }
        let places = Places::new(settings.max_running);
        let engine = Arc::new(Engine { settings, places });
        extension
            .state(engine)
            .method::<GetTask, _>(|params, call| async move {
                let engine = Engine::of(&call)?;
                let task = engine.edit_for(&call, &params.task_id, |_| {}).await?.task;
                if task.status.is_terminal() {
                    // If the store cannot be told, it only keeps the task for longer.
                    let _ = engine.in_time(engine.settings.store.release(&params.task_id)).await;
                }
                Ok(task)
            })
            .method::<UpdateTask, _>(|params, call| async move {
                let engine = Engine::of(&call)?;
                let answers = params.input_responses;
                engine.edit_for(&call, &params.task_id, |record| record.answer(&answers)).await?;
                Ok(Empty::new())
            })
            .method::<CancelTask, _>(|params, call| async move {
                let engine = Engine::of(&call)?;
                engine
                    .edit_for(&call, &params.task_id, |record| record.end(TaskStatus::Cancelled))
                    .await?;
                Ok(Empty::new())
            })
            .intercept::<Listen>(from_fn(listen::listen))
    }
}

impl Engine {
    fn of(call: &Call) -> Result<Arc<Self>, ErrorObject> {
        use compere_server::{FromCall, State};
        // `build()` has checked that the extension is there.
        let engine = State::from_call(call).map_err(|_| ErrorObject::internal("Internal error"));
        engine.map(|State(engine)| engine)
    }
}

impl Default for Tasks {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

/// Locks `mutex` even if a thread panicked while holding it. No user code runs under a lock here.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
