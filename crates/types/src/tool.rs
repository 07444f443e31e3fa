//! Tools, their calls and their results.

use std::fmt;

use serde::de::DeserializeOwned;

use crate::{Content, Icon, InputResponses, JsonObject, RawJson, RawObject, TreeLimit};

wire! {
    /// A tool, as a list describes it.
    pub struct ToolInfo {
        /// The name that calls use.
        name: String,
        /// The JSON Schema of the arguments.
        input_schema: JsonObject,
    } optional {
        /// The name, for people.
        title: String,
        /// What the tool does, for the model.
        description: String,
        /// The JSON Schema of the structured result.
        output_schema: JsonObject,
        /// How the tool behaves.
        annotations: ToolAnnotations,
        /// Its icons.
        icons: Vec<Icon>,
    }

    /// Hints on how a tool behaves. Trust them no more than the server that they come from.
    pub struct ToolAnnotations {} optional {
        /// The name, for people.
        title: String,
        /// It changes nothing. Unset means false.
        read_only_hint: bool,
        /// It may destroy something. Unset means true.
        destructive_hint: bool,
        /// Repeating a call has no further effect. Unset means false.
        idempotent_hint: bool,
        /// It deals with the world outside the server. Unset means true.
        open_world_hint: bool,
    }

    /// The parameters of `tools/call`.
    pub struct CallToolParams {
        /// The tool.
        name: String,
    } optional {
        /// The arguments, an object.
        arguments: RawJson,
        /// The answers to the last round's questions.
        input_responses: InputResponses,
        /// The last round's state, unchanged.
        request_state: String,
    }

    /// The result of `tools/call`.
    pub struct CallToolResult {
        /// What the model reads.
        #[serde(default, deserialize_with = "crate::wire::null_as_default")]
        content: Vec<Content>,
    } optional {
        /// What programs read. Here `null` is a value.
        #[serde(deserialize_with = "crate::wire::keep_null")]
        structured_content: RawJson,
        /// Whether the tool failed.
        is_error: bool,
    }
}

impl ToolInfo {
    /// Whether the annotations say that calling twice does no more than calling once.
    pub fn is_repeatable(&self) -> bool {
        self.annotations.as_ref().is_some_and(|hints| {
            hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true)
        })
    }
}

/// A tool's own report that it failed.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolFailed(pub Box<CallToolResult>);

impl fmt::Display for ToolFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text())
    }
}

impl std::error::Error for ToolFailed {}

impl CallToolResult {
    /// Reads a peer's result, within [`TreeLimit::RESULT`]. Its structured content stays text, so it
    /// may be of any size, and no number in it loses a digit.
    pub fn read(mut members: RawObject) -> serde_json::Result<Self> {
        fn member<T: DeserializeOwned>(json: Option<RawJson>) -> serde_json::Result<Option<T>> {
            json.map_or(Ok(None), |json| json.decode_within(TreeLimit::RESULT))
        }

        let structured = members.remove("structuredContent");
        // The usual members one by one, which saves joining them only to split them again.
        let content = members.remove("content");
        let meta = members.remove("_meta");
        let rest = (!members.is_empty()).then(|| members.to_json());
        let mut result = member(rest)?.unwrap_or_else(|| Self::new([]));
        result.content = member(content)?.unwrap_or_default();
        result.meta = member(meta)?;
        result.structured_content = structured.map(|json| json.detached());
        Ok(result)
    }

    /// A failure that the model can read.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new([Content::text(message)]).is_error(true)
    }

    /// Whether the tool failed.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// Turns a failure of the tool into an `Err`.
    pub fn into_result(self) -> Result<Self, ToolFailed> {
        if self.failed() { Err(ToolFailed(Box::new(self))) } else { Ok(self) }
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        crate::content::join_lines(self.content.iter().filter_map(Content::as_text))
    }

    /// The structured result. Where a revision cannot carry one, this reads the text copy.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match &self.structured_content {
            Some(structured) => structured.decode(),
            None => {
                let text = self.content.iter().rev().find_map(Content::as_text);
                crate::read_untrusted(text.unwrap_or_default().as_bytes())
            }
        }
    }
}
