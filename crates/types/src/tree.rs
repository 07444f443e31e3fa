//! Bounds what a peer's JSON may grow to when it is decoded.
//!
//! Text is compact, and a tree of `Value`s is not: `{"a":0}` takes a hundred times its length. So a
//! peer's JSON stays text where it can, and its parts are counted before it becomes anything else.

use serde::Deserialize;
use serde::de::Error;

use crate::RawJson;
use crate::jsonrpc::outline::structure;

/// What a tree takes for an object, with its index, and for any other part.
const OBJECT: usize = 512;
const PART: usize = 128;

/// How many bytes the tree of some JSON may take, beyond three times the length of its text.
///
/// ```
/// use compere_types::{RawJson, TreeLimit};
/// use serde_json::{Value, json};
///
/// let rows = RawJson::from(Value::from(vec![json!({ "a": 0 }); 20_000]));
/// assert!(rows.decode_within::<Value>(TreeLimit::REQUEST).is_err());
/// assert!(rows.decode_within::<Value>(TreeLimit::RESULT).is_ok());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TreeLimit(usize);

impl TreeLimit {
    /// 4 MiB, for what a client sends: some 5,000 small objects.
    pub const REQUEST: Self = Self(4 << 20);
    /// 32 MiB, for what a server sends.
    pub const RESULT: Self = Self(32 << 20);
    /// 128 MiB, for a page of a list, since the schemas of tools are trees.
    pub const LIST: Self = Self(128 << 20);

    /// Whether the tree of `json` would be within the limit.
    pub fn allows(self, json: &str) -> bool {
        json.len().saturating_mul(OBJECT) <= self.0 || Self::excess(json) <= self.0
    }

    /// Takes what the tree of `json` needs out of the limit, if that much is left.
    pub fn take(&mut self, json: &str) -> bool {
        let left = self.0.checked_sub(Self::excess(json));
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }

    /// As [`allows`](Self::allows), with the error for a peer.
    pub fn check(self, json: &str) -> serde_json::Result<()> {
        if self.allows(json) {
            return Ok(());
        }
        Err(Error::custom(format!(
            "it has too many parts, which would take more than {} MiB. Send bulk data as a string, \
             as arguments or as structured content",
            self.0 >> 20
        )))
    }

    /// The limit, in bytes.
    pub fn bytes(self) -> usize {
        self.0
    }

    /// The bytes that the tree of `json` would take, beyond three times its length.
    pub fn excess(json: &str) -> usize {
        let size = |byte| match byte {
            b'{' => OBJECT,
            b'[' | b',' | b':' => PART,
            _ => 0,
        };
        // The tree's strings take the text's length once.
        structure(json.as_bytes())
            .map(|(byte, _)| size(byte))
            .sum::<usize>()
            .saturating_sub(2 * json.len())
    }
}

impl RawJson {
    /// Deserialises a peer's text into a type that may hold `Value`s, unless it is past `limit`.
    pub fn decode_within<'a, T: Deserialize<'a>>(
        &'a self,
        limit: TreeLimit,
    ) -> serde_json::Result<T> {
        limit.check(self.as_str())?;
        self.decode()
    }

    /// How many arrays and objects lie inside each other, at the most.
    pub fn depth(&self) -> usize {
        structure(self.as_str().as_bytes()).map(|(_, depth)| depth).max().unwrap_or(0)
    }
}
