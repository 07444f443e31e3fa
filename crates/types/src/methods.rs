//! Each method of the core protocol, declared once for both sides.
//!
//! ```
//! use compere_types::ProtocolVersion;
//! use compere_types::methods::{Method, Ping};
//!
//! assert_eq!(Ping::NAME, "ping");
//! assert!(!Ping::VERSIONS.contains(ProtocolVersion::V2026_07_28));
//! ```

use bytestring::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::*;

/// A request: its name, its types, and the revisions that have it.
pub trait Method: 'static {
    /// The name on the wire.
    const NAME: &'static str;
    /// The revisions that have it.
    const VERSIONS: Versions;
    /// The parameter that HTTP repeats in the `Mcp-Name` header.
    const NAME_PARAM: Option<&'static str> = None;
    /// The parameters, an object.
    type Params: Serialize + DeserializeOwned + Send + 'static;
    /// The result, an object.
    type Result: Serialize + DeserializeOwned + Send + 'static;
}

/// A notification: its name, its parameters, and the revisions that have it.
pub trait Notice: 'static {
    /// The name on the wire.
    const NAME: &'static str;
    /// The revisions that have it.
    const VERSIONS: Versions;
    /// The parameters, an object.
    type Params: Serialize + DeserializeOwned + Send + 'static;
}

macro_rules! declare {
    (
        requests {
            $($request:ident = $name:literal, $versions:expr, $params:ty => $result:ty $(, $by:literal)?;)*
        }
        notifications {
            $($notice:ident = $notice_name:literal, $notice_versions:expr, $notice_params:ty;)*
        }
    ) => {
        $(
            #[doc = concat!("`", $name, "`")]
            #[derive(Debug)]
            pub enum $request {}

            impl Method for $request {
                const NAME: &'static str = $name;
                const VERSIONS: Versions = $versions;
                $(const NAME_PARAM: Option<&'static str> = Some($by);)?
                type Params = $params;
                type Result = $result;
            }
        )*
        $(
            #[doc = concat!("`", $notice_name, "`")]
            #[derive(Debug)]
            pub enum $notice {}

            impl Notice for $notice {
                const NAME: &'static str = $notice_name;
                const VERSIONS: Versions = $notice_versions;
                type Params = $notice_params;
            }
        )*

        /// The revisions that have the core request or notification called `method`.
        pub fn core_versions(method: &str) -> Option<Versions> {
            match method {
                $($name => Some($versions),)*
                $($notice_name => Some($notice_versions),)*
                _ => None,
            }
        }

        /// Whether any revision has a core request or notification called `method`.
        pub const fn is_core(method: &str) -> bool {
            $(is_same(method, $name) ||)* $(is_same(method, $notice_name) ||)* false
        }

        /// The parameter of the core request `method` that HTTP repeats in `Mcp-Name`.
        pub fn name_param(method: &str) -> Option<&'static str> {
            match method {
                $($name => $request::NAME_PARAM,)*
                _ => None,
            }
        }

        /// A method's name, without an allocation if it is a core one.
        pub(crate) fn intern(method: &str) -> ByteString {
            match method {
                $($name => ByteString::from_static($name),)*
                $($notice_name => ByteString::from_static($notice_name),)*
                _ => method.into(),
            }
        }
    };
}

/// `==`, which cannot yet be used in a `const fn`.
const fn is_same(a: &str, b: &str) -> bool {
    let mut a = a.as_bytes();
    let mut b = b.as_bytes();
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b)
        && *x == *y
    {
        (a, b) = (a_rest, b_rest);
    }
    a.is_empty() && b.is_empty()
}

const ALL: Versions = Versions::ALL;
const LEGACY: Versions = Versions::LEGACY;
const MODERN: Versions = Versions::MODERN;

declare! {
    requests {
        CallTool = "tools/call", ALL, CallToolParams => CallToolResult, "name";
        ListTools = "tools/list", ALL, ListParams => ListToolsResult;
        ReadResource = "resources/read", ALL, ReadResourceParams => ReadResourceResult, "uri";
        ListResources = "resources/list", ALL, ListParams => ListResourcesResult;
        ListResourceTemplates = "resources/templates/list", ALL, ListParams => ListResourceTemplatesResult;
        GetPrompt = "prompts/get", ALL, GetPromptParams => GetPromptResult, "name";
        ListPrompts = "prompts/list", ALL, ListParams => ListPromptsResult;
        Complete = "completion/complete", ALL, CompleteParams => CompleteResult;
        Discover = "server/discover", MODERN, Empty => DiscoverResult;
        Listen = "subscriptions/listen", MODERN, ListenParams => Empty;
        Initialize = "initialize", LEGACY, InitializeParams => InitializeResult;
        Ping = "ping", LEGACY, Empty => Empty;
        SetLogLevel = "logging/setLevel", LEGACY, SetLogLevelParams => Empty;
        Subscribe = "resources/subscribe", LEGACY, UriParams => Empty;
        Unsubscribe = "resources/unsubscribe", LEGACY, UriParams => Empty;
        Elicit = "elicitation/create", Versions::since(ProtocolVersion::V2025_06_18), ElicitParams => ElicitResult;
        CreateMessage = "sampling/createMessage", ALL, CreateMessageParams => CreateMessageResult;
        ListRoots = "roots/list", ALL, Empty => ListRootsResult;
    }
    notifications {
        Cancelled = "notifications/cancelled", ALL, CancelledParams;
        Progressed = "notifications/progress", ALL, ProgressUpdate;
        Logged = "notifications/message", ALL, LogMessage;
        ToolsChanged = "notifications/tools/list_changed", ALL, Empty;
        PromptsChanged = "notifications/prompts/list_changed", ALL, Empty;
        ResourcesChanged = "notifications/resources/list_changed", ALL, Empty;
        ResourceUpdated = "notifications/resources/updated", ALL, UriParams;
        Acknowledged = "notifications/subscriptions/acknowledged", MODERN, ListenParams;
        Initialized = "notifications/initialized", LEGACY, Empty;
        RootsChanged = "notifications/roots/list_changed", LEGACY, Empty;
        ElicitationCompleted = "notifications/elicitation/complete", Versions::only(ProtocolVersion::V2025_11_25), ElicitationCompletedParams;
    }
}
