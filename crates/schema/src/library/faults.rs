//! From the errors of the `jsonschema` crate to the faults that are put into words.

use compere_types::{JsonObject, excerpt};
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Reported};
use serde_json::Value;

use crate::at_pointer;
use crate::explain::{Fault, Kind, Rule};

/// More than are ever shown.
const MOST_KEYS: usize = 8;

pub(super) fn in_schema(error: &ValidationError<'_>) -> String {
    let reason = error.to_string();
    match error.kind() {
        Reported::Referencing(_) => format!(
            "{}. A `$ref` must point inside the schema, and `$schema` must be a standard dialect",
            excerpt(&reason)
        ),
        _ => format!("at #{}: {}", error.instance_path(), excerpt(&reason)),
    }
}

pub(super) fn of(schema: &JsonObject, errors: &[ValidationError<'_>]) -> Vec<Fault> {
    let mut faults = Vec::new();
    for error in errors {
        let got = excerpt(&error.instance().to_string()).into_owned();
        for kind in kinds(schema, error) {
            faults.push(Fault {
                pointer: error.instance_path().to_string(),
                got: got.clone(),
                kind,
            });
        }
    }
    faults
}

fn kinds(schema: &JsonObject, error: &ValidationError<'_>) -> Vec<Kind> {
    let rule = |keyword, operand: &dyn ToString| {
        Kind::Rule(Rule { keyword, operand: operand.to_string() })
    };
    vec![match error.kind() {
        Reported::AdditionalProperties { unexpected }
        | Reported::UnevaluatedProperties { unexpected } => {
            let holder = holder_of(schema, error.schema_path().as_str());
            return unexpected.iter().take(MOST_KEYS).map(|key| unknown(key, holder)).collect();
        }
        Reported::Required { property } => Kind::Missing(property.as_str().unwrap_or("?").into()),
        Reported::Type { kind: TypeKind::Single(kind) } => Kind::Type(vec![kind.as_str()]),
        Reported::Type { kind: TypeKind::Multiple(kinds) } => {
            Kind::Type(kinds.iter().map(|kind| kind.as_str()).collect())
        }
        Reported::Enum { options } => Kind::Choice(options.as_array().cloned().unwrap_or_default()),
        Reported::Constant { expected_value } => Kind::Choice(vec![Value::clone(expected_value)]),
        Reported::AnyOf { context } | Reported::OneOfNotValid { context } => {
            Kind::NoForm(context.iter().map(|errors| of(schema, errors)).collect())
        }
        Reported::Minimum { limit } => rule("minimum", limit),
        Reported::Maximum { limit } => rule("maximum", limit),
        Reported::ExclusiveMinimum { limit } => rule("exclusiveMinimum", limit),
        Reported::ExclusiveMaximum { limit } => rule("exclusiveMaximum", limit),
        Reported::MinLength { limit } => rule("minLength", limit),
        Reported::MaxLength { limit } => rule("maxLength", limit),
        Reported::MinItems { limit } => rule("minItems", limit),
        Reported::MaxItems { limit } => rule("maxItems", limit),
        Reported::UniqueItems => rule("uniqueItems", &true),
        Reported::Pattern { pattern } => rule("pattern", pattern),
        Reported::Format { format } => rule("format", format),
        other => rule("", &format!("`{}` ({})", other.keyword(), error.masked())),
    }]
}

fn unknown(key: &str, holder: Option<&JsonObject>) -> Kind {
    let keys_of = |keyword| {
        let operand = holder.and_then(|schema| schema.get(keyword)?.as_object());
        operand.into_iter().flat_map(|map| map.keys().cloned()).collect()
    };
    Kind::UnknownKey {
        key: key.into(),
        known: keys_of("properties"),
        patterns: keys_of("patternProperties"),
    }
}

/// The schema that holds the keyword at `pointer`.
fn holder_of<'a>(root: &'a JsonObject, pointer: &str) -> Option<&'a JsonObject> {
    match pointer.rsplit_once('/') {
        Some(("", _)) | None => Some(root),
        Some((parent, _)) => at_pointer(root, parent)?.as_object(),
    }
}
