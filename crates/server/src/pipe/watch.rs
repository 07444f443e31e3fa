//! Keeps a pipe read while a handler computes without yielding.
//!
//! tokio has one worker wait for input, and that worker runs what the input starts. If it is then
//! kept busy, the others sleep on and nobody reads. Any new task wakes one, which takes over. So one
//! thread, for all the pipes of the process, starts an empty task shortly after a handler has run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use compere_transport::__private::lock;
use tokio::runtime::Handle;

/// The longest that a busy handler keeps input unread.
const DELAY: Duration = Duration::from_millis(10);

/// The way to the thread. It ends when no pipe has this any more.
type Requests = Sender<Arc<Alarm>>;

static THREAD: Mutex<Weak<Requests>> = Mutex::new(Weak::new());

/// One pipe's use of the thread. On a runtime with one worker there is nobody to wake.
#[derive(Clone)]
pub(super) struct Watch(Option<Arc<Watching>>);

struct Watching {
    alarm: Arc<Alarm>,
    thread: Arc<Requests>,
}

struct Alarm {
    runtime: Handle,
    is_set: AtomicBool,
}

impl Watch {
    pub(super) fn start() -> std::io::Result<Self> {
        let runtime = Handle::current();
        if runtime.metrics().num_workers() == 1 {
            return Ok(Self(None));
        }
        let alarm = Arc::new(Alarm { runtime, is_set: AtomicBool::new(false) });
        Ok(Self(Some(Arc::new(Watching { alarm, thread: thread()? }))))
    }

    /// Says that a handler is about to run.
    pub(super) fn arm(&self) {
        if let Some(watching) = &self.0
            && !watching.alarm.is_set.swap(true, Ordering::AcqRel)
        {
            let _ = watching.thread.send(watching.alarm.clone());
        }
    }
}

/// The process's thread, which is started if no pipe is using one.
fn thread() -> std::io::Result<Arc<Requests>> {
    let mut current = lock(&THREAD);
    if let Some(requests) = current.upgrade() {
        return Ok(requests);
    }
    let (requests, alarms) = channel();
    std::thread::Builder::new()
        .name("compere-watch".into())
        .spawn(move || wake_workers(&alarms))?;
    let requests = Arc::new(requests);
    *current = Arc::downgrade(&requests);
    Ok(requests)
}

fn wake_workers(alarms: &Receiver<Arc<Alarm>>) {
    while let Ok(first) = alarms.recv() {
        std::thread::sleep(DELAY);
        let due: Vec<_> = std::iter::once(first).chain(alarms.try_iter()).collect();
        for alarm in due {
            alarm.is_set.store(false, Ordering::Release);
            alarm.runtime.spawn(async {});
        }
    }
}
