//! The blocks that tool results and prompts are made of.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::{ResourceContents, ResourceInfo};

/// Who speaks, or who something is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

wire! {
    /// Hints on how a client should use a block or a resource.
    pub struct Annotations {} optional {
        /// Who it is for.
        audience: Vec<Role>,
        /// How much it matters, from 0 to 1.
        priority: f64,
        /// When it last changed, in ISO 8601.
        last_modified: String,
    }

    /// Text.
    pub struct TextContent {
        /// The text.
        text: String,
    } optional {
        /// Hints for the client.
        annotations: Annotations,
    }

    /// An image.
    pub struct ImageContent {
        /// The bytes, in Base64.
        data: String,
        /// Their media type.
        mime_type: String,
    } optional {
        /// Hints for the client.
        annotations: Annotations,
    }

    /// A sound.
    pub struct AudioContent {
        /// The bytes, in Base64.
        data: String,
        /// Their media type.
        mime_type: String,
    } optional {
        /// Hints for the client.
        annotations: Annotations,
    }

    /// A resource, with its contents.
    pub struct EmbeddedResource {
        /// The contents.
        resource: ResourceContents,
    } optional {
        /// Hints for the client.
        annotations: Annotations,
    }
}

tagged! {
    /// One block of a tool result or a prompt.
    pub enum Content {
        /// Text.
        Text(TextContent) = "text",
        /// An image.
        Image(ImageContent) = "image",
        /// A sound.
        Audio(AudioContent) = "audio",
        /// A resource that the client can read later.
        Link(ResourceInfo) = "resource_link",
        /// A resource, with its contents.
        Resource(EmbeddedResource) = "resource",
    }
}

impl Content {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        TextContent::new(text).into()
    }

    /// An image block, from the bytes of the file.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        ImageContent::new(BASE64_STANDARD.encode(bytes), mime_type).into()
    }

    /// An audio block, from the bytes of the file.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        AudioContent::new(BASE64_STANDARD.encode(bytes), mime_type).into()
    }

    /// A link to a resource.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        ResourceInfo::new(uri, name).into()
    }

    /// An embedded resource.
    pub fn resource(contents: ResourceContents) -> Self {
        EmbeddedResource::new(contents).into()
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    /// The bytes of an image, a sound or an embedded resource, if they are valid Base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Image(ImageContent { data, .. }) | Self::Audio(AudioContent { data, .. }) => {
                decode_base64(data)
            }
            Self::Resource(block) => block.resource.bytes(),
            _ => None,
        }
    }
}

/// Also reads what servers send in its place: the alphabet for URLs, line breaks, no padding, and a
/// `data:` URL.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    if let Ok(bytes) = BASE64_STANDARD.decode(text) {
        return Some(bytes);
    }
    let in_a_url = text.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let mut digits =
        in_a_url.map_or(text, |(_, digits)| digits).replace('-', "+").replace('_', "/");
    digits.retain(|digit| !digit.is_ascii_whitespace());
    base64::prelude::BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')).ok()
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// Joins text blocks with line breaks.
pub(crate) fn join_lines<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}
