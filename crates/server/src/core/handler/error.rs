//! How a handler fails, and how much of that a client may see.

use std::any::Any;
use std::fmt;

use compere_schema::Violation;
use compere_types::{ElicitAction, ErrorObject};

use crate::core::middleware::BoxError;

/// The error of a tool. It is the same type as that of any other handler.
pub type ToolError = HandlerError;

/// The error of a tool, resource, prompt or resolver.
///
/// Only text that you write reaches the client. Any other error that passes through `?` goes to the
/// log alone, as it may hold paths or secrets. An [`ErrorObject`] becomes that protocol error.
///
/// ```
/// use compere_server::ToolError;
///
/// fn port(text: &str) -> Result<u16, ToolError> {
///     if text.is_empty() {
///         return Err(ToolError::new("Give a port.")); // The model reads this.
///     }
///     Ok(text.parse()?) // Only the log has this.
/// }
/// # assert_eq!(port("").unwrap_err().to_string(), "Give a port.");
/// ```
#[derive(Debug)]
pub struct HandlerError(pub(crate) Failure);

#[derive(Debug)]
pub(crate) enum Failure {
    Message(String),
    NotFound(String),
    Arguments(Violation),
    Declined { key: String, action: ElicitAction, has_begun: bool },
    Protocol(ErrorObject),
    Hidden(BoxError),
}

impl HandlerError {
    /// A failure that the client is told of, in these words.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Failure::Message(message.into()))
    }

    /// Says that the resource does not exist. From a tool, it is the same as [`new`](Self::new).
    pub fn not_found(message: impl Into<String>) -> Self {
        Self(Failure::NotFound(message.into()))
    }

    /// What the user did instead of accepting, if that is why a question failed.
    pub fn declined(&self) -> Option<ElicitAction> {
        match self.0 {
            Failure::Declined { action, .. } => Some(action),
            _ => None,
        }
    }

    pub(crate) fn arguments(violation: Violation) -> Self {
        Self(Failure::Arguments(violation))
    }

    pub(crate) fn panic(panic: &(dyn Any + Send)) -> Self {
        format!("it panicked: {}", panic_text(panic)).into()
    }

    /// The protocol error for a handler whose result has no `isError`. `doing` starts its message.
    pub(crate) fn into_protocol(self, doing: &str) -> ErrorObject {
        match self.0 {
            Failure::Protocol(error) => error,
            Failure::Message(message) => ErrorObject::internal(format!("{doing}: {message}")),
            Failure::Hidden(_) => {
                self.log(doing);
                ErrorObject::internal(doing)
            }
            _ => ErrorObject::invalid_params(format!("{doing}: {self}")),
        }
    }

    pub(crate) fn log(&self, doing: &str) {
        tracing::error!(cause = ?self.to_string(), "{}", doing.escape_debug());
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self(match error.into().downcast::<ErrorObject>() {
            Ok(error) => Failure::Protocol(*error),
            Err(error) => Failure::Hidden(error),
        })
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Failure::Message(message) | Failure::NotFound(message) => f.write_str(message),
            Failure::Arguments(violation) => violation.fmt(f),
            Failure::Declined { key, action, has_begun } => {
                let did = if *action == ElicitAction::Cancel { "dismissed" } else { "declined" };
                let effect = if *has_begun { "The work stopped there" } else { "Nothing was done" };
                write!(f, "The user {did} the question '{key}'. {effect}.")
            }
            Failure::Protocol(error) => error.fmt(f),
            Failure::Hidden(error) => {
                error.fmt(f)?;
                std::iter::successors(error.source(), |error| error.source())
                    .try_for_each(|cause| write!(f, ": {cause}"))
            }
        }
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

pub(crate) fn log_panic(panic: &(dyn Any + Send)) {
    HandlerError::panic(panic).log("A call failed");
}
