//! Resources and their contents. URIs stay strings: URL parsers rewrite or refuse valid ones.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Annotations, CacheScope, Icon, InputResponses};

wire! {
    /// A resource, as a list or a link describes it.
    pub struct ResourceInfo {
        /// Its URI.
        uri: String,
        /// Its name, for programs.
        name: String,
    } optional {
        /// Its name, for people.
        title: String,
        /// What it is.
        description: String,
        /// Its media type.
        mime_type: String,
        /// Its size in bytes.
        #[serde(deserialize_with = "crate::wire::count")]
        size: u64 as u64,
        /// Hints for the client.
        annotations: Annotations,
        /// Its icons.
        icons: Vec<Icon>,
    }

    /// A family of resources, as a list describes it.
    pub struct ResourceTemplateInfo {
        /// An RFC 6570 template of their URIs.
        uri_template: String,
        /// Its name, for programs.
        name: String,
    } optional {
        /// Its name, for people.
        title: String,
        /// What the resources are.
        description: String,
        /// Their media type.
        mime_type: String,
        /// Hints for the client.
        annotations: Annotations,
        /// Its icons.
        icons: Vec<Icon>,
    }

    /// What a resource holds: `text` or a `blob`.
    pub struct ResourceContents {
        /// The resource's URI.
        uri: String,
    } optional {
        /// Its media type.
        mime_type: String,
        /// Its text.
        text: String,
        /// Its bytes, in Base64.
        blob: String,
    }

    /// The parameters of `resources/read`.
    pub struct ReadResourceParams {
        /// The resource.
        uri: String,
    } optional {
        /// The answers to the last round's questions.
        input_responses: InputResponses,
        /// The last round's state, unchanged.
        request_state: String,
    }

    /// The result of `resources/read`.
    pub struct ReadResourceResult {
        /// The resource, or its parts.
        contents: Vec<ResourceContents>,
    } optional {
        /// For how many milliseconds this stays fresh.
        #[serde(deserialize_with = "crate::wire::count")]
        ttl_ms: u64 as u64,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
    }

    /// Parameters that name one resource.
    pub struct UriParams {
        /// The resource.
        uri: String,
    }
}

impl ResourceContents {
    /// Sets `blob` from raw bytes.
    #[must_use]
    pub fn binary(self, bytes: impl AsRef<[u8]>) -> Self {
        self.blob(BASE64_STANDARD.encode(bytes))
    }

    /// The text as UTF-8, or the blob if it is valid Base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &self.text {
            Some(text) => Some(text.clone().into_bytes()),
            None => crate::content::decode_base64(self.blob.as_ref()?),
        }
    }
}

impl ReadResourceResult {
    /// The text parts, joined by line breaks.
    pub fn text(&self) -> String {
        crate::content::join_lines(self.contents.iter().filter_map(|part| part.text.as_deref()))
    }
}
