//! The caps on memory and time under which every test here runs.

use std::alloc::System;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use cap::Cap;

/// Past this the binary aborts, with "memory allocation of N bytes failed".
#[global_allocator]
pub(crate) static MEMORY: Cap<System> = Cap::new(System, 1 << 30);

/// In real time. No test comes near it when it passes.
const TIME: Duration = Duration::from_secs(120);

/// Runs `test` on the real clock, which sockets need.
pub(crate) fn capped(test: impl AsyncFnOnce() + Send + 'static) {
    run(false, test);
}

/// Runs `test` on tokio's paused clock.
pub(crate) fn paused(test: impl AsyncFnOnce() + Send + 'static) {
    run(true, test);
}

/// Tests take turns, so all the memory is one test's on any number of cores. Another thread keeps
/// the time, since a timer of tokio's would jump with a paused clock and miss a busy loop.
fn run(is_paused: bool, test: impl AsyncFnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (alive, ended) = channel::<()>();
    let running = std::thread::spawn(move || {
        let _alive = alive;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().start_paused(is_paused).build().unwrap();
        runtime.block_on(test());
    });
    assert!(ended.recv_timeout(TIME) != Err(RecvTimeoutError::Timeout), "it ran for {TIME:?}");
    if let Err(panic) = running.join() {
        std::panic::resume_unwind(panic);
    }
}
