//! Whose each of a modern upstream's tasks is. An upstream at a URL sees one client, and cannot tell.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use compere_server::Call;
use compere_types::RawObject;
use lru::LruCache;

use crate::lock;

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The member that names a task, in a result and in a request.
pub(super) const ID: &str = "taskId";
/// The member of a listen request's filter that names tasks.
pub(super) const IDS: &str = "taskIds";
/// The extension's methods, whose task HTTP repeats in `Mcp-Name`.
pub(super) const NAMED_IN_A_HEADER: [&str; 3] = ["tasks/get", "tasks/update", "tasks/cancel"];

const MOST_TASKS: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();

pub(super) fn is_method(method: &str) -> bool {
    method.starts_with("tasks/")
}

/// The identity that started each task, by a digest of the task's id.
pub(super) struct TaskOwners(Mutex<LruCache<[u8; 32], Option<String>>>);

#[derive(PartialEq, Eq)]
pub(super) enum Owner {
    TheCaller,
    Another,
    /// The task was not started through this process, or that was long ago.
    Unknown,
}

impl Default for TaskOwners {
    fn default() -> Self {
        // This constructor takes no room until it is needed.
        let mut owners = LruCache::unbounded();
        owners.resize(MOST_TASKS);
        Self(Mutex::new(owners))
    }
}

impl TaskOwners {
    /// Notes the task that `result` has started for `call`, if it has started one.
    pub(super) fn note(&self, result: &RawObject, call: &Call) {
        if result.get_str("resultType").as_deref() == Some("task")
            && let Some(id) = result.get_str(ID)
        {
            let identity = call.identity();
            lock(&self.0).put(compere_seal::digest(&[id.as_bytes()]), identity);
        }
    }

    pub(super) fn owner(&self, task: &str, call: &Call) -> Owner {
        let identity = call.identity();
        match lock(&self.0).get(&compere_seal::digest(&[task.as_bytes()])) {
            Some(owner) if *owner == identity => Owner::TheCaller,
            Some(_) => Owner::Another,
            None => Owner::Unknown,
        }
    }
}
