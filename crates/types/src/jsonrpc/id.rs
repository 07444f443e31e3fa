//! Request ids and progress tokens, which go back exactly as they came.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use crate::RawJson;

/// The id of a request, or a progress token. `7` and `"7"` are different ids.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum RequestId {
    /// A number.
    Number(Number),
    /// A string.
    String(String),
}

impl RequestId {
    /// Reads an id, unless it is neither a string nor a number that can be repeated exactly.
    pub fn from_raw(raw: &RawJson) -> Option<Self> {
        Self::from_text(raw.as_str())
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        if let Ok(number) = text.parse::<u64>() {
            return Some(number.into());
        }
        if text.starts_with('"') {
            return serde_json::from_str(text).ok().map(Self::String);
        }
        let number: Number = text.parse().ok()?;
        (number.to_string() == text).then_some(Self::Number(number))
    }
}

impl From<u64> for RequestId {
    fn from(number: u64) -> Self {
        Self::Number(number.into())
    }
}

impl From<String> for RequestId {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<&RequestId> for Value {
    fn from(id: &RequestId) -> Self {
        match id {
            RequestId::Number(number) => number.clone().into(),
            RequestId::String(text) => text.as_str().into(),
        }
    }
}

impl From<&RequestId> for RawJson {
    fn from(id: &RequestId) -> Self {
        Value::from(id).into()
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::String(text) => write!(f, "{:?}", crate::excerpt(text)),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Number(number) => Ok(Self::Number(number)),
            Value::String(text) => Ok(Self::String(text)),
            _ => Err(serde::de::Error::custom("an id must be a string or a number")),
        }
    }
}
