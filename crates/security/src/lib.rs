//! A Host and Origin guard for any tower HTTP service, and a policy for the URLs that a peer names.
//!
//! A web page can point its own name at 127.0.0.1, and so reach a local server through the
//! visitor's browser. The request then still carries the page's name in `Host`, and the guard
//! refuses it.
//!
//! ```
//! use compere_security::Guard;
//!
//! let guard = Guard::builder().public_url("https://mcp.example.com/mcp").build()?;
//! let to = |host| http::Request::builder().header("host", host).body(()).unwrap();
//! assert!(guard.check(&to("mcp.example.com")).is_ok());
//! assert!(guard.check(&to("localhost:8000")).is_ok());
//! assert_eq!(guard.check(&to("evil.example")).unwrap_err().status(), 421);
//! # Ok::<(), compere_security::GuardError>(())
//! ```
//!
//! In the other direction, a server can name a URL inside its client's network. [`UrlPolicy`] says
//! which of those a client may visit.

mod gate;
mod guard;
mod layer;
mod outbound;
mod pattern;

pub use gate::{Gate, IntoGate};
pub use guard::{Guard, GuardBuilder, GuardError, Refusal};
pub use layer::Guarded;
pub use outbound::{Blocked, UrlPolicy, is_loopback_host};
