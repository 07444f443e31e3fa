//! The way into a server, for those who write a transport.
//!
//! Most transports need none of this: a [`Server`](crate::Server) is a
//! [`Connect`](compere_transport::Connect), which `compere_transport::serve` puts on any pipe.
//! HTTP has no connection to keep a handshake on, and so uses these parts itself.

mod back_channel;
mod connection;
mod keeper;
mod modern;
mod notified;
mod row;
mod running;
mod session;
mod shared_log;
mod table;

use http::{Extensions, HeaderMap};

pub use self::keeper::Keeper;
pub use self::modern::{call_modern, is_modern};
pub use self::notified::notify_modern;
pub use self::running::{Event, Running};
pub use self::session::Session;
pub use self::shared_log::SharedLog;
pub(crate) use self::table::{SessionKey, Table};

/// What came with a request, outside its JSON.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Envelope {
    /// The HTTP headers.
    pub headers: HeaderMap,
    /// Values that layers attached, a `Principal` among them.
    pub extensions: Extensions,
    /// If nothing can be sent to the client before the reply, the reason, for the log.
    pub no_back_channel: Option<&'static str>,
}
