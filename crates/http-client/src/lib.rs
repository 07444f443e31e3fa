#![doc = include_str!("../README.md")]

mod authorize;
mod call;
mod endpoint;
mod events;
mod exchange;
mod old_sse;
mod sse;
mod transport;

pub use authorize::{Authorizer, Outgoing};
/// The HTTP library, for [`HttpTransport::with_client`].
pub use reqwest;
pub use transport::HttpTransport;
