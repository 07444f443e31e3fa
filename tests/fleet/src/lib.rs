//! The programs that `cargo xtask fleet` runs, and the snippets of the pages on deploying.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/operating/deploy.md")]
mod deploy {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/operating/telemetry.md")]
mod telemetry {}
