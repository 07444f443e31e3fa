//! How a store outside the process fails.

use std::fmt;

use compere_transport::BoxFuture;
use compere_types::ErrorObject;

/// What the methods of a store give.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Why a store could not do its work.
#[derive(Debug)]
#[non_exhaustive]
pub enum StoreError {
    /// It has no room. The text names the setting that gives it more.
    Full(&'static str),
    /// It cannot be reached. The cause goes only to the log.
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(setting) => write!(f, "it is full; raise `{setting}`"),
            Self::Unavailable(cause) => write!(f, "it is unavailable: {cause}"),
        }
    }
}

impl std::error::Error for StoreError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Full(_) => None,
            Self::Unavailable(cause) => Some(&**cause),
        }
    }
}

impl StoreError {
    /// Logs the cause, and gives the error for a client. `consequence` is its first sentence.
    pub fn refuse(&self, consequence: &str) -> ErrorObject {
        tracing::error!(error = %self, "A store failed");
        ErrorObject::internal(match self {
            Self::Full(setting) => {
                format!(
                    "{consequence} The server's store is full: try again later, or raise `{setting}`."
                )
            }
            Self::Unavailable(_) => {
                format!("{consequence} The server's store is unavailable: try again later.")
            }
        })
    }
}
