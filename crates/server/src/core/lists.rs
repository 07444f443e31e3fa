//! The four lists, a page at a time: first the server's own items, then those of each source.

use std::sync::Arc;

use compere_types::{
    CacheScope, ErrorObject, PromptInfo, ResourceInfo, ResourceTemplateInfo, ToolInfo,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use super::catalog::{Catalog, Registry};
use super::fit::Listable;
use super::items::{Guarded, TemplateEntry};
use super::reply::Listed;
use super::sources::{AnySource, Pending};
use super::{Call, Page, Reply};

/// Resources that templates list come after the fixed ones, at places from here on.
const LISTED_BY_TEMPLATES: u64 = 1 << 40;

/// What differs between the four lists.
pub(super) trait Kind: Listable + Send + Sync + 'static {
    const PLURAL: &str;

    /// The page of the server's own items that starts at the place `start`.
    fn own_page(
        call: &Call,
        start: u64,
    ) -> impl Future<Output = Result<Page<Self>, ErrorObject>> + Send;

    fn source_page<'a>(
        source: &'a dyn AnySource,
        call: &'a Call,
        cursor: Option<&'a str>,
    ) -> Pending<'a, Page<Self>>;

    /// Whether the server has an item of its own by this one's name, which would get its calls.
    fn is_registered(&self, catalog: &Catalog) -> bool;

    fn into_reply(page: Page<Self>) -> Reply;
}

/// Where a page starts.
enum Cursor {
    /// At a place among the server's own items. It is written as that number.
    Own(u64),
    /// At a source's own cursor. It is written as `INDEX:CURSOR`.
    Source(usize, String),
}

impl Cursor {
    fn of(call: &Call) -> Result<Self, ErrorObject> {
        let Some(cursor) = call.params().fields.get("cursor") else { return Ok(Self::Own(0)) };
        cursor.to_str().and_then(|text| Self::parse(&text)).ok_or_else(invalid_cursor)
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once(':') {
            Some((index, cursor)) => Self::Source(index.parse().ok()?, cursor.to_owned()),
            None => Self::Own(text.parse().ok()?),
        })
    }
}

fn invalid_cursor() -> ErrorObject {
    ErrorObject::invalid_params("Invalid cursor. Send the last page's `nextCursor`, or none.")
}

/// Answers the request for a list of `T`.
pub(super) async fn list<T: Kind>(call: Call) -> Result<Reply, ErrorObject> {
    let sources = call.core().sources.all();
    if sources.len() == 1 && call.core().only_relays() {
        return Box::pin(relayed_page::<T>(&call)).await.map(T::into_reply);
    }
    let (mut page, next_source) = match Cursor::of(&call)? {
        Cursor::Own(start) => (T::own_page(&call, start).await?, 0),
        Cursor::Source(index, _) if index >= sources.len() => return Err(invalid_cursor()),
        Cursor::Source(index, cursor) => {
            (source_page(&call, index, Some(&cursor)).await?, index + 1)
        }
    };
    // Many hosts read only the first page, so a page goes on until some part of it has more.
    if page.next_cursor.is_none() && next_source < sources.len() {
        Box::pin(append_sources(&call, &mut page, next_source)).await?;
    }
    Ok(T::into_reply(page))
}

/// The page of a server that only stands in for another, whose cursors it leaves as they are.
async fn relayed_page<T: Kind>(call: &Call) -> Result<Page<T>, ErrorObject> {
    let cursor = call.params().fields.get("cursor");
    let cursor = cursor.map(|cursor| cursor.to_str().ok_or_else(invalid_cursor)).transpose()?;
    ask_source(call, 0, cursor.as_deref()).await
}

async fn ask_source<T: Kind>(
    call: &Call,
    index: usize,
    cursor: Option<&str>,
) -> Result<Page<T>, ErrorObject> {
    let page = T::source_page(&*call.core().sources.all()[index], call, cursor).await;
    page.map_err(|error| error.into_protocol(&format!("Error listing {}", T::PLURAL)))
}

/// Adds the first page of each source from `first` on. They are asked side by side.
async fn append_sources<T: Kind>(
    call: &Call,
    page: &mut Page<T>,
    first: usize,
) -> Result<(), ErrorObject> {
    let indices = first..call.core().sources.all().len();
    let mut pages: FuturesOrdered<_> =
        indices.map(|index| source_page::<T>(call, index, None)).collect();
    // A server that only stands in for its sources passes their cache hints on.
    let mut has_hint = first > 0 || !call.core().catalog().is_empty();
    while page.next_cursor.is_none()
        && let Some(more) = pages.next().await
    {
        let mut more = more?;
        if has_hint {
            page.cache.ttl_ms = page.cache.ttl_ms.min(more.cache.ttl_ms);
            if more.cache.scope != CacheScope::Public {
                page.cache.scope = CacheScope::Private;
            }
        } else {
            page.cache = more.cache;
        }
        has_hint = true;
        page.items.append(&mut more.items);
        page.next_cursor = more.next_cursor;
    }
    Ok(())
}

