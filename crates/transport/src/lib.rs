#![doc = include_str!("../README.md")]
//!
//! An [`Exchange`] takes a call and gives its notifications, then its reply. HTTP and a server in
//! the same process have that shape. A [`Duplex`] is a pipe of whole messages, such as stdio or a
//! socket. [`drive`] turns a duplex into an exchange for a client, and [`serve`] has a server
//! answer one.

mod abort_on_drop;
mod cause;
#[cfg(windows)]
mod console;
mod drive;
mod duplex;
mod error;
mod exchange;
mod heavy;
mod inbox;
mod lines;
mod open;
mod pauses;
mod queue;
mod serve;
mod taps;
pub mod tolerance;

pub use cause::{Cause, CloseReason, Disconnect, TimeLimit};
pub use drive::drive;
pub use duplex::{Duplex, Frame, single_line};
pub use error::Error;
pub use exchange::{Connect, Exchange, GAP, Hints, Incoming, Replies};
pub use futures_util::future::BoxFuture;
pub use lines::{Lines, pair};
pub use open::all_closed;
pub use pauses::{Pause, Pauses};
pub use serve::{Serve, serve};

/// What the other crates of the SDK need. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    use std::sync::{Mutex, MutexGuard, PoisonError};

    pub use crate::abort_on_drop::AbortOnDrop;
    #[cfg(windows)]
    pub use crate::console::console_event;
    pub use crate::drive::Once;
    pub use crate::error::status_hides_era;
    pub use crate::heavy::{HEAVY, off_runtime, off_runtime_if_heavy};
    pub use crate::open::OpenConnection;
    pub use crate::queue::Queue;
    pub use crate::taps::Taps;

    /// Locks `mutex` even if a thread panicked while holding it. The SDK runs no user code under a
    /// lock, so what a lock guards is whole.
    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
