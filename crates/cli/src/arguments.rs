//! From `key=value` words, or a file of JSON, to a tool's arguments.

use std::path::Path;

use compere_schema::nearest;
use compere_types::{JsonObject, RawJson, RawObject, excerpt};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::failure::{Failure, Outcome};
use crate::target::Pairs;

/// How many `$ref`s and unions are followed, since a schema may go round in a circle.
const MOST_STEPS: usize = 64;

pub(crate) fn pairs(words: &[String]) -> Outcome<Pairs> {
    let mut pairs = Pairs::new();
    for (place, word) in (1..).zip(words) {
        let (key, value) =
            word.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
                Failure::usage(format!(
                    "Argument {place} is not key=value. Quote a value with spaces."
                ))
            })?;
        if pairs.iter().any(|(earlier, _)| earlier == key) {
            return Err(Failure::usage(format!("`{key}` is given twice. Write a list as JSON.")));
        }
        pairs.push((key.into(), value.into()));
    }
    Ok(pairs)
}

/// The object in the file at `path`, or on stdin for `-`.
pub(crate) fn from_file(path: &Path) -> Outcome<RawObject> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::usage(format!("Cannot read a JSON object from {}: {cause}", path.display()))
    };
    let text = match path.to_str() {
        Some("-") => std::io::read_to_string(std::io::stdin()),
        _ => std::fs::read_to_string(path),
    };
    let text = text.map_err(|error| unreadable(&crate::failure::unreadable(&error)))?;
    let json = as_json(text.trim_start_matches('\u{feff}')).map_err(|error| unreadable(&error))?;
    json.members().map_err(|_| unreadable(&"it must be in braces"))
}

/// Adds `pairs` to `arguments`, each as the type that `schema` wants for it.
pub(crate) fn typed(mut arguments: RawObject, pairs: Pairs, schema: &JsonObject) -> RawJson {
    let root = Value::from(schema.clone());
    for (key, text) in pairs {
        let field = root["properties"].get(&key).unwrap_or(&root["additionalProperties"]);
        arguments.insert(key, value(&text, field, &root));
    }
    arguments.to_json()
}

/// Says so if there is a key that `schema` does not name. Many servers ignore one, so that `dry_run` for `dryRun`
/// would start a real run.
pub(crate) fn unknown_key(arguments: &RawJson, schema: &JsonObject) -> Option<String> {
    let names_others = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"];
    let known = schema.get("properties")?.as_object()?;
    if schema.get("additionalProperties").is_some_and(|others| others != false)
        || names_others.iter().any(|keyword| schema.contains_key(*keyword))
    {
        return None;
    }
    let members = arguments.members().ok()?;
    let (key, _) = members.iter().find(|(key, _)| !known.contains_key(*key))?;
    let advice = match nearest(key, known.keys().map(String::as_str)) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if known.is_empty() => "It takes none.".into(),
        None => format!("It takes {}.", excerpt(&Vec::from_iter(known.keys().cloned()).join(", "))),
    };
    Some(format!("The tool has no argument `{}`, and was not called. {advice}", excerpt(key)))
}

/// `text` as it is where `field` takes a string or says nothing, and otherwise as JSON if it is
/// that. `null` is JSON wherever the field allows it. The server is the judge of whether it fits.
pub(crate) fn value(text: &str, field: &Value, root: &Value) -> RawJson {
    let mut waiting = vec![field];
    let mut takes_text = false;
    let mut takes_other = false;
    let mut takes_null = false;
    for _ in 0..MOST_STEPS {
        let Some(schema) = waiting.pop() else { break };
        let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        waiting.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        waiting.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|key| each(&schema[key])));
        takes_null |= each(&schema["type"]).any(|kind| kind == "null");
        let kinds = each(&schema["type"]).map(|kind| kind == "string");
        let choices = each(&schema["enum"]).chain(schema.get("const")).map(Value::is_string);
        for is_text in kinds.chain(choices) {
            *(if is_text { &mut takes_text } else { &mut takes_other }) = true;
        }
    }
    match as_json(text) {
        Ok(json) if takes_other && !takes_text || takes_null && json.is_null() => json,
        _ => text.into(),
    }
}

/// The items of a list, or else the value itself, if there is one.
pub(crate) fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    match value {
        Value::Array(items) => items.iter(),
        Value::Null => [].iter(),
        one => std::slice::from_ref(one).iter(),
    }
}

/// It stays text, so that no number loses a digit.
pub(crate) fn as_json(text: &str) -> serde_json::Result<RawJson> {
    serde_json::from_str::<&RawValue>(text).map(|json| RawJson::trusted(json.get().into()))
}
