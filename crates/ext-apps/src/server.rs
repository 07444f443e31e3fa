//! The server's side: tools tied to views, and what a host without views gets instead.

use compere_server::{
    Call, Extension, HandlerError, IntoItem, Json, Next, Output, Reply, Tool, from_fn,
};
use compere_types::methods::ListTools;
use compere_types::{ClientCapabilities, Content, ErrorObject, JsonObject};
use serde_json::{Value, json};

use crate::wire::META_KEY;
use crate::{Audience, ID, MIME_TYPE, ToolUi, View};

/// The extension, for a server: its views, and the tools whose results they show.
///
/// ```
/// use compere_ext_apps::{Apps, Audience, View};
/// use compere_server::{Server, Tool};
///
/// const FACE: &str = "ui://clock/face";
/// let apps = Apps::new()
///     .view(View::new(FACE, "clock", "<!doctype html><title>Clock</title>"))
///     .tool(Tool::new("time", || async { "Noon." }), FACE)
///     .tool_for(Audience::App, Tool::new("tick", || async { "Noon." }), FACE);
/// Server::builder("clock", "1.0").extension(apps).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Debug, Default)]
pub struct Apps {
    views: Vec<View>,
    tools: Vec<(Tool, ToolUi)>,
}

impl Apps {
    /// No views yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a view.
    #[must_use]
    pub fn view(mut self, view: View) -> Self {
        self.views.push(view);
        self
    }

    /// Adds a tool whose results the view at `uri` shows. The model and the views may call it.
    #[must_use]
    pub fn tool(self, tool: impl IntoItem<Tool>, uri: impl Into<String>) -> Self {
        self.add(tool.into_item(), uri.into(), vec![Audience::Model, Audience::App])
    }

    /// As [`tool`](Self::tool), for one audience alone.
    ///
    /// Only the host can tell a model's call from a view's, so this is no access control.
    #[must_use]
    pub fn tool_for(
        self,
        audience: Audience,
        tool: impl IntoItem<Tool>,
        uri: impl Into<String>,
    ) -> Self {
        self.add(tool.into_item(), uri.into(), vec![audience])
    }

    fn add(mut self, tool: Tool, uri: String, visibility: Vec<Audience>) -> Self {
        self.tools.push((tool, ToolUi { resource_uri: Some(uri), visibility }));
        self
    }
}

impl From<Apps> for Extension {
    fn from(Apps { views, tools }: Apps) -> Self {
        let mut extension = views.iter().flat_map(View::faults).fold(Self::new(ID), Self::fault);
        if tools.iter().any(|(_, ui)| !ui.is_for(Audience::Model)) {
            extension = extension.intercept::<ListTools>(from_fn(hide_app_tools));
        }
        for (mut tool, ui) in tools {
            let uri = ui.resource_uri.as_deref().unwrap_or_default();
            if views.iter().all(|view| view.info.uri != uri) {
                let name = &tool.info().name;
                extension = extension
                    .fault(format!("tool {name}: there is no view {uri}. Add it with `view`."));
            }
            if !ui.is_for(Audience::Model) {
                tool = tool.layer(from_fn(need_views));
            }
            extension = extension.tool(tool.meta(META_KEY, json!(ui)));
        }
        views.into_iter().map(View::into_resource).fold(extension, Self::resource)
    }
}

/// Whether the caller is a host that shows views.
///
/// ```
/// use compere_server::{Call, Tool};
///
/// let chart = Tool::new("chart", |call: Call| async move {
///     if compere_ext_apps::shows_views(&call) { "See the chart." } else { "Sales rose by a third." }
/// });
/// ```
pub fn shows_views(call: &Call) -> bool {
    let capabilities = call.client_capabilities();
    let types = capabilities.get(&["extensions", ID, "mimeTypes"]).and_then(Value::as_array);
    types.is_some_and(|types| types.iter().any(|name| name == MIME_TYPE))
}

/// A host that knows nothing of `visibility` would give these to its model.
async fn hide_app_tools(call: Call, next: Next) -> Result<Reply, ErrorObject> {
    let shows_views = shows_views(&call);
    let mut reply = next.run(call).await?;
    if let Reply::Tools(page) = &mut reply {
        page.retain(|tool| shows_views || ToolUi::of(tool).is_for(Audience::Model));
    }
    Ok(reply)
}

async fn need_views(call: Call, next: Next) -> Result<Reply, ErrorObject> {
    if shows_views(&call) {
        return next.run(call).await;
    }
    let path = ["extensions", ID];
    let required = ClientCapabilities::default().with_setting(&path, "mimeTypes", [MIME_TYPE]);
    let tool = format!("tool '{}'", call.name().unwrap_or_default());
    Err(ErrorObject::missing_capability(&format!("'{ID}' extension"), &tool, &required))
}

/// A tool's result in two forms: text for the model and for a host without views, and structured
/// output for the view. With a plain `Json`, the text is that JSON.
///
/// ```
/// use compere_ext_apps::WithText;
/// use compere_server::Tool;
/// use std::collections::BTreeMap;
///
/// let sales = Tool::new("sales", || async {
///     WithText("Sales rose by a third.".into(), BTreeMap::from([("May", 30), ("June", 40)]))
/// });
/// ```
#[derive(Debug, Clone)]
pub struct WithText<T>(pub String, pub T);

impl<T> Output<Tool> for WithText<T>
where
    T: Send + 'static,
    Json<T>: Output<Tool>,
{
    fn schema() -> Option<JsonObject> {
        Json::<T>::schema()
    }

    fn into_reply(self) -> Result<Reply, HandlerError> {
        let mut reply = Json(self.1).into_reply()?;
        if let Reply::Tool(result) = &mut reply {
            result.content = vec![Content::text(self.0)];
        }
        Ok(reply)
    }
}
