//! Checks that what a function reads from the arguments is what callers are made to send.

use compere_types::JsonObject;
use serde_json::Value;

use super::functions::{properties, required};

/// The faults of a function whose arguments have the schema `own`, where callers see `listed`.
/// `is_plain` says that they are a resolver's plain parameters, which each name one of the item's.
pub(super) fn mismatches(own: &JsonObject, listed: &JsonObject, is_plain: bool) -> Vec<String> {
    let is_required = |schema, name: &str| required(schema).any(|key| key == name);
    let mut faults = Vec::new();
    for (name, property) in properties(own) {
        let theirs = properties(listed).find(|(key, _)| *key == name).map(|(_, it)| it);
        let is_missed = is_required(own, name) && !is_required(listed, name);
        faults.push(match theirs {
            _ if !is_plain && is_missed => format!(
                "one of its `Args` needs `{name}`, which callers are not made to send. Require it in \
                 the schema, or make the field an `Option`"
            ),
            _ if !is_plain => continue,
            None => format!(
                "its resolver takes `{name}`, but its own parameters are {:?}. Use one of those names",
                properties(listed).map(|(key, _)| key).collect::<Vec<_>>()
            ),
            Some(theirs) if is_missed || !is_within(theirs, property) => {
                format!("its resolver takes `{name}` as another type. Give it the same in both")
            }
            Some(_) => continue,
        });
    }
    faults
}

/// Whether `narrow` says all that `wide` does, as it does if only attributes tell them apart.
fn is_within(narrow: &Value, wide: &Value) -> bool {
    match (narrow, wide) {
        (Value::Object(narrow), Value::Object(wide)) => wide.iter().all(|(keyword, operand)| {
            let own = narrow.get(keyword).unwrap_or(&Value::Null);
            match (keyword.as_str(), own.as_f64(), operand.as_f64()) {
                ("title" | "description" | "default", ..) => true,
                ("minimum", Some(own), Some(limit)) => own >= limit,
                ("maximum", Some(own), Some(limit)) => own <= limit,
                _ => is_within(own, operand),
            }
        }),
        (Value::Array(narrow), Value::Array(wide)) => {
            narrow.len() == wide.len() && narrow.iter().zip(wide).all(|(a, b)| is_within(a, b))
        }
        _ => narrow == wide,
    }
}
