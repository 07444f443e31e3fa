//! Suggestions for an argument of a prompt or a variable of a resource template.

use std::collections::BTreeMap;

wire! {
    /// Names a prompt.
    pub struct PromptReference {
        /// The prompt's name.
        name: String,
    }

    /// Names a resource template.
    pub struct TemplateReference {
        /// The template, as it is listed.
        uri: String,
    }

    /// The argument that the user is typing.
    pub struct CompletionArgument {
        /// Its name.
        name: String,
        /// What has been typed so far.
        value: String,
    }

    /// What else the user has filled in.
    pub struct CompletionContext {} optional {
        /// The other arguments.
        arguments: BTreeMap<String, String>,
    }

    /// The parameters of `completion/complete`.
    pub struct CompleteParams {
        /// What the argument belongs to.
        #[serde(rename = "ref")]
        reference: Reference,
        /// The argument.
        argument: CompletionArgument,
    } optional {
        /// What else the user has filled in.
        context: CompletionContext,
    }

    /// Suggestions, best first.
    pub struct Completion {
        /// At most 100 values.
        values: Vec<String>,
    } optional {
        /// How many there are in all.
        #[serde(deserialize_with = "crate::wire::count")]
        total: u64 as u64,
        /// Whether there are more than these.
        has_more: bool,
    }

    /// The result of `completion/complete`.
    pub struct CompleteResult {
        /// The suggestions.
        completion: Completion,
    }
}

tagged! {
    /// What an argument belongs to.
    pub enum Reference {
        /// A prompt.
        Prompt(PromptReference) = "ref/prompt",
        /// A resource template.
        Template(TemplateReference) = "ref/resource",
    }
}

impl Reference {
    /// The prompt called `name`.
    pub fn prompt(name: impl Into<String>) -> Self {
        PromptReference::new(name).into()
    }

    /// The resource template `template`.
    pub fn template(template: impl Into<String>) -> Self {
        TemplateReference::new(template).into()
    }
}
