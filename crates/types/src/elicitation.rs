//! Elicitation: a server asks the user to fill in a form, or to visit a URL.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::JsonObject;

wire! {
    /// The parameters of `elicitation/create`: a form or a URL.
    pub struct ElicitParams {
        /// What to tell the user.
        message: String,
    } optional {
        /// `form` or `url`. Unset means `form`.
        mode: String,
        /// The form.
        requested_schema: FormSchema,
        /// The page to visit.
        url: String,
        /// Names a visit, in 2025-11-25 only.
        elicitation_id: String,
    }

    /// A form: the schema of a flat object.
    pub struct FormSchema {
        /// Always `object`.
        #[serde(rename = "type")]
        kind: String,
        /// The fields.
        #[serde(default)]
        properties: FormFields,
    } optional {
        /// The fields that must be filled in.
        required: Vec<String>,
    }

    /// The result of `elicitation/create`.
    pub struct ElicitResult {
        /// What the user did.
        action: ElicitAction,
    } optional {
        /// The values of an accepted form.
        content: JsonObject,
    }

    /// The parameters of `notifications/elicitation/complete`.
    pub struct ElicitationCompletedParams {
        /// The visit that has ended.
        elicitation_id: String,
    }
}

/// What the user did with a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitAction {
    /// Agreed.
    Accept,
    /// Said no.
    Decline,
    /// Dismissed it without choosing.
    Cancel,
}

impl ElicitParams {
    /// Asks the user to fill in `form`.
    pub fn form(message: impl Into<String>, form: FormSchema) -> Self {
        Self::new(message).mode("form").requested_schema(form)
    }

    /// Asks the user to visit `url`.
    pub fn visit(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(message).mode("url").url(url)
    }

    /// Whether this asks for a visit, not a form.
    pub fn is_url(&self) -> bool {
        self.mode.as_deref() == Some("url")
    }
}

impl ElicitResult {
    /// Accepts a form with the members of `values`. For a visit, pass [`Value::Null`].
    pub fn accept(values: Value) -> Self {
        match values {
            Value::Object(values) => Self::new(ElicitAction::Accept).content(values),
            _ => Self::new(ElicitAction::Accept),
        }
    }

    /// The user said no.
    pub fn decline() -> Self {
        Self::new(ElicitAction::Decline)
    }

    /// The user dismissed the question.
    pub fn cancel() -> Self {
        Self::new(ElicitAction::Cancel)
    }
}

impl FormSchema {
    /// A form with no fields.
    pub fn empty() -> Self {
        Self::new("object", FormFields::default())
    }

    /// Adds a field that may be left out.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, schema: Value) -> Self {
        self.properties.0.push((name.into(), schema));
        self
    }

    /// Adds a field that must be filled in.
    #[must_use]
    pub fn required_field(mut self, name: impl Into<String>, schema: Value) -> Self {
        let name = name.into();
        self.required.get_or_insert_default().push(name.clone());
        self.field(name, schema)
    }

    /// Gives each field that `values` lacks its default, if it has one.
    pub fn fill_defaults(&self, values: &mut JsonObject) {
        for (name, schema) in &self.properties.0 {
            if let Some(default) = schema.get("default").filter(|default| !default.is_null()) {
                values.entry(name).or_insert_with(|| default.clone());
            }
        }
    }
}

/// The names and schemas of a form's fields, in the order that the user should see.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FormFields(pub Vec<(String, Value)>);

impl Serialize for FormFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, schema)| (name, schema)))
    }
}

impl<'de> Deserialize<'de> for FormFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> Visitor<'de> for InOrder {
            type Value = FormFields;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of field schemas")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<FormFields, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(FormFields)
            }
        }

        deserializer.deserialize_map(InOrder)
    }
}
