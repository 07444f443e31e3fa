//! How a command fails, and with which exit status.

use std::process::ExitCode;

use compere_client::{Error, TimeLimit};
use compere_types::{ErrorCode, ErrorObject};
use serde::Serialize;

use crate::arguments::each;
use crate::{flag_names, terminal};

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) struct Failure {
    status: u8,
    /// `None` if the output has already said it.
    report: Option<Box<Report>>,
}

/// An error, as `--json` prints it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    error: String,
    /// Its kind, which does not change with the wording.
    code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rpc_error: Option<ErrorObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http_status: Option<u16>,
}

impl Failure {
    /// The tool or a check failed, as the output shows.
    pub(crate) const SHOWN: Self = Self { status: 1, report: None };

    /// Wrong usage.
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self::new(2, Report::new("usage", message.to_string()))
    }

    pub(crate) fn config(error: &dyn std::error::Error) -> Self {
        Self::new(2, Report::new("config", flag_names::for_settings_in(&error.to_string())))
    }

    fn new(status: u8, report: Report) -> Self {
        Self { status, report: Some(Box::new(report)) }
    }

    pub(crate) fn message(&self) -> &str {
        self.report.as_ref().map_or("", |report| &report.error)
    }

    pub(crate) fn report(self) -> ExitCode {
        if let Some(report) = self.report {
            report.print();
        }
        self.status.into()
    }
}

impl Report {
    pub(crate) fn new(code: &'static str, error: String) -> Self {
        Self { error, code, server: None, rpc_error: None, http_status: None }
    }

    pub(crate) fn of(error: &Error) -> Self {
        let mut report = Self::new(code(error), describe(error));
        match error {
            Error::Protocol(refusal) => report.rpc_error = Some(refusal.clone()),
            Error::Status { status, .. } => report.http_status = Some(*status),
            _ => {}
        }
        report
    }

    /// The same, for one of several servers.
    pub(crate) fn about(self, server: &str) -> Self {
        let error = format!("Server '{server}' failed: {}", self.error);
        Self { error, server: Some(server.into()), ..self }
    }

    pub(crate) fn print(&self) {
        terminal::tell(self, &format!("error: {}", self.error));
    }
}

fn code(error: &Error) -> &'static str {
    match error {
        Error::Protocol(_) => "protocol",
        Error::Tool(_) => "tool",
        Error::Setup(_) => "setup",
        Error::Unreachable(_) => "unreachable",
        Error::Closed(_) | Error::SessionLost => "closed",
        Error::Exited { .. } => "exited",
        Error::Status { .. } => "http",
        Error::NoCommonVersion(_) => "revision",
        Error::BadAnswer(_) => "bad_answer",
        Error::Unanswered(_) => "unanswered",
        Error::Timeout { .. } => "timeout",
        Error::Other(cause) if cause.is::<compere_auth::Error>() => "login",
        Error::Other(cause) if cause.is::<compere_ext_tasks::TaskCancelled>() => "cancelled",
        _ => "other",
    }
}

/// `error`, in terms that a user of the command can act on.
pub(crate) fn describe(error: &Error) -> String {
    match error {
        Error::Timeout { limit: TimeLimit::Silence, after, .. } => {
            format!("The server was silent for {after:?}. To wait longer, raise --timeout.")
        }
        Error::Protocol(refusal) if refusal.code == ErrorCode::URL_ELICITATION_REQUIRED => {
            let mut message = format!("{refusal}\nOpen what follows, and then try again.");
            for page in refusal.detail("elicitations").into_iter().flat_map(each) {
                let text = |key: &str| page[key].as_str().unwrap_or_default();
                message += &format!("\n  {}\n  {}", terminal::brief(text("message")), text("url"));
            }
            message
        }
        // These are the server's own words.
        Error::Protocol(_) | Error::Tool(_) | Error::Exited { .. } | Error::Status { .. } => {
            error.to_string()
        }
        _ => flag_names::for_settings_in(&error.to_string()),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let report = Report::of(&error);
        let was_answered = matches!(
            report.code,
            "protocol" | "tool" | "bad_answer" | "unanswered" | "timeout" | "cancelled"
        );
        let cause = if let Error::Other(cause) = &error { cause.downcast_ref() } else { None };
        let was_answered =
            was_answered || matches!(cause, Some(compere_auth::Error::NotRevoked(_)));
        Self::new(if was_answered { 1 } else { 2 }, report)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            // The reader, such as `head`, has had all that it wants.
            std::io::ErrorKind::BrokenPipe => Self { status: 0, report: None },
            _ => Self::new(2, Report::new("io", error.to_string())),
        }
    }
}

/// Whatever kept a connection from being made counts as no connection.
pub(crate) fn unconnected(error: Error) -> Failure {
    Failure { status: 2, ..error.into() }
}

/// Why a text file could not be read.
pub(crate) fn unreadable(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::InvalidData => "it is not UTF-8. Save it as UTF-8".into(),
        _ => error.to_string(),
    }
}
