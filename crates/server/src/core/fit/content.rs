//! Content kinds that an old client would refuse the whole result for.

use compere_types::{
    Content, EmbeddedResource, Feature, ProtocolVersion, ResourceContents, TextContent,
};

/// Turns `block` into an older kind that keeps its data, if `version` lacks its own.
pub(super) fn fit(block: &mut Content, version: ProtocolVersion) {
    match block {
        Content::Audio(audio) if !version.has(Feature::Audio) => {
            let contents = ResourceContents::new("attachment:audio")
                .mime_type(std::mem::take(&mut audio.mime_type))
                .blob(std::mem::take(&mut audio.data));
            let mut embedded = EmbeddedResource::new(contents);
            embedded.annotations = audio.annotations.take();
            *block = embedded.into();
        }
        Content::Link(link) if !version.has(Feature::ResourceLinks) => {
            let mut text = TextContent::new(format!("{}: {}", link.name, link.uri));
            text.annotations = link.annotations.take();
            *block = text.into();
        }
        _ => {}
    }
}
