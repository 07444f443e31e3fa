// Always in the docs, but a doctest only with the features that its example needs.
#![cfg_attr(any(not(doctest), feature = "child"), doc = include_str!("../README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "child")]
mod child;
#[cfg(feature = "child")]
mod command;
#[cfg(feature = "child")]
mod relay;
mod streams;
#[cfg(all(windows, feature = "child"))]
mod windows_program;

#[cfg(feature = "child")]
pub use command::ChildCommand;
use compere_transport::{Error, Lines, Serve};

/// What the other crates of the SDK need. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "child")]
    pub use crate::child::hurry;
}

/// Serves `server` on stdin and stdout until stdin closes. SIGTERM under a host on Unix, and Ctrl-C or
/// the closing of the console on Windows, count as that. Calls, and then background work, each get five
/// seconds to finish.
///
/// From here on, whatever else the process prints goes to stderr and whatever else reads
/// stdin finds it empty. So a stray `println!`, or a child that inherits the streams, cannot
/// corrupt the protocol.
///
/// # Errors
/// If a pipe breaks, if the host does not read the last answers, or if this process has already served on stdio.
pub async fn serve(server: impl Serve) -> Result<(), Error> {
    let (input, output) = streams::take()?;
    let outcome = server.serve(Lines::new(input, output)).await;
    server.shut_down().await;
    outcome
}
