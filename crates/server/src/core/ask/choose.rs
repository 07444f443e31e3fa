//! Questions whose options are known only at run time.

use compere_types::FormSchema;
use futures_util::TryFutureExt;
use serde_json::{Value, json};

use super::{Ask, Question};

/// The one field of the form.
const FIELD: &str = "choice";

/// One option of [`Ask::choose`]. It is made from its text, or from a value and the label to show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    value: String,
    label: Option<String>,
}

impl From<String> for Choice {
    fn from(value: String) -> Self {
        Self { value, label: None }
    }
}

impl From<&String> for Choice {
    fn from(value: &String) -> Self {
        value.clone().into()
    }
}

impl From<&str> for Choice {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl<V: ToString, L: Into<String>> From<(V, L)> for Choice {
    fn from((value, label): (V, L)) -> Self {
        Self { value: value.to_string(), label: Some(label.into()) }
    }
}

impl Ask {
    /// Asks the user to pick one of `options`, and gives its value. With none, the question fails.
    ///
    /// ```
    /// use compere_server::{Ask, ToolError};
    ///
    /// async fn which_project(ask: Ask) -> Result<String, ToolError> {
    ///     ask.choose("project", "Which project?", [(17, "Website"), (23, "Billing")]).await
    /// }
    /// ```
    pub fn choose(
        &self,
        key: impl Into<String>,
        message: impl Into<String>,
        options: impl IntoIterator<Item = impl Into<Choice>>,
    ) -> Question<String> {
        let Some(field) = one_of(options, "oneOf") else {
            return Question::failed(crate::core::HandlerError::new(
                "There is nothing to choose from.",
            ));
        };
        let filled = self.fill(key, message, FormSchema::empty().required_field(FIELD, field));
        Question::new(filled.map_ok(|values| text(&values[FIELD])))
    }

    /// Asks the user to tick any of `options`, and gives their values, each once and in the order of
    /// `options`. With none, nothing is asked.
    pub fn choose_many(
        &self,
        key: impl Into<String>,
        message: impl Into<String>,
        options: impl IntoIterator<Item = impl Into<Choice>>,
    ) -> Question<Vec<String>> {
        let options: Vec<Choice> = options.into_iter().map(Into::into).collect();
        let Some(mut items) = one_of(options.clone(), "anyOf") else {
            return Question::new(std::future::ready(Ok(Vec::new())));
        };
        if let Some(titled) = items.get("anyOf") {
            items = json!({ "anyOf": titled });
        }
        let form = FormSchema::empty().field(FIELD, json!({ "type": "array", "items": items }));
        Question::new(self.fill(key, message, form).map_ok(|mut values| {
            let ticked = values.remove(FIELD).unwrap_or_default();
            let ticked = ticked.as_array().map(Vec::as_slice).unwrap_or_default();
            let values = options.into_iter().map(|option| option.value);
            values.filter(|value| ticked.iter().any(|it| it == value)).collect()
        }))
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The schema of a string that is one of `options`. Labelled ones are listed under `union`.
fn one_of(options: impl IntoIterator<Item = impl Into<Choice>>, union: &str) -> Option<Value> {
    let mut seen = std::collections::HashSet::new();
    let mut options: Vec<Choice> = options.into_iter().map(Into::into).collect();
    options.retain(|option| seen.insert(option.value.clone()));
    if options.is_empty() {
        return None;
    }
    if options.iter().all(|option| option.label.is_none()) {
        let values: Vec<_> = options.iter().map(|option| &option.value).collect();
        return Some(json!({ "type": "string", "enum": values }));
    }
    let titled = |Choice { value, label }: &Choice| json!({ "const": value, "title": label.as_ref().unwrap_or(value) });
    Some(json!({ "type": "string", union: options.iter().map(titled).collect::<Vec<_>>() }))
}
