//! Lets an author's own error type say what a client is told.

use std::any::TypeId;
use std::error::Error;
use std::sync::Mutex;

use compere_transport::__private::lock;

use super::HandlerError;
use crate::core::Call;

/// An error type that decides what the model is told. Any other error is hidden, and goes only to the
/// log.
///
/// A server learns of the type from any `#[tool]`, `#[resource]` or `#[prompt]` that returns it, or
/// from [`error_type`](crate::ServerBuilder::error_type). From then on it is asked wherever it turns
/// up: after a `?` into a `ToolError`, inside `anyhow`, or as the source of another error.
///
/// ```
/// use compere_server::{ExplainError, ToolError, tool};
///
/// #[derive(Debug, thiserror::Error)]
/// enum ShopError {
///     #[error("There is no order {0}.")]
///     NoOrder(u32),
///     #[error("the disk failed")]
///     Disk(#[from] std::io::Error),
/// }
///
/// impl ExplainError for ShopError {
///     fn explain(&self) -> Option<ToolError> {
///         match self {
///             Self::NoOrder(_) => Some(ToolError::not_found(self.to_string())),
///             Self::Disk(_) => None,
///         }
///     }
/// }
///
/// /// Cancels an order.
/// #[tool]
/// async fn cancel(id: u32) -> Result<(), ShopError> {
///     Err(ShopError::NoOrder(id))
/// }
/// ```
pub trait ExplainError: Error + Send + Sync + 'static {
    /// What the client gets in place of this error. With `None` it stays hidden.
    fn explain(&self) -> Option<HandlerError>;
}

/// Gives what an error explains, or `None` if the error is of another type.
type Explain = fn(&(dyn Error + 'static)) -> Option<Option<HandlerError>>;

/// One type that implements [`ExplainError`].
#[derive(Debug, Clone, Copy)]
pub struct ErrorType {
    id: fn() -> TypeId,
    explain: Explain,
}

impl ErrorType {
    pub(crate) const fn of<E: ExplainError>() -> Self {
        Self { id: TypeId::of::<E>, explain: |error| error.downcast_ref::<E>().map(E::explain) }
    }
}

/// The types that one server knows.
#[derive(Default)]
pub(crate) struct ErrorTypes(Mutex<Vec<ErrorType>>);

impl ErrorTypes {
    pub(crate) fn add(&self, new: ErrorType) {
        let mut known = lock(&self.0);
        if known.iter().all(|old| (old.id)() != (new.id)()) {
            known.push(new);
        }
    }

    /// The outermost error of a known type decides.
    fn explain(&self, error: &HandlerError) -> Option<HandlerError> {
        // A copy, since an author's code must not run under the lock.
        let known = lock(&self.0).clone();
        error.causes().find_map(|cause| known.iter().find_map(|ty| (ty.explain)(cause)))?
    }
}

impl Call {
    /// The error that this call's handler failed with, hidden or not. A layer asks after `next.run`.
    pub fn failure(&self) -> Option<HandlerError> {
        lock(&self.outbox.facts().failure).as_deref().cloned()
    }

    /// Keeps `error` for the layers, and gives the one that the client is to be told of.
    pub(crate) fn fail(&self, error: HandlerError) -> HandlerError {
        let told = self.core().settings.error_types.explain(&error);
        // A source may pass on the failure of an item that it has run, whose cause is the better.
        lock(&self.outbox.facts().failure).get_or_insert_with(|| Box::new(error.clone()));
        told.unwrap_or(error)
    }
}
