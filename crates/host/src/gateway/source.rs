//! Hands each call to the gateway's server that it is for, and joins their lists.

use std::sync::Arc;
use std::time::Duration;

use compere_server::{Call, HandlerError, Page, Reply, Source, Subscription};
use compere_types::methods::{Listen, Method};
use compere_types::{
    CompleteParams, DiscoverResult, ErrorCode, ErrorObject, PromptInfo, Reference, ResourceInfo,
    ResourceTemplateInfo, SubscriptionFilter, ToolInfo,
};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::Gateway;
use crate::remote::{Item, RemoteSource};

/// Many hosts read only the first page, so this many of each server's are joined into one.
const PAGES_AT_ONCE: usize = 20;

type Lookup = Result<Option<Reply>, HandlerError>;
type Listing<T> = Result<Page<T>, HandlerError>;

pub(super) struct Members(pub(super) Gateway);

impl Members {
    async fn started(&self, call: &Call) -> Vec<RemoteSource> {
        self.0.wait_for_starts(call.server()).await;
        self.0.sources()
    }

    async fn list<T: Item>(&self, call: &Call, cursor: Option<&str>) -> Listing<T> {
        let all = self.started(call).await;
        let (first, mut cursor) = read_cursor(&all, cursor)?;
        let asked = all[first..].iter().map(|source| pages::<T>(source, call, cursor.take()));
        let mut joined = Page::default();
        for (source, page) in all[first..].iter().zip(join_all(asked).await) {
            let mut page = page?;
            // Calls of `a_b_c` go to the server `a_b`, so `a` cannot offer a `b_c`.
            page.retain(|item| {
                let Some(name) = item.prefixed_name() else { return true };
                let is_own = owner(&all, name).is_none_or(|owner| owner.prefix == source.prefix);
                if !is_own {
                    tracing::warn!(
                        "Left {name:?} out: it starts as another server's names do. Rename one"
                    );
                }
                is_own
            });
            joined.next_cursor =
                page.next_cursor.take().map(|it| source.prefix.add(&format!(":{it}")));
            joined.append(page);
            if joined.next_cursor.is_some() {
                break;
            }
        }
        Ok(joined)
    }
}

/// The server that a tool or a prompt called `name` belongs to: the one with the longest prefix.
fn owner<'a>(sources: &'a [RemoteSource], name: &str) -> Option<&'a RemoteSource> {
    let rests =
        sources.iter().filter_map(|source| Some((source.prefix.strip(name)?.len(), source)));
    rests.min_by_key(|(rest, _)| *rest).map(|(_, source)| source)
}

/// A cursor is a server's prefix, a colon, and that server's own cursor.
fn read_cursor(
    sources: &[RemoteSource],
    cursor: Option<&str>,
) -> Result<(usize, Option<String>), ErrorObject> {
    let Some(cursor) = cursor else { return Ok((0, None)) };
    for (index, source) in sources.iter().enumerate() {
        if let Some(own) = source.prefix.strip(cursor).and_then(|rest| rest.strip_prefix(':')) {
            return Ok((index, Some(own.to_owned())));
        }
    }
    Err(ErrorObject::invalid_params("Invalid cursor. Send the last page's `nextCursor`, or none."))
}

async fn pages<T: Item>(
    source: &RemoteSource,
    call: &Call,
    cursor: Option<String>,
) -> Result<Page<T>, ErrorObject> {
    if !source.is_worth_trying(call) {
        return Ok(Page::default());
    }
    let mut page = source.list::<T>(call, cursor.as_deref()).await?;
    for _ in 1..PAGES_AT_ONCE {
        let Some(cursor) = page.next_cursor.take() else { break };
        match source.list_or_leave_out::<T>(call, Some(&cursor)).await {
            // A server that ignores cursors has sent the same page again.
            more if more.next_cursor.as_ref() == Some(&cursor) => {}
            mut more => {
                page.next_cursor = more.next_cursor.take();
                page.append(more);
            }
        }
    }
    Ok(page)
}

impl Source for Members {
    fn is_relay(&self) -> bool {
        true
    }

    async fn introduce(&self, call: &Call, own: &mut DiscoverResult) -> Result<(), HandlerError> {
        // A client that probes gives up after a few seconds, and then speaks an older revision.
        let _ = tokio::time::timeout(Duration::from_secs(1), self.started(call)).await;
        for source in self.0.sources() {
            source.introduce(call, own).await?;
            if let Some(text) = source.upstream.instructions() {
                let all = own.instructions.get_or_insert_default();
                let gap = if all.is_empty() { "" } else { "\n\n" };
                *all += &format!("{gap}For the tools named {}:\n{text}", source.prefix.add("*"));
            }
        }
        Ok(())
    }

