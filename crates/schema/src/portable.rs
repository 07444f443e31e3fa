//! Rewrites generated schemas into the forms that hosts and model APIs accept.
//!
//! One schema that a host refuses often hides every tool of a server. Each step here names who
//! refuses what. A schema that an author wrote or a peer sent never passes through this.

use compere_types::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{SchemaError, marks, requires};

pub(crate) const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];

/// The string formats that JSON Schema defines. Hosts warn about any other, such as `uint64`.
const STANDARD_FORMATS: &[&str] = &[
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uri",
    "uri-reference",
    "uuid",
];

/// What to do with an argument that the schema does not name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnknownKeys {
    /// Refuse it, so that `dryrun` for `dry_run` cannot start a real run.
    Refuse,
    /// Let it pass.
    Accept,
}

/// The portable schema of what `T` deserialises from. For a handler's arguments, use
/// [`ArgumentSchema`](crate::ArgumentSchema), which also asks the type's `Deserialize`.
pub fn input_schema<T: JsonSchema + ?Sized>(unknown: UnknownKeys) -> JsonObject {
    make_portable(generate::<T>(SchemaSettings::draft2020_12().for_deserialize()), unknown)
}

pub(crate) fn make_portable(mut schema: JsonObject, unknown: UnknownKeys) -> JsonObject {
    let closes = unknown == UnknownKeys::Refuse;
    visit(&mut schema, false, &mut |schema, shares_object| {
        schema.shift_remove(marks::KEEPS_NULL);
        share_out_properties(schema);
        drop_null_from_optional(schema);
        simplify(schema);
        split_types(schema);
        // A part of a flattened struct does not know the other parts' keys.
        let is_whole = !shares_object && !UNIONS.iter().any(|union| schema.contains_key(*union));
        if closes && is_whole && schema.get("type").is_some_and(|kind| kind == "object") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
    });
    if schema.get("type").is_some_and(|kind| kind == "object") {
        schema.entry("properties").or_insert(json!({}));
    }
    schema
}

/// The portable schema of what `T` serialises to.
pub fn output_schema<T: JsonSchema + ?Sized>() -> JsonObject {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    visit(&mut schema, false, &mut |schema, _| simplify(schema));
    schema
}

/// Checks that a generated input schema is a plain object at its root, as model APIs demand.
pub fn check_input_root(schema: &JsonObject) -> Result<(), SchemaError> {
    let is_union = UNIONS.iter().any(|union| schema.contains_key(*union));
    if !is_union && schema.get("type").is_some_and(|kind| kind == "object") {
        return Ok(());
    }
    Err(SchemaError(
        "its arguments must be a struct or a map. Make an enum, a list or a `Value` a field of a \
         struct, or give the schema yourself with `input_schema`"
            .into(),
    ))
}

/// Inlines every type that is not recursive, as hosts drop or refuse `$ref`.
pub(crate) fn generate<T: JsonSchema + ?Sized>(mut settings: SchemaSettings) -> JsonObject {
    settings.inline_subschemas = true;
    // 2020-12 is the default, and naming it gets tools refused.
    settings.meta_schema = None;
    let mut schema = match settings.into_generator().into_root_schema_for::<T>().to_value() {
        Value::Object(schema) => schema,
        _ => JsonObject::new(),
    };
    // The title of the root is only the Rust type's name.
    schema.shift_remove("title");
    schema
}

/// Calls `step` on each schema, parents first, with whether it shares its object with a parent.
pub(crate) fn visit(
    schema: &mut JsonObject,
    shares: bool,
    step: &mut impl FnMut(&mut JsonObject, bool),
) {
    step(schema, shares);
    let has_own_keys = shares || schema.contains_key("properties");
    for (keyword, value) in schema {
        let (children, shares): (Vec<&mut Value>, _) = match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(map)) => {
                (map.values_mut().collect(), false)
            }
            ("oneOf" | "anyOf", Value::Array(list)) => (list.iter_mut().collect(), has_own_keys),
            ("allOf", Value::Array(list)) => (list.iter_mut().collect(), true),
            ("items", child) | ("additionalProperties", child @ Value::Object(_)) => {
                (vec![child], false)
            }
            _ => continue,
        };
        for child in children {
            // Some hosts refuse the schema `true`.
            if *child == true {
                *child = json!({});
            }
            if let Value::Object(child) = child {
                visit(child, shares, step);
            }
        }
    }
}

fn simplify(schema: &mut JsonObject) {
    drop_format(schema);
    flatten_tuple(schema);
    fold_constants(schema);
    spell_out_numeric_enum(schema);
}

/// A struct with a flattened enum comes as its own fields beside a union. With those fields moved
/// into each variant, every variant is a whole object that can refuse unknown keys.
fn share_out_properties(schema: &mut JsonObject) {
    let unions: Vec<_> = UNIONS.into_iter().filter(|union| schema.contains_key(*union)).collect();
    let (&[union @ ("oneOf" | "anyOf")], true) =
        (unions.as_slice(), schema.contains_key("properties"))
    else {
        return;
    };
    let is_object = |variant: &Value| variant["type"] == "object";
    if !schema[union].as_array().is_some_and(|variants| variants.iter().all(is_object)) {
        return;
    }
    let mut take = |key| schema.shift_remove(key).unwrap_or_default();
    let properties = take("properties");
    let required = take("required");
    for variant in schema[union].as_array_mut().into_iter().flatten() {
        let mut all = properties.as_object().cloned().unwrap_or_default();
        all.extend(variant["properties"].as_object().cloned().unwrap_or_default());
        variant["properties"] = all.into();
        let names = [&required, &variant["required"]].into_iter().filter_map(Value::as_array);
        variant["required"] = names.flatten().cloned().collect();
    }
}

