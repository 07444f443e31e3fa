//! Prompts: messages that a user picks from a menu.

use std::collections::BTreeMap;

use crate::{Content, Icon, InputResponses, Role};

wire! {
    /// A prompt, as a list describes it.
    pub struct PromptInfo {
        /// The name that requests use.
        name: String,
    } optional {
        /// The name, for people.
        title: String,
        /// What it is for.
        description: String,
        /// What it takes.
        arguments: Vec<PromptArgument>,
        /// Its icons.
        icons: Vec<Icon>,
    }

    /// One argument of a prompt.
    pub struct PromptArgument {
        /// The name that requests use.
        name: String,
    } optional {
        /// The name, for people.
        title: String,
        /// What it means.
        description: String,
        /// Whether it must be given.
        required: bool,
    }

    /// One message of a prompt.
    pub struct PromptMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Content,
    }

    /// The parameters of `prompts/get`.
    pub struct GetPromptParams {
        /// The prompt.
        name: String,
    } optional {
        /// The arguments.
        arguments: BTreeMap<String, String>,
        /// The answers to the last round's questions.
        input_responses: InputResponses,
        /// The last round's state, unchanged.
        request_state: String,
    }

    /// The result of `prompts/get`.
    pub struct GetPromptResult {
        /// The messages.
        messages: Vec<PromptMessage>,
    } optional {
        /// What the prompt is for.
        description: String,
    }
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

impl GetPromptResult {
    /// The text of the messages, joined by line breaks.
    pub fn text(&self) -> String {
        crate::content::join_lines(self.messages.iter().filter_map(|said| said.content.as_text()))
    }
}
