//! From values to a URI, by section 3 of RFC 6570.

use serde_json::Value;

use super::{Operator, Part, TemplateError, UriTemplate, Variable, starts_with_escape};
use crate::JsonObject;

impl UriTemplate {
    /// Fills the template in. A variable that is missing, `null` or an empty list is left out.
    ///
    /// # Errors
    /// If a variable with a length, such as `{name:3}`, is given a list or an object.
    pub fn expand(&self, values: &JsonObject) -> Result<String, TemplateError> {
        let mut uri = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(text) => uri.push_str(&encode(text, true)),
                Part::Expression(operator, variables) => {
                    let mut lead = operator.first;
                    for variable in variables {
                        let value = values.get(&variable.name).unwrap_or(&Value::Null);
                        let items = operator.items(variable, value).map_err(|reason| {
                            TemplateError { template: self.source.clone(), reason }
                        })?;
                        for item in items {
                            uri.extend(lead.replace(operator.separator));
                            uri.push_str(&item);
                        }
                    }
                }
            }
        }
        Ok(uri)
    }
}

impl Operator {
    /// What one variable adds, as items that the separator joins.
    fn items(self, variable: &Variable, value: &Value) -> Result<Vec<String>, String> {
        let text = |value: &Value| encode(&scalar(value), self.allows_reserved);
        let key = |key: &str| encode(key, self.allows_reserved);
        let name = &variable.name;
        let members: Vec<(Option<String>, String)> = match value {
            Value::Null => return Ok(Vec::new()),
            Value::Array(_) | Value::Object(_) if variable.prefix.is_some() => {
                return Err(format!("`{name}` has a length, so its value must be a string"));
            }
            Value::Array(list) => list.iter().map(|item| (None, text(item))).collect(),
            Value::Object(map) => map.iter().map(|(k, v)| (Some(key(k)), text(v))).collect(),
            _ => {
                let length = variable.prefix.unwrap_or(usize::MAX);
                vec![(None, key(&scalar(value).chars().take(length).collect::<String>()))]
            }
        };
        if variable.explode || members.is_empty() {
            let item = |(key, value): (Option<String>, String)| match key {
                Some(key) if !self.named => format!("{key}={value}"),
                key => self.label(key.as_ref().unwrap_or(name), value),
            };
            return Ok(members.into_iter().map(item).collect());
        }
        let flat: Vec<_> =
            members.into_iter().flat_map(|(k, v)| k.into_iter().chain([v])).collect();
        Ok(vec![self.label(name, flat.join(","))])
    }

    fn label(self, name: &str, value: String) -> String {
        match self.named {
            false => value,
            true if value.is_empty() && self.separator == ';' => name.to_owned(),
            true => format!("{name}={value}"),
        }
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn encode(text: &str, allows_reserved: bool) -> String {
    let mut encoded = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let is_reserved = ":/?#[]@!$&'()*+,;=".contains(c) || starts_with_escape(&text[index..]);
        if c.is_ascii_alphanumeric() || "-._~".contains(c) || allows_reserved && is_reserved {
            encoded.push(c);
        } else {
            encoded.extend(
                c.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte),
            );
        }
    }
    encoded
}
