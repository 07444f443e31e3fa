//! Words a validation error so that a model can mend its call.

use compere_types::{JsonObject, excerpt};
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use serde_json::Value;

use crate::{at_pointer, nearest};

/// How many unions inside each other have their forms spelt out. Each multiplies the text.
const MOST_UNIONS: usize = 2;

pub(crate) fn schema_fault(error: &ValidationError<'_>) -> String {
    let reason = error.to_string();
    match error.kind() {
        Kind::Referencing(_) => format!(
            "{}. A `$ref` must point inside the schema, and `$schema` must be a standard dialect",
            excerpt(&reason)
        ),
        _ => format!("at #{}: {}", error.instance_path(), excerpt(&reason)),
    }
}

pub(crate) fn violation(schema: &JsonObject, error: &ValidationError<'_>) -> String {
    describe(schema, error, MOST_UNIONS)
}

fn describe(schema: &JsonObject, error: &ValidationError<'_>, unions_left: usize) -> String {
    let path = path(error.instance_path().as_str());
    let member = |key: &str| {
        let key = excerpt(key);
        if path.is_empty() { key.into_owned() } else { format!("{path}.{key}") }
    };
    let expected = match error.kind() {
        Kind::Required { property } => {
            return format!("{}: required, but missing", member(property.as_str().unwrap_or("?")));
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let known = known_keys(schema, error.schema_path().as_str());
            let lines = unexpected.iter().take(5).map(|key| unknown(&member(key), key, &known));
            return lines.collect::<Vec<_>>().join("; ");
        }
        Kind::Type { kind: TypeKind::Single(kind) } => kind.to_string(),
        Kind::Type { kind: TypeKind::Multiple(kinds) } => {
            kinds.iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(" or ")
        }
        Kind::Enum { options } => format!("one of {options}"),
        Kind::Constant { expected_value } => expected_value.to_string(),
        Kind::Minimum { limit } => format!("at least {limit}"),
        Kind::Maximum { limit } => format!("at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("less than {limit}"),
        Kind::MinLength { limit } => format!("at least {limit} characters"),
        Kind::MaxLength { limit } => format!("at most {limit} characters"),
        Kind::MinItems { limit } => format!("at least {limit} items"),
        Kind::MaxItems { limit } => format!("at most {limit} items"),
        Kind::UniqueItems => "no item twice".into(),
        Kind::Pattern { pattern } => format!("a string that matches {pattern}"),
        Kind::Format { format } => format!("a string in the format {format}"),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } if unions_left == 0 => {
            "one of several forms".into()
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let forms = context.iter().filter_map(|errors| errors.first()).take(5);
            let forms: Vec<_> =
                forms.map(|error| describe(schema, error, unions_left - 1)).collect();
            format!("one of several forms ({})", forms.join(" | "))
        }
        kind => format!("a value that meets `{}` ({})", kind.keyword(), error.masked()),
    };
    let label = if path.is_empty() { String::new() } else { format!("{path}: ") };
    format!("{label}expected {expected}, got {}", excerpt(&error.instance().to_string()))
}

fn unknown(path: &str, key: &str, known: &[&str]) -> String {
    match nearest(key, known.iter().copied()) {
        Some(near) => format!("{path}: unknown key, did you mean '{near}'?"),
        None if known.is_empty() => format!("{path}: unknown key, and none is expected"),
        None => format!("{path}: unknown key, expected one of {}", known.join(", ")),
    }
}

/// The properties of the schema that holds the keyword at `pointer`.
fn known_keys<'a>(root: &'a JsonObject, pointer: &str) -> Vec<&'a str> {
    let holder = match pointer.rsplit_once('/') {
        Some(("", _)) | None => Some(root),
        Some((parent, _)) => at_pointer(root, parent),
    };
    let properties = holder.and_then(|schema| schema.get("properties")).and_then(Value::as_object);
    properties.into_iter().flat_map(|properties| properties.keys().map(String::as_str)).collect()
}

/// Turns `/items/0/name` into `items[0].name`.
fn path(pointer: &str) -> String {
    let mut path = String::new();
    for step in pointer.split('/').skip(1) {
        if step.parse::<usize>().is_ok() {
            path.extend(["[", step, "]"]);
        } else {
            path.push_str(if path.is_empty() { "" } else { "." });
            path.push_str(&step.replace("~1", "/").replace("~0", "~"));
        }
    }
    excerpt(&path).into_owned()
}
