//! Validates a tool's structured output against its schema, without ever losing the result.

use std::fmt;
use std::sync::OnceLock;

use compere_schema::{Formats, Validator};
use compere_transport::tolerance::Quirk;
use compere_types::{CallToolResult, JsonObject, RawJson};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

/// What cannot be in a URI as it is.
const NOT_IN_A_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The result of a tool that has run, and whose output breaks its own schema. It is the
/// [`source`](std::error::Error::source) of that call's [`Error::BadAnswer`](crate::Error::BadAnswer).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct InvalidOutput {
    /// The result, as it came.
    pub result: CallToolResult,
}

impl fmt::Display for InvalidOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tool has run, and its output is not what its schema says")
    }
}

impl std::error::Error for InvalidOutput {}

pub(crate) struct OutputSchema {
    tool: String,
    schema: JsonObject,
    /// Compiled at the first call, since most listed tools are never called.
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchema {
    pub(crate) fn new(tool: &str, schema: &JsonObject) -> Self {
        Self { tool: tool.into(), schema: schema.clone(), validator: OnceLock::new() }
    }

    /// A schema that cannot be compiled says nothing against the output.
    pub(crate) fn check(&self, structured: Option<RawJson>) -> Result<(), String> {
        let Some(validator) = self.validator.get_or_init(|| self.compile()) else { return Ok(()) };
        let structured = structured.ok_or("has an output schema, but gave no structured output")?;
        validator
            .check(&structured)
            .map_err(|violation| format!("broke its output schema: {violation}"))
    }

    fn compile(&self) -> Option<Validator> {
        let fault = match Validator::new(self.schema.clone(), Formats::Ignore) {
            Ok(validator) => return Some(validator),
            Err(fault) => fault,
        };
        let mut escaped = self.schema.clone();
        escape_references(&mut escaped);
        let validator = Validator::new(escaped, Formats::Ignore).ok();
        match validator {
            Some(_) => Quirk::RefNotEscaped.report(&self.tool),
            None => Quirk::OutputUnchecked.report(format_args!("{}: {fault}", self.tool)),
        }
        validator
    }
}

/// zod writes a definition's name into a `$ref` as it is, spaces and all.
fn escape_references(schema: &mut JsonObject) {
    for (key, value) in schema {
        match value {
            Value::String(target) if key == "$ref" => {
                *target = utf8_percent_encode(target, NOT_IN_A_URI).to_string();
            }
            Value::Object(inner) => escape_references(inner),
            Value::Array(items) => {
                for inner in items.iter_mut().filter_map(Value::as_object_mut) {
                    escape_references(inner);
                }
            }
            _ => {}
        }
    }
}
