#![doc = include_str!("../README.md")]
//!
//! In the other direction, a server can name a URL inside its client's network. [`UrlPolicy`] says
//! which of those a client may visit.

mod gate;
mod guard;
mod layer;
mod outbound;
mod pattern;

pub use gate::{AccessWatch, Gate, IntoGate};
pub use guard::{Guard, GuardBuilder, GuardError, Refusal};
pub use layer::Guarded;
pub use outbound::{Blocked, UrlPolicy};

/// What the other crates of the SDK need. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::outbound::{is_loopback_host, literal_address};
}
