//! The upstream's lists, under the names that callers know.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_server::{Call, Page, Reply};
use compere_types::headers::MirroredParam;
use compere_types::jsonrpc::Params;
use compere_types::methods::{ListTools, Method};
use compere_types::{
    ErrorCode, ErrorObject, JsonObject, PromptInfo, RawJson, RawObject, ResourceInfo,
    ResourceTemplateInfo, ToolInfo,
};
use tokio::time::Instant;

use super::RemoteSource;
use super::forward::Route;
use super::upstream::unreadable;
use crate::lock;

/// How long the tools that were looked up are trusted, if nothing says that they have changed.
const TOOLS_KEPT_FOR: Duration = Duration::from_secs(5);
/// How much of the list of tools is read in looking one up.
const MOST_TOOL_BYTES: usize = 64 << 20;
/// What a page counts for at least, so that endless empty pages reach that limit too.
const PAGE_OVERHEAD: usize = 64 << 10;

/// An item of one of the four lists.
pub(crate) trait Item: Sized + Send + Sync {
    /// The member of a page that holds the items.
    const KEY: &str;

    /// The name that a mount's prefix is on. Resources have none, since they keep their URIs.
    fn prefixed_name(&self) -> Option<&str> {
        None
    }

    fn page_in(reply: Reply) -> Option<Page<Self>>;
}

macro_rules! items {
    ($($info:ty: $key:literal, $reply:path $(, $name:ident)?;)*) => {$(
        impl Item for $info {
            const KEY: &str = $key;

            $(fn prefixed_name(&self) -> Option<&str> {
                Some(&self.$name)
            })?

            fn page_in(reply: Reply) -> Option<Page<Self>> {
                match reply {
                    $reply(page) => Some(page),
                    _ => None,
                }
            }
        }
    )*};
}

items! {
    ToolInfo: "tools", Reply::Tools, name;
    PromptInfo: "prompts", Reply::Prompts, name;
    ResourceInfo: "resources", Reply::Resources;
    ResourceTemplateInfo: "resourceTemplates", Reply::Templates;
}

type ToolsByName = Arc<HashMap<String, ToolInfo>>;

/// One connection's tools, for the calls that need a tool's definition.
#[derive(Default)]
pub(super) struct KnownTools {
    kept: Mutex<Option<(Instant, ToolsByName)>>,
    listing: tokio::sync::Mutex<()>,
}

impl KnownTools {
    pub(super) fn forget(&self) {
        *lock(&self.kept) = None;
    }

    fn fresh(&self) -> Option<ToolsByName> {
        let (listed, tools) = lock(&self.kept).clone()?;
        (listed.elapsed() < TOOLS_KEPT_FOR).then_some(tools)
    }
}

impl RemoteSource {
    pub(crate) async fn list<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<T>, ErrorObject> {
        if self.is_stand_in() || cursor.is_some() {
            return self.page(call, cursor).await;
        }
        Ok(self.list_or_leave_out(call, None).await)
    }

