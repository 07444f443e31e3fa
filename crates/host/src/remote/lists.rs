//! Puts the upstream's pages after the server's own.

use std::any::Any;

use compere_server::{Call, Next, Page, Reply};
use compere_types::headers::MirroredParam;
use compere_types::{
    CacheScope, ErrorCode, ErrorObject, PromptInfo, RawJson, ResourceInfo, ResourceTemplateInfo,
    ToolInfo,
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Remote;
use super::forward::unreadable;

pub(super) trait Item: DeserializeOwned + Clone + 'static {
    const CAPABILITY: &str;
    const KEY: &str;

    /// The name that gets the prefix.
    fn name(&mut self) -> Option<&mut String>;
    fn into_reply(page: Page<Self>) -> Reply;
    fn page(reply: Reply) -> Option<Page<Self>>;
}

macro_rules! items {
    ($($item:ty: $capability:literal, $key:literal, $variant:ident, |$it:pat_param| $name:expr;)*) => {$(
        impl Item for $item {
            const CAPABILITY: &str = $capability;
            const KEY: &str = $key;

            fn name(&mut self) -> Option<&mut String> {
                let $it = self;
                $name
            }

            fn into_reply(page: Page<Self>) -> Reply {
                Reply::$variant(page)
            }

            fn page(reply: Reply) -> Option<Page<Self>> {
                if let Reply::$variant(page) = reply { Some(page) } else { None }
            }
        }
    )*};
}

items! {
    ToolInfo: "tools", "tools", Tools, |tool| Some(&mut tool.name);
    PromptInfo: "prompts", "prompts", Prompts, |prompt| Some(&mut prompt.name);
    ResourceInfo: "resources", "resources", Resources, |_| None;
    ResourceTemplateInfo: "resources", "resourceTemplates", Templates, |_| None;
}

impl Remote {
    pub(super) async fn list<T: Item>(&self, call: Call, next: Next) -> Result<Reply, ErrorObject> {
        if !self.shared.server_capabilities().has(&[T::CAPABILITY]) {
            return next.run(call).await;
        }
        let cursor = call.params().fields.get_str("cursor");
        if let Some(cursor) = cursor.as_deref().and_then(|it| it.strip_prefix(&self.cursor(""))) {
            return self.page::<T>(&call, Some(cursor)).await.map(T::into_reply);
        }
        if self.prefix.is_empty() && cursor.is_none() {
            return self.page::<T>(&call, None).await.map(T::into_reply);
        }
        let own = T::page(next.run(call.clone()).await?);
        let mut page = own.ok_or_else(|| ErrorObject::internal("Internal error"))?;
        let is_shadowed = |item: &T| {
            let name = item.clone().name().filter(|it| self.prefix.strip(it).is_some()).cloned();
            name.inspect(|name| tracing::warn!("Left out {name:?}: a mount has its prefix"))
                .is_some()
        };
        if page.iter().any(is_shadowed) {
            page.retain(|item| !is_shadowed(item));
        }
        if page.next_cursor.is_some() {
            return Ok(T::into_reply(page));
        }
        // On the same page, since many hosts read only the first.
        let late = |_| Err(ErrorObject::internal("it did not answer in `queue_timeout`"));
        let theirs = tokio::time::timeout(self.settings.queue_timeout, self.page::<T>(&call, None));
        match theirs.await.unwrap_or_else(late) {
            Ok(theirs) => {
                theirs.iter().for_each(|item| page.push(item.clone()));
                page.next_cursor = theirs.next_cursor;
                page.cache.ttl_ms = page.cache.ttl_ms.min(theirs.cache.ttl_ms);
                if theirs.cache.scope != CacheScope::Public {
                    page.cache.scope = CacheScope::Private;
                }
            }
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {}
            Err(error) => {
                tracing::warn!(?error, prefix = ?self.prefix, "Left a mount out of a list");
                page.cache.ttl_ms = 0;
            }
        }
        Ok(T::into_reply(page))
    }

    /// The server's own cursors are numbers, so none starts like this.
    fn cursor(&self, upstream: &str) -> String {
        self.prefix.add(&format!(":{upstream}"))
    }

    async fn page<T: Item>(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<T>, ErrorObject> {
        let mut params = call.params().clone();
        params.fields.remove("cursor");
        cursor.into_iter().for_each(|cursor| params.fields.insert("cursor", cursor));
        let members = self.fetch(call, params).await?.members().map_err(unreadable)?;
        let items = members.get(T::KEY).map(RawJson::decode::<Vec<&RawValue>>).transpose();
        let read = |item: &RawValue| {
            let warn = |error| tracing::warn!(%error, "Left an item out: it cannot be read");
            let mut item: T = serde_json::from_str(item.get()).map_err(warn).ok()?;
            if let Some(tool) = (&item as &dyn Any).downcast_ref::<ToolInfo>()
                && self.shared.protocol_version().is_modern()
                && let Err(reason) = MirroredParam::all_in(&tool.input_schema)
            {
                tracing::warn!(tool = ?tool.name, ?reason, "Left a tool out of the list");
                return None;
            }
            item.name().into_iter().for_each(|name| *name = self.prefix.add(name));
            Some(item)
        };
        let mut page: Page<T> =
            items.map_err(unreadable)?.into_iter().flatten().filter_map(read).collect();
        page.next_cursor = members.get_str("nextCursor").map(|cursor| self.cursor(&cursor));
        page.cache.ttl_ms = members.decode_key("ttlMs").ok().flatten().unwrap_or_default();
        page.cache.scope = members.decode_key("cacheScope").ok().flatten().unwrap_or_default();
        Ok(page)
    }
}
