//! Tells beforehand whether checking a value, or finding the reason for a violation, is affordable.
//!
//! Checking a value remembers what it has seen, but explaining a failure does not: it follows every
//! branch of every union. With a recursive enum, that multiplies the work at each level of a value.

use compere_types::JsonObject;
use serde_json::Value;

use crate::chains::{REFERENCES, has_inner_base, objects, target};

/// Beneath a union every step may keep an error in memory.
const MOST_STEPS_IN_UNIONS: usize = 50_000;
/// Elsewhere a step only takes time, so a longer text may have more of them.
const STEPS_PER_BYTE: usize = 4;

/// Some seconds' worth.
const MOST_CHECKS: usize = 1 << 30;

/// How many alternatives `root` has in all, each of which may be tried on every part of a value.
pub(crate) fn branches(root: &JsonObject) -> usize {
    let count = |(keyword, operand): (&String, &Value)| match (keyword.as_str(), operand) {
        ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => list.len(),
        // Strings are looked up, and other values are compared in turn.
        ("enum", Value::Array(list)) if !list.iter().all(Value::is_string) => list.len(),
        ("patternProperties" | "dependentSchemas" | "dependencies", Value::Object(map)) => {
            map.len()
        }
        _ => 0,
    };
    objects(root).into_iter().flatten().map(count).sum()
}

/// Whether that many `branches` can be tried on every part of `json`.
pub(crate) fn can_check(branches: usize, json: &str) -> bool {
    let parts = || json.len() / 64 + json.matches([',', '[', '{']).count();
    branches.saturating_mul(json.len()) <= MOST_CHECKS
        || branches.saturating_mul(parts()) <= MOST_CHECKS
}

/// Whether `root` meets the parts of `value`, whose text has `length` bytes, in few enough ways.
pub(crate) fn is_affordable(root: &JsonObject, value: &Value, length: usize) -> bool {
    let mut steps = MOST_STEPS_IN_UNIONS + STEPS_PER_BYTE * length;
    let mut union_steps = MOST_STEPS_IN_UNIONS;
    let is_plain = !has_inner_base(root);
    let mut open = vec![(root, value, false)];
    while let Some((schema, value, in_union)) = open.pop() {
        for (keyword, operand) in schema {
            let in_union = in_union || keyword == "anyOf" || keyword == "oneOf";
            if REFERENCES.contains(&keyword.as_str()) {
                match target(root, keyword, operand).filter(|_| is_plain) {
                    Some(target) => open.push((target, value, in_union)),
                    None => return false,
                }
            }
            let applied = applications(keyword, operand, value);
            for applied in applied.map(Some).chain([None]) {
                if steps == 0 || union_steps == 0 {
                    return false;
                }
                (steps, union_steps) = (steps - 1, union_steps - usize::from(in_union));
                if let Some((Value::Object(schema), value)) = applied {
                    open.push((schema, value, in_union));
                }
            }
        }
    }
    true
}

type Pairs<'a> = Box<dyn Iterator<Item = (&'a Value, &'a Value)> + 'a>;

/// Each schema that a keyword may apply, with the part of `value` that it applies to.
fn applications<'a>(keyword: &str, operand: &'a Value, value: &'a Value) -> Pairs<'a> {
    let listed = operand.as_array().into_iter().flatten();
    let named = operand.as_object().into_iter().flatten();
    let items = value.as_array().into_iter().flatten();
    let members = move || value.as_object().into_iter().flat_map(JsonObject::values);
    match keyword {
        "allOf" | "anyOf" | "oneOf" => Box::new(listed.map(move |schema| (schema, value))),
        "not" | "if" | "then" | "else" => Box::new([(operand, value)].into_iter()),
        "dependentSchemas" | "dependencies" => {
            Box::new(named.map(move |(_, schema)| (schema, value)))
        }
        "properties" => Box::new(named.filter_map(|(key, schema)| Some((schema, value.get(key)?)))),
        "patternProperties" => Box::new(
            named.flat_map(move |(_, schema)| members().map(move |member| (schema, member))),
        ),
        "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
            Box::new(members().map(move |member| (operand, member)))
        }
        "items" | "prefixItems" if operand.is_array() => Box::new(listed.zip(items)),
        "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
            Box::new(items.map(move |item| (operand, item)))
        }
        _ => Box::new(std::iter::empty()),
    }
}
