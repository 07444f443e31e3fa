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
            let holder = holder_of(schema, error.schema_path().as_str());
            let lines = unexpected.iter().take(5).map(|key| unknown(&member(key), key, holder));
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
        Kind::Format { format } => format!("a string in the format {format}{}", hint(format)),
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } if unions_left == 0 => {
            "one of several forms".into()
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let mut meant: Vec<_> = context.iter().filter(|form| is_meant(error, form)).collect();
            if let [only] = meant[..] {
                let lines = only.iter().take(5).map(|error| describe(schema, error, unions_left));
                return lines.collect::<Vec<_>>().join("; ");
            }
            if meant.is_empty() {
                if let Some(types) = only_types(error, context) {
                    return format!("{}expected {types}, got {}", label(&path), shown(error));
                }
                if let Some(line) = unknown_tag(error, context) {
                    return line;
                }
                meant.extend(context);
            }
            let forms = meant.iter().filter_map(|errors| errors.first()).take(5);
            let forms: Vec<_> =
                forms.map(|error| describe(schema, error, unions_left - 1)).collect();
            format!("one of several forms ({})", forms.join(" | "))
        }
        kind => format!("a value that meets `{}` ({})", kind.keyword(), error.masked()),
    };
    format!("{}expected {expected}, got {}", label(&path), shown(error))
}

fn label(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("{path}: ") }
}

fn shown(error: &ValidationError<'_>) -> String {
    excerpt(&error.instance().to_string()).into_owned()
}

/// How to write a string of `format`, where its name is not enough.
fn hint(format: &str) -> &'static str {
    match format {
        "date" => " (YYYY-MM-DD)",
        "date-time" => " (such as 2026-03-01T09:30:00Z)",
        "time" => " (such as 09:30:00Z)",
        "duration" => " (such as PT1H30M)",
        "uri" => " (a whole URL, with spaces, brackets and letters outside ASCII percent-encoded)",
        _ => "",
    }
}

/// Such as `string or null`, if each of the `forms` of `union` is of another type than the value.
fn only_types(union: &ValidationError<'_>, forms: &[Vec<ValidationError<'_>>]) -> Option<String> {
    let mut types = Vec::new();
    for errors in forms {
        let mut here = errors
            .iter()
            .filter(|it| it.instance_path().as_str() == union.instance_path().as_str());
        let name = here.find_map(|error| match error.kind() {
            Kind::Type { kind: TypeKind::Single(kind) } => Some(kind.to_string()),
            _ => None,
        })?;
        if !types.contains(&name) {
            types.push(name);
        }
    }
    Some(types.join(" or "))
}

/// Whether the value of `union` may have been meant as the form that gave `errors`: it is of that
/// form's type, and has no other form's tag.
fn is_meant(union: &ValidationError<'_>, errors: &[ValidationError<'_>]) -> bool {
    let is_of_other_type = |error: &ValidationError<'_>| {
        matches!(error.kind(), Kind::Type { .. })
            && error.instance_path().as_str() == union.instance_path().as_str()
    };
    !errors.iter().any(|error| is_of_other_type(error) || expected_tag(union, error).is_some())
}

/// The one value that a member of `union` must have, if `error` says that it has another.
fn expected_tag<'a>(
    union: &ValidationError<'_>,
    error: &'a ValidationError<'_>,
) -> Option<&'a Value> {
    let (parent, _) = error.instance_path().as_str().rsplit_once('/')?;
    if parent != union.instance_path().as_str() {
        return None;
    }
    match error.kind() {
        Kind::Constant { expected_value } => Some(expected_value),
        Kind::Enum { options } => options.as_array().filter(|all| all.len() == 1)?.first(),
        _ => None,
    }
}

/// Lists the tags of `union`, if its value has one that no form has.
fn unknown_tag(union: &ValidationError<'_>, forms: &[Vec<ValidationError<'_>>]) -> Option<String> {
    let mut tags = Vec::new();
    let mut last = None;
    for error in forms.iter().flatten() {
        if let Some(tag) = expected_tag(union, error) {
            tags.push(tag.clone());
            last = Some(error);
        }
    }
    let path = path(last?.instance_path().as_str());
    let got = last?.instance().to_string();
    Some(format!("{path}: expected one of {}, got {}", Value::from(tags), excerpt(&got)))
}

/// Words the refusal of `key` by the schema `holder`.
fn unknown(path: &str, key: &str, holder: Option<&JsonObject>) -> String {
    let keys_of = |keyword| -> Vec<&str> {
        let operand = holder.and_then(|schema| schema.get(keyword)?.as_object());
        operand.into_iter().flat_map(|map| map.keys().map(String::as_str)).collect()
    };
    let known = keys_of("properties");
    if let Some(near) = nearest(key, known.iter().copied()) {
        return format!("{path}: unknown key, did you mean '{near}'?");
    }
    let mut expected = Vec::new();
    if !known.is_empty() {
        expected.push(format!("one of {}", known.join(", ")));
    }
    for pattern in keys_of("patternProperties") {
        expected.push(match pattern {
            r"^-?\d+$" => "a key that is an integer".into(),
            r"^\d+$" => "a key that is an integer of 0 or more".into(),
            _ => format!("a key that matches {pattern}"),
        });
    }
    if expected.is_empty() {
        return format!("{path}: unknown key, and none is expected");
    }
    format!("{path}: unknown key, expected {}", expected.join(" or "))
}

/// The schema that holds the keyword at `pointer`.
fn holder_of<'a>(root: &'a JsonObject, pointer: &str) -> Option<&'a JsonObject> {
    match pointer.rsplit_once('/') {
        Some(("", _)) | None => Some(root),
        Some((parent, _)) => at_pointer(root, parent),
    }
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
