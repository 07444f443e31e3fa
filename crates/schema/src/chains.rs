//! Keeps a schema's references from overflowing the stack.
//!
//! A check recurses once for each schema that leads to another for the same value, and may do
//! so again at every level of that value. A peer chooses both.

use std::collections::HashMap;

use compere_types::JsonObject;
use serde_json::Value;

use crate::{SchemaError, resolve};

const LONGEST: usize = 64;
/// The chains of all the levels of a value, in all. This fits a 2 MiB stack in a debug build.
const MOST_IN_ALL: usize = 1024;
/// No JSON that is read nests deeper than this.
const DEEPEST: usize = 128;
pub(crate) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Where a reference leads, if that is certain without knowing anchors, base URIs or escapes.
pub(crate) fn target<'a>(
    root: &'a JsonObject,
    keyword: &str,
    reference: &Value,
) -> Option<&'a JsonObject> {
    let is_plain = keyword == "$ref" && !reference.as_str()?.contains(['%', '~']);
    resolve(root, reference).filter(|_| is_plain)
}

/// Every object in `root`, since a pointer can make a schema of any.
pub(crate) fn objects(root: &JsonObject) -> Vec<&JsonObject> {
    let mut found = vec![root];
    let mut open = Vec::from_iter(root.values());
    while let Some(value) = open.pop() {
        open.extend(value.as_array().into_iter().flatten());
        open.extend(value.as_object().into_iter().flat_map(JsonObject::values));
        found.extend(value.as_object());
    }
    found
}

/// Whether a part of `root` has a base URI of its own, which changes what pointers in it mean.
pub(crate) fn has_inner_base(root: &JsonObject) -> bool {
    let objects = objects(root);
    let text =
        |object: &JsonObject, key| object.get(key).and_then(Value::as_str).map(str::to_owned);
    let is_draft_4 = objects
        .iter()
        .filter_map(|object| text(object, "$schema"))
        .any(|name| name.contains("draft-04"));
    objects[1..]
        .iter()
        .any(|object| text(object, "$id").is_some() || is_draft_4 && text(object, "id").is_some())
}

/// How deep a value of this schema may nest, or `None` if any will do.
pub(crate) fn depth_limit(root: &JsonObject) -> Result<Option<usize>, SchemaError> {
    let mut chains =
        Chains { root, is_plain: !has_inner_base(root), lengths: HashMap::new(), unknown: 0 };
    let longest = objects(root)
        .into_iter()
        .try_fold(0, |most, schema| Some(chains.length(schema, LONGEST)?.max(most)));
    // A reference that cannot be followed here may join any chain to any other.
    let longest = longest.map(|longest| longest * (chains.unknown + 1));
    if let Some(longest @ ..=LONGEST) = longest {
        return Ok(Some(MOST_IN_ALL / longest).filter(|levels| *levels < DEEPEST));
    }
    Err(SchemaError(format!(
        "its references and unions may lead through more than {LONGEST} schemas for one value, or \
         in a circle. Shorten the chain, and write each `$ref` as `#/$defs/name`"
    )))
}

struct Chains<'a> {
    root: &'a JsonObject,
    is_plain: bool,
    lengths: HashMap<*const JsonObject, usize>,
    unknown: usize,
}

impl Chains<'_> {
    /// How many schemas one value can pass through from `schema` on, unless that is beyond `room`.
    fn length(&mut self, schema: &JsonObject, room: usize) -> Option<usize> {
        if let Some(&length) = self.lengths.get(&std::ptr::from_ref(schema)) {
            return Some(length);
        }
        let room = room.checked_sub(1)?;
        let mut longest = 0;
        for (keyword, operand) in schema {
            let next: Vec<_> = match (keyword.as_str(), operand) {
                (keyword, Value::String(_)) if REFERENCES.contains(&keyword) => {
                    let target = target(self.root, keyword, operand).filter(|_| self.is_plain);
                    self.unknown += usize::from(target.is_none());
                    target.into_iter().collect()
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => {
                    list.iter().filter_map(Value::as_object).collect()
                }
                ("dependentSchemas" | "dependencies", Value::Object(map)) => {
                    map.values().filter_map(Value::as_object).collect()
                }
                ("not" | "if" | "then" | "else", Value::Object(only)) => vec![only],
                _ => continue,
            };
            for next in next {
                longest = longest.max(self.length(next, room)?);
            }
        }
        self.lengths.insert(schema, longest + 1);
        Some(longest + 1)
    }
}
