//! The details of a protocol error, which are kept as their sender wrote them.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{RawJson, TreeLimit};

/// The `data` of an [`ErrorObject`](crate::ErrorObject). It derefs to a [`Value`], and is passed on as
/// the text that it came in.
#[derive(Clone)]
pub struct ErrorData(Box<Forms>);

#[derive(Clone)]
struct Forms {
    text: RawJson,
    tree: OnceLock<Value>,
}

impl Deref for ErrorData {
    type Target = Value;

    /// Gives `null` for what a `Value` cannot hold, such as the number 1e400, or what is past
    /// [`TreeLimit::RESULT`].
    fn deref(&self) -> &Value {
        self.0.tree.get_or_init(|| self.0.text.decode_within(TreeLimit::RESULT).unwrap_or_default())
    }
}

impl From<RawJson> for ErrorData {
    fn from(text: RawJson) -> Self {
        Self(Box::new(Forms { text, tree: OnceLock::new() }))
    }
}

impl From<Value> for ErrorData {
    fn from(value: Value) -> Self {
        RawJson::from(value).into()
    }
}

impl PartialEq for ErrorData {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for ErrorData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

impl Serialize for ErrorData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ErrorData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RawJson::deserialize(deserializer).map(Self::from)
    }
}
