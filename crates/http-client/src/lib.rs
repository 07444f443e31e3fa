//! The HTTP transports of an MCP client: Streamable HTTP in both eras, and the old HTTP+SSE.
//!
//! A client takes a URL as it is. Use [`HttpTransport`] to add headers, or a login from
//! `compere-auth`:
//!
//! ```
//! use compere_http_client::HttpTransport;
//!
//! let server = HttpTransport::new("https://mcp.example.com/mcp").header("x-team", "blue").bearer("secret");
//! assert!(!format!("{server:?}").contains("secret"));
//! ```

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
