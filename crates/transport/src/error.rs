//! The ways in which a call can fail. Transports and the client share one flat list.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use compere_types::{ErrorCode, ErrorObject, ToolFailed};

use crate::{Cause, CloseReason, Disconnect, TimeLimit};

/// Why a call, or a connection, failed. Match on its variants and their fields; its text is only for
/// people. [`source`](std::error::Error::source) gives the error that it came from, such as an
/// `io::Error`.
#[derive(Clone)]
#[non_exhaustive]
pub enum Error {
    /// The server answered with a protocol error.
    Protocol(ErrorObject),
    /// A tool reported a failure, and the caller made that an error.
    Tool(ToolFailed),
    /// The client, its transport or a call's parameters are wrong, or the server cannot be started.
    Setup(Cause),
    /// The server could not be reached, so it has not seen the call.
    Unreachable(Cause),
    /// The connection ended. The server may or may not have acted on the call.
    Closed(Disconnect),
    /// The server's process ended.
    Exited {
        /// How it ended.
        status: ExitStatus,
        /// The last that it wrote to stderr.
        stderr: String,
    },
    /// An HTTP refusal that is not JSON-RPC.
    #[non_exhaustive]
    Status {
        /// The HTTP status.
        status: u16,
        /// The start of the body.
        body: String,
    },
    /// The server does not know the legacy session, so it has not acted on the call.
    SessionLost,
    /// The client and the server have no revision in common.
    NoCommonVersion(Cause),
    /// The server's message cannot be read, breaks the protocol, or is past a limit.
    BadAnswer(Cause),
    /// The server asked a question that the client has no handler for, or whose handler failed.
    Unanswered(ErrorObject),
    /// The call took too long, and was cancelled.
    #[non_exhaustive]
    Timeout {
        /// Which kind of limit was reached.
        limit: TimeLimit,
        /// How long that limit is.
        after: Duration,
        /// The name of its setting.
        setting: &'static str,
    },
    /// A failure of a transport's, a layer's or an extension's own kind. It can be downcast.
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// An [`Error::Setup`].
    pub fn setup(cause: impl Into<Cause>) -> Self {
        Self::Setup(cause.into())
    }

    /// An [`Error::BadAnswer`].
    pub fn bad_answer(cause: impl Into<Cause>) -> Self {
        Self::BadAnswer(cause.into())
    }

    /// An [`Error::Closed`].
    pub fn closed(reason: CloseReason, cause: impl Into<Cause>) -> Self {
        Self::Closed(Disconnect::new(reason, cause))
    }

    /// An [`Error::Status`].
    pub fn status(status: u16, body: impl Into<String>) -> Self {
        Self::Status { status, body: body.into() }
    }

    /// An [`Error::Timeout`].
    pub fn timeout(limit: TimeLimit, after: Duration, setting: &'static str) -> Self {
        Self::Timeout { limit, after, setting }
    }

    /// Whether the same request may work if it is tried again after a pause. The SDK's own retries
    /// all follow this rule.
    ///
    /// It does not say that trying again is safe. Except after [`Unreachable`](Self::Unreachable),
    /// the server may have acted, so repeat only a request that does no harm twice.
    ///
    /// ```
    /// use compere_transport::Error;
    ///
    /// assert!(Error::status(503, "Restarting").is_transient());
    /// assert!(!Error::status(403, "Forbidden").is_transient());
    /// ```
    pub fn is_transient(&self) -> bool {
        match self {
            // The next call starts another child.
            Self::Unreachable(_) | Self::Exited { .. } => true,
            Self::Closed(disconnect) => {
                !matches!(disconnect.reason, CloseReason::ByClient | CloseReason::CannotReopen)
            }
            Self::Status { status, .. } => matches!(status, 408 | 409 | 429 | 500 | 502..),
            Self::Timeout { limit, .. } => *limit == TimeLimit::Silence,
            // This is how a server says that it is full, or that its store is down.
            Self::Protocol(error) => error.code == ErrorCode::INTERNAL_ERROR,
            _ => false,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protocol(error) => error.fmt(f),
            Self::Tool(failure) => failure.fmt(f),
            Self::Setup(cause) => cause.fmt(f),
            Self::Unreachable(cause) => write!(f, "Cannot reach the server: {cause}"),
            Self::Closed(disconnect) => write!(f, "Connection closed: {}", disconnect.cause),
            Self::Exited { status, stderr } => {
                write!(f, "The server process ended ({status}). The end of its stderr:\n{stderr}")
            }
            Self::Status { status, body } => {
                let advice = advice(*status);
                write!(f, "Server returned an error response: HTTP {status}: {body}{advice}")
            }
            Self::SessionLost => f.write_str("Session not found"),
            Self::NoCommonVersion(cause) => write!(f, "No protocol version in common: {cause}"),
            Self::BadAnswer(cause) => write!(f, "The server's answer cannot be used: {cause}"),
            Self::Unanswered(error) => f.write_str(&error.message),
            Self::Timeout { after, setting, .. } => {
                write!(f, "The call timed out after {after:?}. To wait longer, raise `{setting}`.")
            }
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    // A `main` that returns this, and an `unwrap`, print it with `Debug`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Setup(cause)
            | Self::Unreachable(cause)
            | Self::NoCommonVersion(cause)
            | Self::BadAnswer(cause)
            | Self::Closed(Disconnect { cause, .. }) => cause.source(),
            Self::Other(error) => error.source(),
            _ => None,
        }
    }
}

impl From<ToolFailed> for Error {
    fn from(failure: ToolFailed) -> Self {
        Self::Tool(failure)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::closed(CloseReason::Lost, Cause::new(error.to_string(), error))
    }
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
