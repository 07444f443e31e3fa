#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod arguments;
mod canonical;
mod chains;
mod checker;
mod convert;
mod decode;
mod explain;
mod form;
#[cfg(feature = "time")]
mod iso;
#[cfg(feature = "validation")]
mod library;
mod marks;
mod merged;
mod nulls;
mod parameter;
mod parted;
mod patch;
mod portable;
mod probe;
mod validator;

use std::fmt;

pub use arguments::ArgumentSchema;
pub use canonical::canonical;
pub use convert::{convert, resolve_aliases};
pub use decode::decode;
pub use form::form_schema;
#[cfg(feature = "time")]
pub use iso::Iso;
pub use patch::Patch;
pub use portable::{UnknownKeys, check_input_root, input_schema, output_schema};
pub use schemars::{self, JsonSchema};
pub use validator::{Formats, Validator};

/// What the other crates of the SDK need. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::parameter::{NotWrapped, Parameter, Sent};
    pub use crate::parted::Parted;
}

/// A schema that cannot be used, and the rule that it breaks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaError(String);

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SchemaError {}

/// How a value breaks its schema: the path, what was expected and what came.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation(String);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Violation {}

/// The candidate that `name` is most likely a slip for, if any is close.
///
/// ```
/// assert_eq!(compere_schema::nearest("dryrun", ["path", "dry_run"]), Some("dry_run"));
/// assert_eq!(compere_schema::nearest("colour", ["path", "dry_run"]), None);
/// ```
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > 128 {
        return None;
    }
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_part = name.len().min(candidate.len()) >= 3
            && (name.contains(&candidate) || candidate.contains(&name));
        strsim::normalized_damerau_levenshtein(&name, &candidate) + if is_part { 0.3 } else { 0.0 }
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// The schema that a local `$ref` names.
fn resolve<'a>(
    root: &'a compere_types::JsonObject,
    reference: &serde_json::Value,
) -> Option<&'a compere_types::JsonObject> {
    match reference.as_str()?.strip_prefix('#')? {
        "" => Some(root),
        pointer => at_pointer(root, pointer)?.as_object(),
    }
}

/// The value at a JSON pointer that is not empty.
fn at_pointer<'a>(
    root: &'a compere_types::JsonObject,
    pointer: &str,
) -> Option<&'a serde_json::Value> {
    let pointer = pointer.strip_prefix('/')?;
    let (first, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    root.get(&first.replace("~1", "/").replace("~0", "~"))?.pointer(rest)
}

/// Whether `schema` lists `key` as required.
fn requires(schema: &compere_types::JsonObject, key: &str) -> bool {
    let required = schema.get("required").and_then(serde_json::Value::as_array);
    required.is_some_and(|required| required.iter().any(|name| name == key))
}
