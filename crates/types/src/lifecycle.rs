//! How peers introduce themselves, and the parts that every kind of list shares.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ClientCapabilities, ServerCapabilities};

wire! {
    /// Parameters or a result with nothing of their own.
    pub struct Empty {}

    /// The name and version of a client or server. It is self-reported: never trust it.
    pub struct Implementation {
        /// The name, for programs.
        name: String,
        /// The version.
        #[serde(default)]
        version: String,
    } optional {
        /// The name, for people.
        title: String,
        /// What it does.
        description: String,
        /// Its home page.
        website_url: String,
        /// Its icons.
        icons: Vec<Icon>,
    }

    /// An image that stands for a server, tool, resource or prompt.
    pub struct Icon {
        /// An `https:` or `data:` URI.
        src: String,
    } optional {
        /// The image's media type.
        mime_type: String,
        /// The sizes that it suits, such as `48x48` or `any`.
        sizes: Vec<String>,
        /// The background that it suits: `light` or `dark`.
        theme: String,
    }

    /// The parameters of `initialize`.
    pub struct InitializeParams {
        /// The newest revision that the client speaks.
        protocol_version: String,
        /// What the client can do.
        #[serde(default, deserialize_with = "crate::wire::null_as_default")]
        capabilities: ClientCapabilities,
        /// Who the client is.
        client_info: Implementation,
    }

    /// The result of `initialize`.
    pub struct InitializeResult {
        /// The revision that the server chose.
        protocol_version: String,
        /// What the server offers.
        #[serde(default, deserialize_with = "crate::wire::null_as_default")]
        capabilities: ServerCapabilities,
        /// Who the server is.
        server_info: Implementation,
    } optional {
        /// How a model should use this server.
        instructions: String,
    }

    /// The result of `server/discover`.
    pub struct DiscoverResult {
        /// The revisions that the server speaks.
        supported_versions: Vec<String>,
        /// What the server offers.
        #[serde(default, deserialize_with = "crate::wire::null_as_default")]
        capabilities: ServerCapabilities,
    } optional {
        /// How a model should use this server.
        instructions: String,
        /// For how many milliseconds this stays fresh.
        #[serde(deserialize_with = "crate::wire::count")]
        ttl_ms: u64 as u64,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
    }

    /// The parameters of any list.
    pub struct ListParams {} optional {
        /// Where the page starts. An empty string is a real cursor.
        cursor: String,
    }
}

/// Who may share a cached result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CacheScope {
    /// Anyone: the result is the same for every caller.
    Public,
    /// Only the same caller. A scope that this release does not know reads as this.
    #[default]
    #[serde(other)]
    Private,
}

/// How long a client may reuse a result, and who may share it. The default is not at all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheHint {
    /// For how many milliseconds the result stays fresh.
    pub ttl_ms: u64,
    /// Who may share it.
    pub scope: CacheScope,
}

impl CacheHint {
    /// Fresh for `ttl`, for the same caller only.
    pub fn private(ttl: Duration) -> Self {
        let ttl_ms = ttl.as_millis().try_into().unwrap_or(u64::MAX);
        Self { ttl_ms, scope: CacheScope::Private }
    }

    /// Fresh for `ttl`, for every caller.
    pub fn public(ttl: Duration) -> Self {
        Self { scope: CacheScope::Public, ..Self::private(ttl) }
    }
}

/// Declares the result of a list method.
macro_rules! page {
    ($(#[$attr:meta])* $name:ident { $field:ident: $item:ty }) => {
        wire! {
            $(#[$attr])*
            pub struct $name {
                /// The items on this page.
                #[serde(deserialize_with = "crate::wire::null_as_default")]
                $field: Vec<$item>,
            } optional {
                /// Where the next page starts, if there is one.
                next_cursor: String,
                /// For how many milliseconds this stays fresh.
                #[serde(deserialize_with = "crate::wire::count")]
                ttl_ms: u64 as u64,
                /// Who may share a cached copy.
                cache_scope: CacheScope,
            }
        }
    };
}

page! {
    /// A page of `tools/list`.
    ListToolsResult { tools: crate::ToolInfo }
}

page! {
    /// A page of `resources/list`.
    ListResourcesResult { resources: crate::ResourceInfo }
}

page! {
    /// A page of `resources/templates/list`.
    ListResourceTemplatesResult { resource_templates: crate::ResourceTemplateInfo }
}

page! {
    /// A page of `prompts/list`.
    ListPromptsResult { prompts: crate::PromptInfo }
}
