#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod authorize;
mod call;
mod cookies;
mod endpoint;
mod events;
mod exchange;
mod misplaced;
mod old_sse;
mod pool;
mod sse;
mod transport;

pub use authorize::{Authorizer, UnsignedRequest};
/// The HTTP library, for [`HttpTransport::with_client`].
pub use reqwest;
pub use transport::HttpTransport;

/// What the other crates of the SDK need. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::pool::client_builder;
}
