//! Sampling: a server asks the client's model to write something.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{AudioContent, Content, ImageContent, JsonObject, Role, TextContent, ToolInfo};

wire! {
    /// The model's call of a tool.
    pub struct ToolUseContent {
        /// The id that the result repeats.
        id: String,
        /// The tool.
        name: String,
        /// The arguments.
        input: JsonObject,
    }

    /// The result of a tool that the model called.
    pub struct ToolResultContent {
        /// The id of the call.
        tool_use_id: String,
        /// What the model reads.
        content: Vec<Content>,
    } optional {
        /// What programs read. Here `null` is a value.
        #[serde(deserialize_with = "crate::wire::keep_null")]
        structured_content: Value,
        /// Whether the tool failed.
        is_error: bool,
    }

    /// One message of a conversation.
    pub struct SamplingMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: SamplingContent,
    }

    /// A model that the server would like.
    pub struct ModelHint {} optional {
        /// Part of the model's name.
        name: String,
    }

    /// How to choose a model. Each priority is from 0 to 1.
    pub struct ModelPreferences {} optional {
        /// Models, best first.
        hints: Vec<ModelHint>,
        /// How much cost matters.
        cost_priority: f64,
        /// How much speed matters.
        speed_priority: f64,
        /// How much ability matters.
        intelligence_priority: f64,
    }

    /// Whether the model must use a tool.
    pub struct ToolChoice {} optional {
        /// `auto`, `required` or `none`.
        mode: String,
    }

    /// The parameters of `sampling/createMessage`.
    pub struct CreateMessageParams {
        /// The conversation so far.
        messages: Vec<SamplingMessage>,
        /// The most tokens to write.
        max_tokens: u64 as u64,
    } optional {
        /// The system prompt.
        system_prompt: String,
        /// How to choose a model.
        model_preferences: ModelPreferences,
        /// `none`, `thisServer` or `allServers`.
        include_context: String,
        /// The temperature.
        temperature: f64,
        /// Texts at which to stop.
        stop_sequences: Vec<String>,
        /// Settings for the model's provider.
        metadata: JsonObject,
        /// Tools that the model may call.
        tools: Vec<ToolInfo>,
        /// Whether it must call one.
        tool_choice: ToolChoice,
    }

    /// The result of `sampling/createMessage`.
    pub struct CreateMessageResult {
        /// Who says it.
        role: Role,
        /// What is said.
        content: SamplingContent,
        /// The model that wrote it.
        model: String,
    } optional {
        /// Such as `endTurn`, `stopSequence`, `maxTokens` or `toolUse`.
        stop_reason: String,
    }
}

tagged! {
    /// One block of a sampled conversation.
    pub enum SamplingBlock {
        /// Text.
        Text(TextContent) = "text",
        /// An image.
        Image(ImageContent) = "image",
        /// A sound.
        Audio(AudioContent) = "audio",
        /// The model calls a tool.
        ToolUse(ToolUseContent) = "tool_use",
        /// A tool answers.
        ToolResult(ToolResultContent) = "tool_result",
    }
}

/// The content of a sampled message, which the wire gives as one block or as a list.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SamplingContent {
    /// One block.
    One(Box<SamplingBlock>),
    /// A list.
    Many(Vec<SamplingBlock>),
}

impl SamplingContent {
    /// The blocks, whichever form they came in.
    pub fn blocks(&self) -> &[SamplingBlock] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }

    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        crate::content::join_lines(self.blocks().iter().filter_map(|block| match block {
            SamplingBlock::Text(block) => Some(block.text.as_str()),
            _ => None,
        }))
    }

    /// The model's calls of tools.
    pub fn tool_uses(&self) -> impl Iterator<Item = &ToolUseContent> {
        self.blocks().iter().filter_map(|block| match block {
            SamplingBlock::ToolUse(call) => Some(call),
            _ => None,
        })
    }
}

impl<'de> Deserialize<'de> for SamplingContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => serde_json::from_value(list).map(Self::Many),
            block => serde_json::from_value(block).map(Self::One),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl From<SamplingBlock> for SamplingContent {
    fn from(block: SamplingBlock) -> Self {
        Self::One(Box::new(block))
    }
}

impl From<Vec<SamplingBlock>> for SamplingContent {
    fn from(blocks: Vec<SamplingBlock>) -> Self {
        Self::Many(blocks)
    }
}

impl From<String> for SamplingContent {
    fn from(text: String) -> Self {
        SamplingBlock::Text(TextContent::new(text)).into()
    }
}

impl From<&str> for SamplingContent {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl SamplingMessage {
    /// A message from the user.
    pub fn user(content: impl Into<SamplingContent>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<SamplingContent>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

impl CreateMessageParams {
    /// Whether this needs a client that can sample with tools.
    pub fn uses_tools(&self) -> bool {
        let mut blocks = self.messages.iter().flat_map(|message| message.content.blocks());
        self.tools.is_some()
            || self.tool_choice.is_some()
            || blocks
                .any(|it| matches!(it, SamplingBlock::ToolUse(_) | SamplingBlock::ToolResult(_)))
    }

    /// Checks that each use of a tool is answered by the next message, which holds nothing else.
    pub fn check(&self) -> Result<(), &'static str> {
        let mut open = BTreeSet::new();
        for SamplingMessage { content, .. } in &self.messages {
            let results = content.blocks().iter().filter_map(|block| match block {
                SamplingBlock::ToolResult(result) => Some(&result.tool_use_id),
                _ => None,
            });
            if ![0, content.blocks().len()].contains(&results.clone().count()) {
                return Err("a message with tool results must hold nothing else");
            }
            if open != results.collect() {
                return Err("each tool use needs its result in the next message");
            }
            open = content.tool_uses().map(|call| &call.id).collect();
        }
        if open.is_empty() { Ok(()) } else { Err("the last tool use has no result") }
    }
}
