//! Counts this process's connections to servers, so that a program can wait for them before it exits.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

static COUNT: AtomicUsize = AtomicUsize::new(0);
static ALL_CLOSED: Notify = Notify::const_new();

/// Counts one connection as open, until it is dropped.
#[derive(Debug)]
pub struct OpenConnection(());

impl OpenConnection {
    /// Starts to count one.
    pub fn count() -> Self {
        COUNT.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        if COUNT.fetch_sub(1, Ordering::SeqCst) == 1 {
            ALL_CLOSED.notify_waiters();
        }
    }
}

/// Waits until every client of this process has been dropped and has finished closing.
///
/// A client that is dropped closes in the background, and a runtime that shuts down meanwhile kills
/// its child. So a program that stops on a signal drops its work, and then waits for this, within a
/// time-out of its own.
pub async fn all_closed() {
    let closed = ALL_CLOSED.notified();
    if COUNT.load(Ordering::SeqCst) > 0 {
        closed.await;
    }
}
