//! What an error's variants hold: words for people, and types for code.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

/// What went wrong: a description for people, and the error that it came from if there was one.
///
/// The words may change in any release, so code should not look at them.
#[derive(Clone)]
pub struct Cause {
    description: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl Cause {
    /// A cause that came from `source`. The description should say all that `source` does, since
    /// many programs print only that.
    pub fn new(description: impl Into<String>, source: impl Error + Send + Sync + 'static) -> Self {
        Self { description: description.into(), source: Some(Arc::new(source)) }
    }

    pub(crate) fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<String> for Cause {
    fn from(description: String) -> Self {
        Self { description, source: None }
    }
}

impl From<&str> for Cause {
    fn from(description: &str) -> Self {
        description.to_owned().into()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.description, f)
    }
}

/// How a connection, or one stream on it, ended. Text alone makes one that was
/// [`Lost`](CloseReason::Lost).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Disconnect {
    /// Who or what ended it.
    pub reason: CloseReason,
    /// The details.
    pub cause: Cause,
}

/// Who or what ended a connection or a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CloseReason {
    /// The server or the network ended it, or it broke.
    Lost,
    /// This program closed the client, which then does not connect again.
    ByClient,
    /// The pipe that the client was given has ended, and it has no way to open another.
    CannotReopen,
    /// On a pipe, the server cancelled a subscription without giving it a result.
    SubscriptionEnded,
    /// This program read a subscription so slowly that changes would have been lost.
    ReadTooSlowly,
}

impl Disconnect {
    /// An end for that `reason`.
    pub fn new(reason: CloseReason, cause: impl Into<Cause>) -> Self {
        Self { reason, cause: cause.into() }
    }
}

impl<C: Into<Cause>> From<C> for Disconnect {
    fn from(cause: C) -> Self {
        Self::new(CloseReason::Lost, cause)
    }
}

/// Which kind of time limit a call has reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeLimit {
    /// The server said nothing for too long.
    Silence,
    /// The call has used all its time.
    Total,
}
