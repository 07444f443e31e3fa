//! The upstream's lists, under the names that callers know.

use compere_server::{Call, Page};
use compere_types::headers::MirroredParam;
use compere_types::{
    ErrorCode, ErrorObject, PromptInfo, RawJson, ResourceInfo, ResourceTemplateInfo, ToolInfo,
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Remote;
use super::forward::unreadable;
use crate::prefix::Prefix;

pub(super) trait Item: DeserializeOwned {
    const CAPABILITY: &str;
    /// The member of a page that holds the items.
    const KEY: &str;

    /// Resources keep their URIs.
    fn add_prefix(&mut self, _: &Prefix) {}

    /// Why a modern upstream could not be called for this item, if there is a reason.
    fn fault(&self) -> Option<String> {
        None
    }
}

impl Item for ToolInfo {
    const CAPABILITY: &str = "tools";
    const KEY: &str = "tools";

    fn add_prefix(&mut self, prefix: &Prefix) {
        self.name = prefix.add(&self.name);
    }

    fn fault(&self) -> Option<String> {
        let reason = MirroredParam::all_in(&self.input_schema).err()?;
        Some(format!("tool {:?}: {reason}", self.name))
    }
}

impl Item for PromptInfo {
    const CAPABILITY: &str = "prompts";
    const KEY: &str = "prompts";

    fn add_prefix(&mut self, prefix: &Prefix) {
        self.name = prefix.add(&self.name);
    }
}

impl Item for ResourceInfo {
    const CAPABILITY: &str = "resources";
    const KEY: &str = "resources";
}

impl Item for ResourceTemplateInfo {
    const CAPABILITY: &str = "resources";
    const KEY: &str = "resourceTemplates";
}

impl Remote {
    pub(super) async fn list<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<T>, ErrorObject> {
        self.changes.publish_to(call);
        if !self.shared.server_capabilities().has(&[T::CAPABILITY]) {
            return Ok(Page::default());
        }
        if self.prefix.is_empty() || cursor.is_some() {
            return self.page(call, cursor).await;
        }
        // A mount that is down must not take the rest of the list with it.
        let cause =
            match tokio::time::timeout(self.settings.queue_timeout, self.page(call, None)).await {
                Ok(Ok(page)) => return Ok(page),
                Ok(Err(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                    return Ok(Page::default());
                }
                Ok(Err(error)) => error.message,
                Err(_) => "it did not answer in `queue_timeout`".into(),
            };
        tracing::warn!(?cause, prefix = ?self.prefix, "Left a mount out of a list");
        Ok(Page::default())
    }

    async fn page<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<T>, ErrorObject> {
        let mut params = call.params().clone();
        params.fields.remove("cursor");
        if let Some(cursor) = cursor {
            params.fields.insert("cursor", cursor);
        }
        let members = self.fetch(call, params).await?.members().map_err(unreadable)?;
        let items = members.get(T::KEY).map(RawJson::decode::<Vec<&RawValue>>).transpose();
        let mut page = Page::default();
        for item in items.map_err(unreadable)?.unwrap_or_default() {
            match self.read_item(item) {
                Ok(item) => page.push(item),
                Err(cause) => tracing::warn!(?cause, "Left an item out of the list"),
            }
        }
        page.next_cursor = members.get_str("nextCursor").map(Into::into);
        page.cache.ttl_ms = members.decode_key("ttlMs").ok().flatten().unwrap_or_default();
        page.cache.scope = members.decode_key("cacheScope").ok().flatten().unwrap_or_default();
        Ok(page)
    }

    fn read_item<T: Item>(&self, json: &RawValue) -> Result<T, String> {
        let mut item: T = serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
        if self.shared.protocol_version().is_modern()
            && let Some(fault) = item.fault()
        {
            return Err(fault);
        }
        item.add_prefix(&self.prefix);
        Ok(item)
    }
}
