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
mod lines;
mod pauses;
mod queue;
mod serve;
mod watch;

pub use drive::{Once, drive};
pub use duplex::{Duplex, Frame, single_line};
pub use error::Error;
pub use exchange::{Connect, Exchange, Hints, Incoming, Replies};
pub use futures_util::future::BoxFuture;
pub use lines::{Lines, pair};
pub use pauses::{Pause, Pauses};
pub use queue::{Queue, lock};
pub use serve::serve;
