//! Runs the snippets of the two pages on authorization.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/logging-in.md")]
mod logging_in {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/protecting-a-server.md")]
mod protecting_a_server {}
