//! From a struct to a form, within the small part of JSON Schema that elicitation allows.

use compere_types::{FormSchema, JsonObject};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::portable::{constants, drop_format, drop_null_from_optional, generate};
use crate::{SchemaError, requires};

const NOTES: [&str; 3] = ["title", "description", "default"];

/// The form that fills in a `T`, with its fields in the struct's order.
///
/// A field may be a string, a number, a `bool`, an enum of unit variants, a list of such an enum,
/// or an `Option` of any of these. A variant's doc comment is its label.
///
/// # Errors
/// Names the first field that a form cannot show.
pub fn form_schema<T: JsonSchema + DeserializeOwned>() -> Result<FormSchema, SchemaError> {
    let name = T::schema_name();
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    let is_struct = crate::check_input_root(&schema).is_ok()
        && schema.get("additionalProperties").is_none_or(|others| others == false);
    if !is_struct {
        return Err(SchemaError(format!("the form `{name}` must be a struct with named fields")));
    }
    drop_null_from_optional(&mut schema);
    let fields: Vec<_> = match schema.remove("properties") {
        Some(Value::Object(properties)) => properties.into_iter().collect(),
        _ => Vec::new(),
    };
    fields.into_iter().try_fold(FormSchema::empty(), |form, (key, property)| {
        let field = field(&property).ok_or_else(|| {
            SchemaError(format!(
                "a form cannot show `{name}::{key}`. Make it a string, a number, a bool, an enum \
                 of unit variants, or a list of such an enum"
            ))
        })?;
        Ok(if requires(&schema, &key) {
            form.required_field(key, field)
        } else {
            form.field(key, field)
        })
    })
}

fn field(schema: &Value) -> Option<Value> {
    let mut schema = schema.as_object()?.clone();
    drop_format(&mut schema);
    let schema = Value::from(schema);
    let (mut field, limits): (Value, &[&str]) = match (choices(&schema), schema["type"].as_str()) {
        (Some(Choices::Plain(values)), _) => (json!({ "type": "string", "enum": values }), &[]),
        (Some(Choices::Titled(options)), _) => (json!({ "type": "string", "oneOf": options }), &[]),
        (_, Some("array")) => {
            let items = match choices(&schema["items"])? {
                Choices::Plain(values) => json!({ "type": "string", "enum": values }),
                Choices::Titled(options) => json!({ "anyOf": options }),
            };
            (json!({ "type": "array", "items": items }), &["minItems", "maxItems"])
        }
        (_, Some("string")) => {
            let has_format =
                matches!(schema["format"].as_str(), Some("email" | "uri" | "date" | "date-time"));
            let limits = &["format", "minLength", "maxLength"];
            (json!({ "type": "string" }), &limits[usize::from(!has_format)..])
        }
        (_, Some(kind @ ("number" | "integer"))) => {
            (json!({ "type": kind }), &["minimum", "maximum"])
        }
        (_, Some("boolean")) => (json!({ "type": "boolean" }), &[]),
        _ => return None,
    };
    let kept =
        NOTES.iter().chain(limits).filter_map(|&key| Some((key.into(), schema.get(key)?.clone())));
    field.as_object_mut()?.extend(kept.collect::<JsonObject>());
    Some(field)
}

enum Choices<'a> {
    Plain(Vec<&'a str>),
    Titled(Vec<Value>),
}

fn choices(schema: &Value) -> Option<Choices<'_>> {
    if let Some(values) = constants(schema) {
        return Some(Choices::Plain(values));
    }
    let mut options = Vec::new();
    for branch in schema["oneOf"].as_array()? {
        let title = branch["title"].as_str().or(branch["description"].as_str());
        let option = |value| json!({ "const": value, "title": title.unwrap_or(value) });
        options.extend(constants(branch)?.into_iter().map(option));
    }
    Some(Choices::Titled(options))
}
