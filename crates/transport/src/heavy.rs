//! Keeps long work off the async workers, so that other calls go on beside it.

use tracing::Span;

use crate::abort_on_drop::AbortOnDrop;

/// Work on a text of more bytes than this would keep an async worker from other calls.
pub const HEAVY: usize = 64 << 10;

/// Runs `work` on a thread of the blocking pool. If it panics, so does the caller.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = Span::current();
    // Work that is cancelled while it waits for a thread never starts.
    let job = AbortOnDrop(tokio::task::spawn_blocking(move || span.in_scope(work)));
    match job.await {
        Ok(output) => output,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(_) => std::future::pending().await,
        },
    }
}

/// Runs `work` on a text of that many `bytes`: here if it is short, and else [`off_runtime`].
pub async fn off_runtime_if_heavy<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    // Boxed, so that light work does not carry the room for this.
    if bytes > HEAVY { Box::pin(off_runtime(work)).await } else { work() }
}