async fn source_page<T: Kind>(
    call: &Call,
    index: usize,
    cursor: Option<&str>,
) -> Result<Page<T>, ErrorObject> {
    let mut page = ask_source::<T>(call, index, cursor).await?;
    let catalog = call.core().catalog();
    page.items.retain(|item| !item.info.is_registered(&catalog));
    page.next_cursor = page.next_cursor.map(|cursor| format!("{index}:{cursor}"));
    Ok(page)
}

/// The page of `registry` that starts at `start`, with the items that the caller may see.
fn registry_page<E: Guarded, T: Listable>(
    call: &Call,
    registry: &Registry<E>,
    start: u64,
    listed: impl Fn(&E) -> &Arc<Listed<T>>,
) -> Page<T> {
    let items = visible(call, registry, start).map(|(place, item)| (place, listed(item)));
    fill_page(call, items, registry.varies_by_caller())
}

fn visible<'a, T: Guarded>(
    call: &Call,
    registry: &'a Registry<T>,
    start: u64,
) -> impl Iterator<Item = (u64, &'a Arc<T>)> {
    registry.starting_at(start).filter(|(_, item)| item.access().is_listed_for(call))
}

/// Takes as many of `items` as fit on one page. Each comes after its place.
fn fill_page<'a, T: Listable + 'a>(
    call: &Call,
    items: impl Iterator<Item = (u64, &'a Arc<Listed<T>>)>,
    varies_by_caller: bool,
) -> Page<T> {
    let settings = &call.core().settings;
    let mut page = Page { items: Vec::new(), next_cursor: None, cache: settings.list_cache };
    if varies_by_caller {
        page.cache.scope = CacheScope::Private;
    }
    let mut size = 0;
    for (place, item) in items {
        size += item.text(call.version()).len();
        let is_large = size > settings.limits.max_message_size / 2 && !page.items.is_empty();
        if is_large || page.items.len() >= settings.page_size {
            page.next_cursor = Some(place.to_string());
            break;
        }
        page.items.push(item.clone());
    }
    page
}

/// The fixed resources, and then those that each template's lister gives.
async fn resource_page(call: &Call, start: u64) -> Result<Page<ResourceInfo>, ErrorObject> {
    let mut items = Vec::new();
    let templates: Vec<Arc<TemplateEntry>>;
    let varies_by_caller;
    {
        let catalog = call.core().catalog();
        for (place, resource) in visible(call, &catalog.resources, start) {
            items.push((place, resource.listed.clone()));
        }
        templates = catalog.templates.starting_at(0).map(|(_, entry)| entry.clone()).collect();
        // A lister sees the caller, so its list may be that caller's own.
        varies_by_caller = catalog.resources.varies_by_caller()
            || templates.iter().any(|entry| entry.has_lister());
    }
    let mut place = LISTED_BY_TEMPLATES;
    for template in &templates {
        for info in template.list(call).await? {
            if place >= start {
                items.push((place, Listed::new(info)));
            }
            place += 1;
        }
    }
    Ok(fill_page(call, items.iter().map(|(place, item)| (*place, item)), varies_by_caller))
}

macro_rules! kinds {
    ($($info:ty {
        plural: $plural:literal,
        reply: $reply:path,
        registry: $registry:ident,
        name: $name:ident,
        source_method: $source_method:ident,
        own_page: |$call:ident, $start:ident| $own_page:expr,
    })*) => {$(
        impl Kind for $info {
            const PLURAL: &str = $plural;

            async fn own_page($call: &Call, $start: u64) -> Result<Page<Self>, ErrorObject> {
                $own_page
            }

            fn source_page<'a>(
                source: &'a dyn AnySource,
                call: &'a Call,
                cursor: Option<&'a str>,
            ) -> Pending<'a, Page<Self>> {
                source.$source_method(call, cursor)
            }

            fn is_registered(&self, catalog: &Catalog) -> bool {
                catalog.$registry.get(&self.$name).is_some()
            }

            fn into_reply(page: Page<Self>) -> Reply {
                $reply(page)
            }
        }
    )*};
}

kinds! {
    ToolInfo {
        plural: "tools",
        reply: Reply::Tools,
        registry: tools,
        name: name,
        source_method: list_tools,
        own_page: |call, start| {
            Ok(registry_page(call, &call.core().catalog().tools, start, |tool| &tool.listed))
        },
    }
    PromptInfo {
        plural: "prompts",
        reply: Reply::Prompts,
        registry: prompts,
        name: name,
        source_method: list_prompts,
        own_page: |call, start| {
            Ok(registry_page(call, &call.core().catalog().prompts, start, |prompt| &prompt.listed))
        },
    }
    ResourceInfo {
        plural: "resources",
        reply: Reply::Resources,
        registry: resources,
        name: uri,
        source_method: list_resources,
        own_page: |call, start| resource_page(call, start).await,
    }
    ResourceTemplateInfo {
        plural: "templates",
        reply: Reply::Templates,
        registry: templates,
        name: uri_template,
        source_method: list_templates,
        own_page: |call, start| {
            let catalog = call.core().catalog();
            Ok(registry_page(call, &catalog.templates, start, |entry| &entry.resource.listed))
        },
    }
}
