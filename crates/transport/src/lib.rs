#![doc = include_str!("../README.md")]
//!
//! An [`Exchange`] takes a call and gives its notifications, then its reply. HTTP and a server in
//! the same process have that shape. A [`Duplex`] is a pipe of whole messages, such as stdio or a
//! socket. [`drive`] turns a duplex into an exchange for a client, and [`serve`] answers a duplex
//! from an exchange.

mod drive;
mod duplex;
mod error;
mod exchange;
mod inbox;
mod lines;
mod pauses;
mod queue;
mod serve;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use drive::{Once, drive};
pub use duplex::{Duplex, Frame, single_line};
pub use error::Error;
pub use exchange::{Connect, Exchange, GAP, Hints, Incoming, Replies};
pub use futures_util::future::BoxFuture;
pub use lines::{Lines, pair};
pub use pauses::{Pause, Pauses};
pub use queue::Queue;
pub use serve::serve;

/// Locks `mutex` even if a thread panicked while holding it. The SDK runs no user code under a
/// lock, so what a lock guards is whole.
#[doc(hidden)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