    /// A mount that is down must not take the rest of the list with it.
    pub(crate) async fn list_or_leave_out<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Page<T> {
        let patience = self.upstream.settings.queue_timeout;
        let cause = match tokio::time::timeout(patience, self.page(call, cursor)).await {
            Ok(Ok(page)) => return page,
            Ok(Err(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => return Page::default(),
            Ok(Err(error)) => error.message,
            Err(_) => "it did not answer in `queue_timeout`".into(),
        };
        tracing::warn!(?cause, prefix = ?self.prefix, "Left a mount out of a list");
        Page::default()
    }

    async fn page<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<T>, ErrorObject> {
        let route = self.route(call).await?;
        let mut params = call.params().clone();
        match cursor {
            Some(cursor) => params.fields.insert("cursor", cursor),
            None => drop(params.fields.remove("cursor")),
        }
        let result = self.fetch(&route, call, call.method(), params).await?;
        let mut members = self.sign(&route, call, &result)?.members().map_err(unreadable)?;
        let items = members.get(T::KEY).map(RawJson::elements).transpose().map_err(unreadable)?;
        let mut items = items.unwrap_or_default();
        if T::KEY == ToolInfo::KEY {
            route.open.tools.forget();
            items.retain(|tool| self.can_be_called(&route, call, tool));
        }
        if !self.is_stand_in() && [ResourceInfo::KEY, ResourceTemplateInfo::KEY].contains(&T::KEY) {
            for members in items.iter().filter_map(|item| item.members().ok()) {
                let uri = members.get_str("uri").or(members.get_str("uriTemplate"));
                self.upstream.note_uri(&uri.unwrap_or_default());
            }
        }
        if !self.is_stand_in() && [ToolInfo::KEY, PromptInfo::KEY].contains(&T::KEY) {
            items = items.iter().filter_map(|item| self.add_prefix(item)).collect();
        }
        members.insert(T::KEY, RawJson::from_iter(items));
        let reply = call.read_relayed(&members.to_json(), route.revision).map_err(unreadable)?;
        T::page_in(reply).ok_or_else(|| unreadable("its list is not complete"))
    }

    fn add_prefix(&self, item: &RawJson) -> Option<RawJson> {
        let mut members = item.members().ok()?;
        let name = self.prefix.add(&members.get_str("name")?);
        members.insert("name", name.as_str());
        Some(members.to_json())
    }

    /// A tool that could only fail on this route is not offered.
    fn can_be_called(&self, route: &Route, call: &Call, tool: &RawJson) -> bool {
        let is_as_direct = self.is_stand_in() && call.version().is_modern();
        if route.is_transparent || route.revision.is_modern() && is_as_direct {
            return true;
        }
        let members = tool.members().unwrap_or_default();
        let fault = if route.revision.is_modern() {
            let schema = members.decode_key::<JsonObject>("inputSchema").ok().flatten();
            MirroredParam::all_in(&schema.unwrap_or_default()).err()
        } else {
            needs_legacy_tasks(&members).then(|| "it runs only as a legacy task".to_owned())
        };
        if let Some(reason) = &fault {
            tracing::warn!(tool = ?members.get_str("name"), ?reason, "Left a tool out of the list");
        }
        fault.is_none()
    }

    /// The upstream's definition of the tool that it calls `name`.
    pub(super) async fn look_up_tool(
        &self,
        call: &Call,
        name: &str,
    ) -> Result<Option<ToolInfo>, ErrorObject> {
        let route = self.route(call).await?;
        let known = &route.open.tools;
        let _alone = known.listing.lock().await;
        let tools = match known.fresh() {
            Some(tools) => tools,
            None => {
                let tools = Arc::new(self.all_tools(&route, call).await?);
                *lock(&known.kept) = Some((Instant::now(), tools.clone()));
                tools
            }
        };
        Ok(tools.get(name).cloned())
    }

    async fn all_tools(
        &self,
        route: &Route,
        call: &Call,
    ) -> Result<HashMap<String, ToolInfo>, ErrorObject> {
        let mut tools = HashMap::new();
        let mut params = Params::default();
        let mut bytes = 0;
        while bytes < MOST_TOOL_BYTES {
            let page = match self.fetch(route, call, ListTools::NAME, params.clone()).await {
                // A server need not list a tool in order to run it.
                Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => break,
                page => page?,
            };
            bytes += page.as_str().len().max(PAGE_OVERHEAD);
            let members = page.members().map_err(unreadable)?;
            let listed = members.get(ToolInfo::KEY).and_then(|list| list.elements().ok());
            for tool in listed.unwrap_or_default() {
                if let Ok(tool) = tool.decode::<ToolInfo>() {
                    tools.insert(tool.name.clone(), tool);
                }
            }
            match members.get("nextCursor") {
                Some(next) if params.fields.get("cursor") != Some(next) => {
                    params.fields.insert("cursor", next.clone());
                }
                _ => break,
            }
        }
        Ok(tools)
    }
}

fn needs_legacy_tasks(tool: &RawObject) -> bool {
    let execution = tool.get("execution").and_then(|it| it.members().ok()).unwrap_or_default();
    execution.get_str("taskSupport").as_deref() == Some("required")
}
