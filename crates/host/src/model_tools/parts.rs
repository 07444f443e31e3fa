//! Reduces a tool's result to what every model API can carry: text, and images.

use compere_types::{CallToolResult, Content, ResourceContents, Role};

/// The kinds of image that the OpenAI and Anthropic APIs take.
pub(super) const USUAL_IMAGES: &[&str] = &["image/png", "image/jpeg", "image/webp", "image/gif"];

pub(super) enum Part<'a> {
    Text(String),
    Image { mime_type: &'a str, base64: &'a str },
}

impl Part<'_> {
    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image { .. } => None,
        }
    }
}

/// The parts of `result`, for an API that takes `images`. At least one is text, and none is empty.
pub(super) fn parts<'a>(result: &'a CallToolResult, images: &[&str]) -> Vec<Part<'a>> {
    let media = |mime_type: &'a str, base64: &'a str| {
        if images.contains(&mime_type) {
            return Part::Image { mime_type, base64 };
        }
        Part::Text(format!(
            "[The tool gave data of the type {mime_type}, which cannot be shown here.]"
        ))
    };
    let mut parts = Vec::new();
    for block in result.content.iter().filter(|block| is_for_the_model(block)) {
        parts.push(match block {
            Content::Text(block) => Part::Text(block.text.clone()),
            Content::Image(image) => media(&image.mime_type, &image.data),
            Content::Audio(audio) => media(&audio.mime_type, &audio.data),
            Content::Link(link) => Part::Text(format!("{}: {}", link.name, link.uri)),
            Content::Resource(embedded) => match &embedded.resource {
                ResourceContents { blob: Some(blob), mime_type, .. } => {
                    media(mime_type.as_deref().unwrap_or("application/octet-stream"), blob)
                }
                ResourceContents { uri, text, .. } => {
                    Part::Text(format!("{uri}:\n{}", text.as_deref().unwrap_or_default()))
                }
            },
            _ => Part::Text("[The tool gave content of an unknown kind.]".into()),
        });
    }
    parts.retain(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
    if !parts.iter().any(|part| part.as_text().is_some()) {
        let text = match &result.structured_content {
            Some(structured) => structured.as_str(),
            None if !parts.is_empty() => "[The tool gave an image.]",
            None if result.content.iter().all(is_for_the_model) => "[The tool gave no content.]",
            None => "[The tool gave content for the user alone.]",
        };
        parts.insert(0, Part::Text(text.into()));
    }
    parts
}

/// The text parts, joined by line breaks.
pub(super) fn text_of(parts: &[Part<'_>]) -> String {
    parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
}

/// A block that is marked for the user alone is left out.
fn is_for_the_model(block: &Content) -> bool {
    let annotations = match block {
        Content::Text(it) => &it.annotations,
        Content::Image(it) => &it.annotations,
        Content::Audio(it) => &it.annotations,
        Content::Link(it) => &it.annotations,
        Content::Resource(it) => &it.annotations,
        _ => &None,
    };
    annotations.as_ref().and_then(|it| it.audience.as_deref()) != Some(&[Role::User])
}
