//! What every model API needs of a tool: a name that it takes, a description, and an object's schema.

use std::collections::HashSet;

use compere_types::{JsonObject, ToolInfo};
use serde_json::json;

/// The shortest limit of the three APIs.
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone)]
pub(super) struct Definition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) schema: JsonObject,
}

impl Definition {
    /// One for each of `tools`, in order. A tool whose name will do keeps it.
    pub(super) fn of_all(tools: &[&ToolInfo]) -> Vec<Self> {
        let kept: HashSet<_> =
            tools.iter().map(|tool| &tool.name).filter(|it| safe(it) == **it).collect();
        let mut given = HashSet::new();
        let mut definitions = Vec::new();
        for tool in tools {
            let base = safe(&tool.name);
            let mut name = base.clone();
            for number in 2.. {
                if (name == tool.name || !kept.contains(&name)) && given.insert(name.clone()) {
                    break;
                }
                let suffix = format!("_{number}");
                name = [&base[..base.len().min(LONGEST_NAME - suffix.len())], &suffix].concat();
            }
            let description = tool.description.clone().or(tool.title.clone()).unwrap_or_default();
            definitions.push(Self { name, description, schema: object_schema(&tool.input_schema) });
        }
        definitions
    }
}

/// `name` with only the characters that all the APIs take. Gemini wants a letter or `_` first.
fn safe(name: &str) -> String {
    let first = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    first.into_iter().chain(rest).take(LONGEST_NAME).collect()
}

/// The APIs want `type` and `properties` spelt out, and have no use for `$schema`.
fn object_schema(schema: &JsonObject) -> JsonObject {
    let mut schema = schema.clone();
    schema.shift_remove("$schema");
    schema.entry("type").or_insert(json!("object"));
    schema.entry("properties").or_insert(json!({}));
    schema
}