/// Gemini answers 400 to a list of types. An optional argument is simply not required, unless `null`
/// means something of its own.
pub(crate) fn drop_null_from_optional(schema: &mut JsonObject) {
    let Some(Value::Object(mut properties)) = schema.get_mut("properties").map(Value::take) else {
        return;
    };
    for (name, property) in &mut properties {
        let Value::Object(property) = property else { continue };
        let keeps_null = property.contains_key(marks::KEEPS_NULL);
        if keeps_null && let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|key| key != name);
        }
        if requires(schema, name) {
            continue;
        }
        if property.get("default").is_some_and(Value::is_null) {
            property.shift_remove("default");
        }
        if !keeps_null {
            drop_null(property);
        }
    }
    schema.insert("properties".into(), properties.into());
}

fn drop_null(schema: &mut JsonObject) {
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(kinds)) = schema.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [kind] = kinds.as_slice() {
            let kind = kind.clone();
            schema.insert("type".into(), kind);
        }
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if let [Value::Object(only)] = branches.as_mut_slice() {
            let only = std::mem::take(only);
            schema.shift_remove("anyOf");
            merge(schema, only);
        }
    }
}

/// Where `null` must stay, as in a list of options, `anyOf` says what a list of types would.
fn split_types(schema: &mut JsonObject) {
    if !schema.get("type").is_some_and(Value::is_array) {
        return;
    }
    let mut body = std::mem::take(schema);
    let notes = ["title", "description", "default"];
    schema.extend(notes.iter().filter_map(|key| body.shift_remove_entry(*key)));
    let Some(Value::Array(kinds)) = body.shift_remove("type") else { return };
    if let Some(Value::Array(values)) = body.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    let branch = |kind: Value| {
        let mut branch = if kind == "null" { JsonObject::new() } else { body.clone() };
        branch.insert("type".into(), kind);
        Value::from(branch)
    };
    schema.insert("anyOf".into(), kinds.into_iter().map(branch).collect());
}

fn merge(schema: &mut JsonObject, other: JsonObject) {
    for (key, value) in other {
        schema.entry(key).or_insert(value);
    }
}

/// Drops a format that hosts do not know, and keeps the bounds that it stood for.
pub(crate) fn drop_format(schema: &mut JsonObject) {
    let bounds = match schema.get("format").and_then(Value::as_str) {
        None => return,
        Some(format) if STANDARD_FORMATS.contains(&format) => return,
        Some("int32") => json!({ "minimum": i32::MIN, "maximum": i32::MAX }),
        Some("uint32") => json!({ "maximum": u32::MAX }),
        Some("partial-date-time") => {
            describe(schema, "A date and time with no zone, such as 2026-03-01T09:30:00.");
            Value::Null
        }
        Some("partial-time") => {
            describe(schema, "A time of day with no zone, such as 09:30:00.");
            Value::Null
        }
        Some(_) => Value::Null,
    };
    schema.shift_remove("format");
    if let Value::Object(bounds) = bounds {
        merge(schema, bounds);
    }
}

/// Gemini wants one `items` for each array. The position of each is left to deserialisation.
fn flatten_tuple(schema: &mut JsonObject) {
    let Some(Value::Array(positions)) = schema.shift_remove("prefixItems") else { return };
    let mut kinds = Vec::new();
    for position in positions {
        if !kinds.contains(&position) {
            kinds.push(position);
        }
    }
    let items = if kinds.len() == 1 { kinds.remove(0) } else { json!({ "anyOf": kinds }) };
    schema.insert("items".into(), items);
}

/// The strings that `schema` allows, if it allows only a fixed list of them.
pub(crate) fn constants(schema: &Value) -> Option<Vec<&str>> {
    match (&schema["const"], &schema["enum"]) {
        (Value::String(only), _) => Some(vec![only]),
        (_, Value::Array(values)) => values.iter().map(Value::as_str).collect(),
        _ => None,
    }
}

/// Documented unit variants come as a `oneOf` of constants. They go as one `enum`, with their
/// documentation in the description.
fn fold_constants(schema: &mut JsonObject) {
    if let Some(only @ Value::String(_)) = schema.get("const") {
        let only = json!([only]);
        schema.shift_remove("const");
        schema.insert("enum".into(), only);
    }
    let Some(Value::Array(branches)) = schema.get("oneOf") else { return };
    let Some(values) = branches.iter().map(constants).collect::<Option<Vec<_>>>() else { return };
    let notes: Vec<_> = branches
        .iter()
        .zip(&values)
        .filter_map(|(branch, names)| {
            Some(format!("- {}: {}", names.join(", "), branch["description"].as_str()?))
        })
        .collect();
    let values = json!(values.concat());
    schema.shift_remove("oneOf");
    schema.extend([("type".into(), "string".into()), ("enum".into(), values)]);
    notes.iter().for_each(|note| describe(schema, note));
}

/// Gemini allows `enum` only on strings. Deserialisation still refuses the gaps.
fn spell_out_numeric_enum(schema: &mut JsonObject) {
    let Some(Value::Array(values)) = schema.get("enum") else { return };
    let Some(numbers) = values.iter().map(Value::as_i64).collect::<Option<Vec<_>>>() else {
        return;
    };
    schema.shift_remove("enum");
    schema.insert("minimum".into(), json!(numbers.iter().min().unwrap_or(&0)));
    schema.insert("maximum".into(), json!(numbers.iter().max().unwrap_or(&0)));
    describe(schema, &format!("One of {numbers:?}."));
}

pub(crate) fn describe(schema: &mut JsonObject, line: &str) {
    let description = match schema.get("description").and_then(Value::as_str) {
        Some(before) => format!("{before}\n{line}"),
        None => line.to_owned(),
    };
    schema.insert("description".into(), description.into());
}
