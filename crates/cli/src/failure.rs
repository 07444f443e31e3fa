//! How a command fails, and with which exit status.

use std::process::ExitCode;

use compere_client::{Error, TimeLimit};
use serde_json::json;

use crate::terminal::{self, Out};

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) struct Failure {
    status: u8,
    /// `None` if the output has already said it.
    message: Option<String>,
}

impl Failure {
    /// The tool or a check failed, as the output shows.
    pub(crate) const SHOWN: Self = Self { status: 1, message: None };

    /// Wrong usage, or no connection.
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self { status: 2, message: Some(message.to_string()) }
    }

    pub(crate) fn report(self, out: Out) -> ExitCode {
        match self.message {
            Some(message) if out.is_json => {
                terminal::note(&json!({ "error": message }).to_string())
            }
            Some(message) => terminal::note(&format!("error: {message}")),
            None => {}
        }
        self.status.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, message) = match error {
            Error::Timeout { limit: TimeLimit::Silence, after, .. } => (
                1,
                format!("The server was silent for {after:?}. To wait longer, raise --timeout."),
            ),
            Error::Protocol(_)
            | Error::Tool(_)
            | Error::BadAnswer(_)
            | Error::Unanswered(_)
            | Error::Timeout { .. } => (1, error.to_string()),
            _ => (2, error.to_string()),
        };
        Self { status, message: Some(message) }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // The reader, such as `head`, has had all that it wants.
            std::io::ErrorKind::BrokenPipe => Self { status: 0, message: None },
            _ => Self::usage(error),
        }
    }
}

/// Whatever kept a connection from being made counts as no connection.
pub(crate) fn unconnected(error: Error) -> Failure {
    Failure { status: 2, ..error.into() }
}
