//! JSON-RPC errors, and the ones that the protocol defines.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ClientCapabilities, ErrorData, JsonObject, RawJson, TreeLimit, Versions, excerpt};

/// The code of a JSON-RPC error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ErrorCode(pub i64);

impl ErrorCode {
    /// The text is not JSON.
    pub const PARSE_ERROR: Self = Self(-32700);
    /// The JSON is not a valid request.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The method does not exist, or not in this revision.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The parameters are wrong. Modern revisions also use it for a missing resource.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The receiver failed.
    pub const INTERNAL_ERROR: Self = Self(-32603);
    /// A missing resource, in legacy revisions.
    pub const RESOURCE_NOT_FOUND: Self = Self(-32002);
    /// HTTP headers are missing, or disagree with the body.
    pub const HEADER_MISMATCH: Self = Self(-32020);
    /// The call needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: Self = Self(-32021);
    /// The server does not speak the request's revision.
    pub const UNSUPPORTED_VERSION: Self = Self(-32022);
    /// The user must visit a URL first. Only 2025-11-25 has it.
    pub const URL_ELICITATION_REQUIRED: Self = Self(-32042);

    /// Whether only a modern server sends this code.
    pub fn is_modern(self) -> bool {
        matches!(self, Self::HEADER_MISMATCH | Self::MISSING_CAPABILITY | Self::UNSUPPORTED_VERSION)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A protocol error: the `error` member of a response.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorObject {
    /// What kind of error it is.
    pub code: ErrorCode,
    /// What went wrong.
    #[serde(default)]
    pub message: String,
    /// Details.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<ErrorData>,
    /// Fields that this release does not know.
    #[serde(flatten)]
    pub extra: Box<JsonObject>,
}

impl fmt::Display for ErrorObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for ErrorObject {}

impl ErrorObject {
    /// Makes an error.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, extra: Box::default() }
    }

    /// Reads the `error` of a response, and keeps its details as text.
    pub(crate) fn read(text: &RawJson) -> serde_json::Result<Self> {
        let mut members = text.members()?;
        let data = members.remove("data").filter(|data| !data.is_null());
        Ok(Self {
            data: data.map(ErrorData::from),
            ..members.to_json().decode_within(TreeLimit::REQUEST)?
        })
    }

    /// Adds details.
    #[must_use]
    pub fn data(mut self, data: Value) -> Self {
        self.data = Some(data.into());
        self
    }

    /// One member of the details.
    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.data.as_ref()?.get(key)
    }

    pub(crate) fn parse(reason: impl fmt::Display) -> Self {
        Self::new(ErrorCode::PARSE_ERROR, format!("Parse error: {reason}"))
    }

    /// Error -32600.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// Error -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// Error -32602, for parameters that do not decode.
    pub fn undecodable_params(error: &serde_json::Error) -> Self {
        Self::invalid_params(format!("Invalid params: {}", crate::describe_json_error(error)))
    }

    /// Error -32603.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, message)
    }

    /// Error -32603, for a caller who must wait for `retry_after`. Over HTTP it becomes a 429.
    pub fn rate_limited(message: impl fmt::Display, retry_after: Duration) -> Self {
        let seconds =
            retry_after.as_secs().saturating_add(u64::from(retry_after.subsec_nanos() > 0)).max(1);
        Self::internal(format!("{message} Try again in {seconds} s."))
            .data(json!({ "reason": "rate_limited", "retryAfterSeconds": seconds }))
    }

    /// How long to wait, if this is [`rate_limited`](Self::rate_limited).
    pub fn retry_after(&self) -> Option<Duration> {
        self.detail("retryAfterSeconds")?.as_u64().map(Duration::from_secs)
    }

    /// Error -32601. `data` names the method, and the revisions that have it if there are any.
    pub fn method_not_found(method: &str, available_in: Option<Versions>) -> Self {
        let mut data = json!({ "method": excerpt(method) });
        if let Some(versions) = available_in {
            data["availableIn"] = json!(versions);
        }
        Self::new(ErrorCode::METHOD_NOT_FOUND, "Method not found").data(data)
    }

    /// A missing resource. A server sends it to a modern client as -32602.
    pub fn resource_not_found(uri: &str, message: impl Into<String>) -> Self {
        Self::new(ErrorCode::RESOURCE_NOT_FOUND, message).data(json!({ "uri": uri }))
    }

    /// Whether this reports a missing resource, in either era's form.
    pub fn is_resource_not_found(&self) -> bool {
        self.code == ErrorCode::RESOURCE_NOT_FOUND
            || self.code == ErrorCode::INVALID_PARAMS && self.detail("uri").is_some()
    }

    /// Error -32020.
    pub fn header_mismatch(reason: impl fmt::Display) -> Self {
        Self::new(ErrorCode::HEADER_MISMATCH, format!("Header mismatch: {reason}"))
    }

    /// Error -32021: `needed_by` needs the capability called `what`, which is `required`.
    pub fn missing_capability(what: &str, needed_by: &str, required: &ClientCapabilities) -> Self {
        let message =
            format!("Client did not declare the {what} capability required by {needed_by}");
        Self::new(ErrorCode::MISSING_CAPABILITY, message)
            .data(json!({ "requiredCapabilities": required }))
    }

    /// Error -32022. The message lists the revisions too, as it is all that an old client shows.
    pub fn unsupported_version(requested: &str, supported: Versions) -> Self {
        let requested = excerpt(requested);
        let message =
            format!("Unsupported protocol version '{requested}'; this server speaks {supported}");
        Self::new(ErrorCode::UNSUPPORTED_VERSION, message)
            .data(json!({ "supported": supported, "requested": requested }))
    }
}
