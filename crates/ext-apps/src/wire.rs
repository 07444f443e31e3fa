//! The extension's names, and what ties a tool to a view.

use compere_types::ToolInfo;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/ui";
/// The media type of a view.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

/// The extension's key in the `_meta` of a tool or a resource.
pub(crate) const META_KEY: &str = "ui";
pub(crate) const SCHEME: &str = "ui://";

/// Who may see and call a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Audience {
    /// The model.
    Model,
    /// The views of the tool's own server.
    App,
}

/// What a tool says of its view and its audience.
///
/// ```
/// use compere_ext_apps::{Audience, ToolUi};
/// use compere_types::{JsonObject, ToolInfo};
/// use serde_json::json;
///
/// let tool = ToolInfo::new("refresh", JsonObject::new()).meta("ui", json!({ "visibility": ["app"] }));
/// assert!(!ToolUi::of(&tool).is_for(Audience::Model));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolUi {
    /// The `ui://` URI of the view that shows its results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_uri: Option<String>,
    /// Who may see and call it.
    pub visibility: Vec<Audience>,
}

impl ToolUi {
    /// Reads `tool`. One that says nothing is for everyone, and one whose `visibility` cannot be
    /// read is for nobody.
    pub fn of(tool: &ToolInfo) -> Self {
        let meta = |key: &str| tool.meta.as_ref()?.get(key);
        let field = |key: &str| meta(META_KEY)?.get(key).filter(|value| !value.is_null());
        // The flat key is deprecated, but older servers have only that.
        let uri = field("resourceUri").or(meta("ui/resourceUri")).and_then(Value::as_str);
        let known = |listed: &Value| {
            let names = listed.as_array().into_iter().flatten();
            names.filter_map(|name| Audience::deserialize(name).ok()).collect()
        };
        Self {
            resource_uri: uri.filter(|uri| uri.starts_with(SCHEME)).map(Into::into),
            visibility: field("visibility").map_or(vec![Audience::Model, Audience::App], known),
        }
    }

    /// Whether `audience` may see and call the tool. A host must hold both to this.
    pub fn is_for(&self, audience: Audience) -> bool {
        self.visibility.contains(&audience)
    }
}
