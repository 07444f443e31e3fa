//! Runs the Rust snippets of the README and the docs as tests.

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/asking.md")]
mod asking {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/clients.md")]
mod clients {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/limits.md")]
mod limits {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sealed-state.md")]
mod sealed_state {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/servers.md")]
mod servers {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/transports.md")]
mod transports {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/hosts.md")]
mod hosts {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/extending.md")]
mod extending {}

#[cfg(all(doctest, unix))]
#[doc = include_str!("../../../docs/custom-transports.md")]
mod custom_transports {}
