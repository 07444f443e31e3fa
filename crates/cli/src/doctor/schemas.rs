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
    walk(root, "", &mut faults);
    faults
}

/// Notes the first place of each kind of trouble. The parser has already bounded the depth.
fn walk(schema: &Value, path: &str, faults: &mut Vec<Fault>) {
    let lacks_items = schema["type"] == "array" && !schema["items"].is_object();
    let troubles = [
        (schema["$ref"].is_string(), "is a `$ref`", "Write the schema out in place."),
        (
            schema["type"].is_array(),
            "has a list of types",
            "Give it one type, and make it optional.",
        ),
        (lacks_items, "is an array without one `items`", "Give it one schema as `items`."),
        (schema.is_boolean(), "is a bare true or false", "Write `{}` for any value."),
    ];
    for (_, what, fix) in troubles.into_iter().filter(|(is_so, ..)| *is_so) {
        if faults.iter().all(|(.., known)| *known != fix) {
            let place = excerpt(path.trim_start_matches('.'));
            faults.push((Level::Warn, format!("`{place}` {what}, which some hosts refuse"), fix));
        }
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        walk(field, &format!("{path}.{}", excerpt(name)), faults);
    }
    if schema["items"].is_object() {
        walk(&schema["items"], &format!("{path}[]"), faults);
    }
    UNIONS.iter().flat_map(|union| each(&schema[union])).for_each(|it| walk(it, path, faults));
}
