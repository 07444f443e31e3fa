//! The ways in which a call can fail. Transports and the client share one flat list.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use compere_types::{ErrorObject, ToolFailed};

/// Why a call, or a connection, failed.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server answered with a protocol error.
    #[error("{0}")]
    Protocol(ErrorObject),
    /// A tool reported a failure, and the caller made that an error.
    #[error(transparent)]
    Tool(#[from] ToolFailed),
    /// The client, its transport or a call's parameters are wrong, or the server cannot be started.
    #[error("{0}")]
    Setup(String),
    /// The server could not be reached, so it has not seen the call.
    #[error("Cannot reach the server: {0}")]
    Unreachable(String),
    /// The connection ended. The server may or may not have acted on the call.
    #[error("Connection closed: {0}")]
    Closed(String),
    /// The server's process ended.
    #[error("The server process ended ({status}). The end of its stderr:\n{stderr}")]
    Exited {
        /// How it ended.
        status: ExitStatus,
        /// The last that it wrote to stderr.
        stderr: String,
    },
    /// An HTTP refusal that is not JSON-RPC.
    #[error("Server returned an error response: HTTP {status}: {body}{}", advice(*status))]
    Status {
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        body: String,
    },
    /// The server does not know the legacy session, so it has not acted on the call.
    #[error("Session not found")]
    SessionLost,
    /// The client and the server have no revision in common.
    #[error("No protocol version in common: {0}")]
    NoCommonVersion(String),
    /// The server's message cannot be read, breaks the protocol, or is past a limit.
    #[error("The server's answer cannot be used: {0}")]
    BadAnswer(String),
    /// The server asked a question that the client has no handler for, or whose handler failed.
    #[error("{}", .0.message)]
    Unanswered(ErrorObject),
    /// The call took too long, and was cancelled.
    #[error("The call timed out after {after:?}. To wait longer, raise `{setting}`.")]
    Timeout {
        /// The limit that was reached.
        after: Duration,
        /// The name of its setting.
        setting: &'static str,
    },
    /// A failure of a transport's own kind.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

/// Whether an HTTP status comes from something in front of the server, such as a login, a rate
/// limit or an outage. It then says nothing about which revisions the server speaks.
pub fn status_hides_era(status: u16) -> bool {
    matches!(status, 300..=399 | 401 | 403 | 407 | 408 | 429 | 502..=504)
}

fn advice(status: u16) -> &'static str {
    match status {
        300..=399 => {
            ". Only 307 and 308 within the same origin are followed, so connect to the new URL \
             yourself"
        }
        421 => {
            ". The server's host allowlist does not have the host in this URL; its operator must \
             add it"
        }
        _ => "",
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Closed(error.to_string())
    }
}

impl fmt::Debug for Error {
    // A `main` that returns this, and an `unwrap`, print it with `Debug`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
