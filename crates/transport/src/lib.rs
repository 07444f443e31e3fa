//! The two shapes that an MCP transport can have, and the drivers between them.
//!
//! An [`Exchange`] takes a call and gives its notifications, then its reply. HTTP and a server in
//! the same process have that shape. A [`Duplex`] is a pipe of whole messages, such as stdio or a
//! socket. [`drive`] turns a duplex into an exchange for a client, and [`serve`] answers a duplex
//! from an exchange.
//!
//! ```
//! use compere_transport::{Duplex, Frame, pair};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), compere_transport::Error> {
//! let (near, far) = pair();
//! near.send(&["{}".to_owned()]).await?;
//! assert!(matches!(far.receive(1024).await?, Some(Frame::Whole(bytes)) if bytes == "{}"));
//! # Ok(())
//! # }
//! ```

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
