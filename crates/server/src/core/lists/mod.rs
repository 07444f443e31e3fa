//! The four lists, a page at a time: first the server's own items, then those of each source.

mod own;

use compere_types::{
    CacheScope, ErrorObject, PromptInfo, ResourceInfo, ResourceTemplateInfo, ToolInfo,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use self::own::{registry_page, resource_page, tool_page};
use super::fit::Listable;
use super::sources::{AnySource, Pending};
use super::tolerance::is_no_cursor;
use super::{Call, Page, Reply};

/// What differs between the four lists.
pub(super) trait Kind: Listable + Send + Sync + 'static {
    const PLURAL: &str;

    /// The page of the server's own items that starts at `cursor`.
    fn own_page(
        call: &Call,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page<Self>, ErrorObject>> + Send;

    fn source_page<'a>(
        source: &'a dyn AnySource,
        call: &'a Call,
        cursor: Option<&'a str>,
    ) -> Pending<'a, Page<Self>>;

    /// Whether the caller sees an item of the server's own by this one's name, which gets its calls.
    fn is_registered(&self, call: &Call) -> bool;

    fn into_reply(page: Page<Self>) -> Reply;
}

/// Where a page starts.
enum Cursor {
    /// Among the server's own items, or with `None` at the first.
    Own(Option<String>),
    /// At a source's own cursor. It is written as `INDEX:CURSOR`.
    Source(usize, String),
}

impl Cursor {
    fn of(call: &Call) -> Result<Self, ErrorObject> {
        let cursor = call.params().fields.get("cursor").filter(|cursor| !is_no_cursor(cursor));
        let Some(cursor) = cursor else { return Ok(Self::Own(None)) };
        let text = cursor.to_str().ok_or_else(invalid_cursor)?;
        if let Some((index, cursor)) = text.split_once(':')
            && let Ok(index) = index.parse()
        {
            return Ok(Self::Source(index, cursor.to_owned()));
        }
        Ok(Self::Own(Some(text.into_owned())))
    }
}

pub(super) fn invalid_cursor() -> ErrorObject {
    ErrorObject::invalid_params("Invalid cursor. Send the last page's `nextCursor`, or none.")
}

/// Answers the request for a list of `T`.
pub(super) async fn list<T: Kind>(call: Call) -> Result<Reply, ErrorObject> {
    let sources = call.core().sources.all();
    if sources.len() == 1 && call.core().only_relays() {
        return Box::pin(relayed_page::<T>(&call)).await.map(T::into_reply);
    }
    let (mut page, next_source) = match Cursor::of(&call)? {
        Cursor::Own(start) => (T::own_page(&call, start.as_deref()).await?, 0),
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
    page.map_err(|error| call.fail(error).into_protocol(&format!("Error listing {}", T::PLURAL)))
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
    page.items.retain(|item| !item.info.is_registered(call));
    page.next_cursor = page.next_cursor.map(|cursor| format!("{index}:{cursor}"));
    Ok(page)
}

macro_rules! kinds {
    ($($info:ty {
        plural: $plural:literal,
        reply: $reply:path,
        find: |$finder:ident, $item:ident| $find:expr,
        source_method: $source_method:ident,
        own_page: |$call:ident, $start:ident| $own_page:expr,
    })*) => {$(
        impl Kind for $info {
            const PLURAL: &str = $plural;

            async fn own_page($call: &Call, $start: Option<&str>) -> Result<Page<Self>, ErrorObject> {
                $own_page
            }

            fn source_page<'a>(
                source: &'a dyn AnySource,
                call: &'a Call,
                cursor: Option<&'a str>,
            ) -> Pending<'a, Page<Self>> {
                source.$source_method(call, cursor)
            }

            fn is_registered(&self, $finder: &Call) -> bool {
                let $item = self;
                $find.is_some()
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
        find: |call, tool| call.find_tool(&tool.name),
        source_method: list_tools,
        own_page: |call, cursor| tool_page(call, cursor),
    }
    PromptInfo {
        plural: "prompts",
        reply: Reply::Prompts,
        find: |call, prompt| call.find_prompt(&prompt.name),
        source_method: list_prompts,
        own_page: |call, cursor| registry_page(call, |all| &all.prompts, cursor, |it| &it.listed),
    }
    ResourceInfo {
        plural: "resources",
        reply: Reply::Resources,
        find: |call, resource| call.find(|all| Some(&all.resources), &resource.uri),
        source_method: list_resources,
        own_page: |call, cursor| resource_page(call, cursor).await,
    }
    ResourceTemplateInfo {
        plural: "templates",
        reply: Reply::Templates,
        find: |call, template| call.find(|all| Some(&all.templates), &template.uri_template),
        source_method: list_templates,
        own_page: |call, cursor| {
            registry_page(call, |all| &all.templates, cursor, |entry| &entry.resource.listed)
        },
    }
}
