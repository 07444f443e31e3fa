//! The forms of a tool's schemas that break the specification, or that some hosts refuse.

use compere_schema::{Formats, Validator};
use compere_types::excerpt;
use compere_types::headers::MirroredParam;
use serde_json::Value;

use super::report::Level;
use crate::arguments::each;

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// How bad it is, what it is, and the fix.
type Fault = (Level, String, &'static str);

pub(super) fn faults(tool: &Value) -> Vec<Fault> {
    let root = &tool["inputSchema"];
    let Some(input) = root.as_object().filter(|_| root["type"] == "object") else {
        let fix = "Give it an `inputSchema` with `\"type\": \"object\"`.";
        return vec![(Level::Fail, "its input is not an object".into(), fix)];
    };
    let mut faults = Vec::new();
    if let Some(union) = UNIONS.into_iter().find(|union| input.contains_key(*union)) {
        let fix = "Make the choice a property of the object.";
        faults.push((Level::Fail, format!("its input has `{union}` at the root"), fix));
    }
    if let Err(fault) = MirroredParam::all_in(input) {
        faults.push((Level::Fail, fault, "Correct or remove that `x-mcp-header`."));
    }
    for key in ["inputSchema", "outputSchema"] {
        if let Some(Err(fault)) =
            tool[key].as_object().map(|it| Validator::new(it.clone(), Formats::Ignore))
        {
            let what = format!("its `{key}` is not valid: {}", excerpt(&fault.to_string()));
            faults.push((Level::Fail, what, "Make it valid JSON Schema, with no remote `$ref`."));
        }
    }
    walk(root, "", &[], &mut faults);
    for (name, schema) in
        ["$defs", "definitions"].iter().filter_map(|key| root[key].as_object()).flatten()
    {
        walk(schema, &excerpt(name), &[], &mut faults);
    }
    faults
}

/// Notes the first place of each kind of trouble. The parser has already bounded the depth.
/// `outer` has the schemas of which this one is a branch, since they describe the same value.
fn walk(schema: &Value, path: &str, outer: &[&Value], faults: &mut Vec<Fault>) {
    let place = match path.trim_start_matches('.') {
        "" => "its input".into(),
        path => format!("`{}`", excerpt(path)),
    };
    let mut warn = |what: String, fix| {
        if faults.iter().all(|(.., known)| *known != fix) {
            faults.push((Level::Warn, format!("{place} {what}"), fix));
        }
    };
    let same_value = [outer, &[schema]].concat();
    if let Some(name) = required_but_absent(schema, &same_value) {
        let what = format!("requires {:?}, which is not one of its properties", excerpt(name));
        warn(what, "Correct that name in `required`, or add the property.");
    }
    if let Some(default) = unfit_default(schema) {
        let what =
            format!("has the default {}, which it does not allow", excerpt(&default.to_string()));
        warn(what, "Give the default the field's own type, or leave it out.");
    }
    let lacks_items = schema["type"] == "array" && !schema["items"].is_object();
    let troubles = [
        (schema["$ref"].is_string(), "is a `$ref`", "Write the schema out in place."),
        (
            schema["type"].is_array(),
            "has a list of types",
            "Give it one type. In place of allowing null, leave it out of `required`.",
        ),
        (lacks_items, "is an array without one `items`", "Give it one schema as `items`."),
        (schema.is_boolean(), "is a bare true or false", "Write `{}` for any value."),
    ];
    for (_, what, fix) in troubles.into_iter().filter(|(is_so, ..)| *is_so) {
        warn(format!("{what}, which some hosts refuse"), fix);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        walk(field, &format!("{path}.{}", excerpt(name)), &[], faults);
    }
    if schema["items"].is_object() {
        walk(&schema["items"], &format!("{path}[]"), &[], faults);
    }
    for branch in branches(schema) {
        walk(branch, path, &same_value, faults);
    }
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    UNIONS.iter().flat_map(|union| each(&schema[union]))
}

fn required_but_absent<'a>(schema: &'a Value, same_value: &[&Value]) -> Option<&'a str> {
    let may_describe = |schema: &Value, name: &str| {
        schema["properties"].get(name).is_some()
            || schema["additionalProperties"].is_object()
            || schema.get("$ref").or(schema.get("patternProperties")).is_some()
    };
    let is_described = |name: &str| {
        let mut schemas = same_value.iter().flat_map(|it| branches(it).chain([*it]));
        schemas.any(|schema| may_describe(schema, name))
    };
    each(&schema["required"]).filter_map(Value::as_str).find(|name| !is_described(name))
}

/// A schema that refers to another cannot be compiled alone, and is passed over.
fn unfit_default(schema: &Value) -> Option<&Value> {
    let default = schema.get("default")?;
    let validator = Validator::new(schema.as_object()?.clone(), Formats::Ignore).ok()?;
    (!validator.is_valid(&default.into())).then_some(default)
}
