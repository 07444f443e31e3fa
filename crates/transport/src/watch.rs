//! Keeps a pipe read while a handler computes without yielding.
//!
//! tokio has one worker wait for input, and that worker runs what the input starts. If it is then
//! kept busy, the others sleep on and nobody reads. Any new task wakes one, which takes over.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use tokio::runtime::Handle;

/// The longest that a busy handler keeps input unread.
const DELAY: Duration = Duration::from_millis(10);

/// A thread that wakes a spare worker shortly after a handler has run. It ends with its last clone.
#[derive(Clone)]
pub(crate) struct Watch(SyncSender<()>);

impl Watch {
    pub(crate) fn start() -> std::io::Result<Self> {
        let (runtime, (armed, rounds)) = (Handle::current(), sync_channel(1));
        if runtime.metrics().num_workers() > 1 {
            std::thread::Builder::new().name("compere-watch".into()).spawn(move || {
                for () in rounds {
                    std::thread::sleep(DELAY);
                    runtime.spawn(async {});
                }
            })?;
        }
        Ok(Self(armed))
    }

    /// Says that a handler is about to run.
    pub(crate) fn arm(&self) {
        // If the channel is full, a wake-up is already due.
        let _ = self.0.try_send(());
    }
}
