//! The notifications that belong to one call: progress, log messages and cancellation.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RequestId;

/// How severe a log message is, as in RFC 5424. More severe compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for debugging.
    Debug,
    /// What is going on.
    Info,
    /// Normal, but notable.
    Notice,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

wire! {
    /// The parameters of `notifications/message`.
    pub struct LogMessage {
        /// How severe it is.
        level: LogLevel,
        /// The message: any JSON value.
        #[serde(default)]
        data: Value,
    } optional {
        /// Which part of the server wrote it.
        logger: String,
    }

    /// The parameters of `logging/setLevel`.
    pub struct SetLogLevelParams {
        /// The least severe level to send.
        level: LogLevel,
    }

    /// The parameters of `notifications/progress`.
    pub struct ProgressUpdate {
        /// The token of the call.
        progress_token: RequestId,
        /// How much is done. It only grows.
        progress: f64,
    } optional {
        /// How much there is to do.
        total: f64,
        /// What is going on, for people.
        message: String,
    }

    /// The parameters of `notifications/cancelled`.
    pub struct CancelledParams {
        /// The call to stop.
        request_id: RequestId,
    } optional {
        /// Why.
        reason: String,
    }
}