    async fn list_tools(&self, call: &Call, cursor: Option<&str>) -> Listing<ToolInfo> {
        self.list(call, cursor).await
    }

    async fn list_prompts(&self, call: &Call, cursor: Option<&str>) -> Listing<PromptInfo> {
        self.list(call, cursor).await
    }

    async fn list_resources(&self, call: &Call, cursor: Option<&str>) -> Listing<ResourceInfo> {
        self.list(call, cursor).await
    }

    async fn list_templates(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Listing<ResourceTemplateInfo> {
        self.list(call, cursor).await
    }

    async fn describe_tool(
        &self,
        call: &Call,
        name: &str,
    ) -> Result<Option<ToolInfo>, HandlerError> {
        match owner(&self.0.sources(), name) {
            Some(source) => source.describe_tool(call, name).await,
            None => Ok(None),
        }
    }

    async fn call_tool(&self, call: &Call, name: &str) -> Lookup {
        match owner(&self.0.sources(), name) {
            Some(source) => source.call_tool(call, name).await,
            None => Ok(None),
        }
    }

    async fn get_prompt(&self, call: &Call, name: &str) -> Lookup {
        match owner(&self.0.sources(), name) {
            Some(source) => source.get_prompt(call, name).await,
            None => Ok(None),
        }
    }

    /// A URI does not say whose it is, so each server is asked in turn until one has it, starting
    /// with those that have shown a URI of its scheme.
    async fn read_resource(&self, call: &Call, uri: &str) -> Lookup {
        let mut sources = self.started(call).await;
        sources.sort_by_key(|source| !source.upstream.has_uris_like(uri));
        let mut failure = None;
        for source in sources {
            match source.read(call).await {
                Ok(None) => {}
                Ok(reply) => return Ok(reply),
                Err(error) if error.code == ErrorCode::INVALID_PARAMS => {}
                Err(error) if error.is_resource_not_found() => {}
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        failure.map_or(Ok(None), |error| Err(error.into()))
    }

    async fn complete(&self, call: &Call, asked: &CompleteParams) -> Lookup {
        let mut sources = self.started(call).await;
        if let Reference::Prompt(prompt) = &asked.reference {
            sources = owner(&sources, &prompt.name).into_iter().cloned().collect();
        }
        for source in sources {
            if let Some(reply) = source.complete(call, asked).await? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    async fn subscribe(
        &self,
        call: &Call,
        subscription: &mut Subscription,
    ) -> Result<(), HandlerError> {
        let sources = self.started(call).await;
        let filter = subscription.filter.clone();
        if call.method() != Listen::NAME {
            for watching in
                join_all(sources.iter().map(|it| it.subscribe_session(call, &filter))).await
            {
                subscription.hold(watching?);
            }
            return Ok(());
        }
        let feeds = join_all(sources.iter().map(|source| source.feed(call, &filter))).await;
        for (source, feed) in sources.iter().zip(feeds) {
            let feed = feed?;
            source.acknowledge(&feed, &mut subscription.filter);
            subscription.run_beside(feed.run(call.clone()));
        }
        subscription.run_beside(feed_from_later_servers(
            self.0.clone(),
            sources,
            call.clone(),
            filter,
        ));
        Ok(())
    }

    async fn relay_other(&self, call: &Call) -> Lookup {
        let sources = self.0.sources();
        // At most one has an answer, and none may hold up a notification for the others.
        for reply in join_all(sources.iter().map(|source| source.relay_other(call))).await {
            if let Some(reply) = reply? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    async fn shut_down(&self, time_left: Duration) {
        join_all(self.0.upstreams().iter().map(|upstream| upstream.shut_down(time_left))).await;
        self.0.close().await;
    }
}

/// Has the listen stream of `call` hear the servers that the config gains while it is open.
async fn feed_from_later_servers(
    gateway: Gateway,
    mut known: Vec<RemoteSource>,
    call: Call,
    filter: SubscriptionFilter,
) -> Result<(), ErrorObject> {
    let mut members = gateway.0.members.subscribe();
    let mut feeds = FuturesUnordered::new();
    loop {
        let current = gateway.sources();
        for source in &current {
            if !known.iter().any(|other| Arc::ptr_eq(&other.upstream, &source.upstream)) {
                feeds.push(source.feed(&call, &filter).await?.run(call.clone()));
            }
        }
        known = current;
        tokio::select! {
            _ = members.changed() => {}
            Some(Err(error)) = feeds.next() => return Err(error),
        }
    }
}
