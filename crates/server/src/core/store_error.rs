//! How a store outside the process fails.

use compere_transport::BoxFuture;
use compere_types::ErrorObject;

/// What the methods of a store give.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Why a store could not do its work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It has no room. The text names the setting that gives it more.
    #[error("it is full; raise `{0}`")]
    Full(&'static str),
    /// It cannot be reached. The cause goes only to the log.
    #[error("it is unavailable: {0}")]
    Unavailable(#[source] Box<dyn std::error::Error + Send + Sync>),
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
