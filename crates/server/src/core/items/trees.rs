//! Bounds the arguments that a handler takes as `Value`s, before they become trees.

use std::collections::BTreeMap;

use compere_types::{JsonObject, RawJson, TreeLimit};
use serde_json::{Value, json};

use crate::core::HandlerError;

/// Which of a handler's arguments can hold any JSON at all, going by the schema of their type.
pub(super) struct FreeArguments {
    by_name: BTreeMap<String, bool>,
    others: bool,
}

impl FreeArguments {
    /// Gives `None` if none can.
    pub(super) fn of(mut schema: JsonObject) -> Option<Self> {
        let definitions = schema.remove("$defs");
        let refs = members(definitions.as_ref()).any(|(_, defined)| is_free(defined, false));
        let by_name = members(schema.get("properties"))
            .map(|(name, property)| (name.clone(), is_free(property, refs)));
        let by_name = BTreeMap::from_iter(by_name);
        if !by_name.is_empty() {
            schema.insert("properties".into(), json!({}));
        }
        let others = is_free(&schema.into(), refs);
        (others || by_name.values().any(|is_free| *is_free)).then_some(Self { by_name, others })
    }

    /// The bytes that their trees will take, beyond a few times their text.
    pub(super) fn size_in(&self, arguments: &RawJson) -> Result<usize, HandlerError> {
        let size = match arguments.members() {
            Ok(members) => members
                .iter()
                .filter(|(name, _)| self.by_name.get(*name).copied().unwrap_or(self.others))
                .map(|(_, value)| TreeLimit::excess(value.as_str()))
                .sum(),
            Err(_) => TreeLimit::excess(arguments.as_str()),
        };
        if size > TreeLimit::RESULT.bytes() {
            return Err(HandlerError::new(
                "an argument that takes any JSON has too many parts. Send it in several calls",
            ));
        }
        Ok(size)
    }
}

fn members(object: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    object.and_then(Value::as_object).into_iter().flatten()
}

/// Whether any part of a value of `schema` may be anything. `refs` says that for a reference.
fn is_free(schema: &Value, refs: bool) -> bool {
    let Some(keywords) = schema.as_object() else { return schema == true };
    let has = |keyword: &str| keywords.contains_key(keyword);
    let is_open = match keywords.get("type").and_then(Value::as_str) {
        Some("object") => !has("properties") && !has("additionalProperties"),
        Some("array") => !has("items") && !has("prefixItems"),
        _ => !["type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"].into_iter().any(has),
    };
    let is_free_reference = has("$ref") && refs;
    is_open || is_free_reference || subschemas(keywords).into_iter().any(|it| is_free(it, refs))
}

fn subschemas(keywords: &JsonObject) -> Vec<&Value> {
    let mut all = Vec::new();
    for (keyword, operand) in keywords {
        match keyword.as_str() {
            "items" | "additionalProperties" => all.push(operand),
            "anyOf" | "oneOf" | "allOf" | "prefixItems" => {
                all.extend(operand.as_array().into_iter().flatten());
            }
            "properties" | "patternProperties" => {
                all.extend(members(Some(operand)).map(|(_, schema)| schema));
            }
            _ => {}
        }
    }
    all
}
