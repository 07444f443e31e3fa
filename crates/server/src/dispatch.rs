//! The innermost service: from a method to whatever answers it.

use std::sync::Arc;

use compere_types::methods::{
    self, CallTool, Complete, Discover, GetPrompt, Initialize, ListPrompts, ListResourceTemplates,
    ListResources, ListTools, Listen, Method, Ping, ReadResource, SetLogLevel, Subscribe,
    Unsubscribe,
};
use compere_types::{
    CacheScope, CallToolResult, DiscoverResult, ErrorObject, ListenParams, RawJson, RawObject,
    ResourceInfo, excerpt,
};
use futures_util::FutureExt;

use crate::catalog::{Catalog, Shelf};
use crate::items::{self, Guarded, TemplateEntry};
use crate::middleware::Answer;
use crate::project::Listable;
use crate::reply::Listed;
use crate::{Call, Next, Page, Reply, hub};

/// Resources that templates list come after the fixed ones, at places from here on.
const LISTED_BY_TEMPLATES: u64 = 1 << 40;

pub(crate) fn dispatch(call: Call) -> Answer {
    route(call).unwrap_or_else(|error| now(Err(error)))
}

fn now(answer: Result<Reply, ErrorObject>) -> Answer {
    std::future::ready(answer).boxed()
}

fn route(call: Call) -> Result<Answer, ErrorObject> {
    let method = call.method();
    if let Some(versions) = methods::core_versions(method).filter(|v| !v.contains(call.version())) {
        return Err(ErrorObject::method_not_found(method, Some(versions)));
    }
    let catalog = call.server.catalog();
    let offers = catalog.offers;
    let (next, arguments) = match method {
        CallTool::NAME if offers.tools => {
            let name = name(&call)?;
            let Some(tool) = catalog.tools.get(&name) else {
                return Ok(now(unknown_tool(&call, unknown(&call, "tool", &name, &catalog.tools))));
            };
            tool.access.check(&call)?;
            (tool.next.clone(), None)
        }
        GetPrompt::NAME if offers.prompts => {
            let name = name(&call)?;
            let missing =
                || ErrorObject::invalid_params(unknown(&call, "prompt", &name, &catalog.prompts));
            let prompt = catalog.prompts.get(&name).ok_or_else(missing)?;
            prompt.access.check(&call)?;
            (prompt.next.clone(), None)
        }
        ReadResource::NAME if offers.resources => {
            let uri = name(&call)?;
            let missing = || ErrorObject::resource_not_found(&uri, "Resource not found");
            find_resource(&call, &catalog, &uri)?.ok_or_else(missing)?
        }
        ListTools::NAME if offers.tools => {
            return Ok(now(list(&call, &catalog.tools, |it| &it.listed).map(Reply::Tools)));
        }
        ListPrompts::NAME if offers.prompts => {
            return Ok(now(list(&call, &catalog.prompts, |it| &it.listed).map(Reply::Prompts)));
        }
        ListResourceTemplates::NAME if offers.resources => {
            let templates = list(&call, &catalog.templates, |it| &it.resource.listed);
            return Ok(now(templates.map(Reply::Templates)));
        }
        ListResources::NAME if offers.resources => return Ok(list_resources(call.clone()).boxed()),
        Complete::NAME if offers.completions => return Ok(items::complete(call.clone()).boxed()),
        Listen::NAME => {
            // First, since it also limits the number of URIs.
            let stream = hub::listen(&call, &offers.capabilities(&call.server.0.extensions))?;
            let params = call.params().decode::<ListenParams>().ok().filter(|_| offers.resources);
            for uri in params.iter().flat_map(|params| params.notifications.uris()) {
                find_resource(&call, &catalog, uri)?;
            }
            return Ok(stream);
        }
        Discover::NAME | Initialize::NAME => {
            let settings = &call.server.0.settings;
            let versions = settings.versions.iter().map(|version| version.to_string());
            let mut result = DiscoverResult::new(
                Vec::from_iter(versions),
                offers.capabilities(&call.server.0.extensions),
            )
            .ttl_ms(settings.list_cache.ttl_ms)
            .cache_scope(settings.list_cache.scope);
            result.instructions.clone_from(&settings.instructions);
            return Ok(now(Ok(Reply::Discover(Box::new(result)))));
        }
        // These pass through the layers, which may refuse them. The legacy adapter then acts.
        Subscribe::NAME if offers.resources => {
            if let Some(uri) = call.params().fields.get_str("uri") {
                find_resource(&call, &catalog, &uri)?;
            }
            return Ok(now(Ok(empty())));
        }
        Unsubscribe::NAME if offers.resources => return Ok(now(Ok(empty()))),
        Ping::NAME | SetLogLevel::NAME => return Ok(now(Ok(empty()))),
        _ => {
            drop(catalog);
            let route = call.server.0.routes.get(method);
            return route
                .ok_or_else(|| ErrorObject::method_not_found(method, None))?
                .start(call.clone());
        }
    };
    // The author's code may change the catalog.
    drop(catalog);
    let mut call = call;
    call.arguments = arguments;
    Ok(next.run(call))
}

/// What serves `uri`, with the values of its variables, unless the caller lacks its scopes.
fn find_resource(
    call: &Call,
    catalog: &Catalog,
    uri: &str,
) -> Result<Option<(Next, Option<RawJson>)>, ErrorObject> {
    hub::check_uri(&call.server, uri)?;
    let exact = catalog.resources.get(uri).map(|entry| (&entry.access, &entry.next, None));
    let matched = || {
        catalog.templates.from(0).find_map(|(_, entry)| {
            let values = serde_json::Value::from(entry.template.matches(uri)?);
            Some((entry.access(), &entry.resource.next, Some(values.into())))
        })
    };
    let Some((access, next, values)) = exact.or_else(matched) else { return Ok(None) };
    access.check(call)?;
    Ok(Some((next.clone(), values)))
}

fn empty() -> Reply {
    Reply::Other(RawObject::default())
}

fn name(call: &Call) -> Result<std::borrow::Cow<'_, str>, ErrorObject> {
    call.name().ok_or_else(|| {
        let key = methods::name_param(call.method()).unwrap_or_default();
        ErrorObject::invalid_params(format!("Invalid params: `{key}` must be a string"))
    })
}

pub(crate) fn unknown<T: Guarded>(call: &Call, kind: &str, name: &str, shelf: &Shelf<T>) -> String {
    let text = format!("Unknown {kind}: {}", excerpt(name));
    let is_listed = |name: &&str| shelf.get(name).is_some_and(|it| it.access().is_listed_for(call));
    match compere_schema::nearest(name, shelf.names().filter(is_listed)) {
        Some(near) => format!("{text}. Did you mean '{near}'?"),
        None => text,
    }
}

fn unknown_tool(call: &Call, message: String) -> Result<Reply, ErrorObject> {
    if call.server.0.settings.unknown_tool_is_protocol_error {
        return Err(ErrorObject::invalid_params(message));
    }
    Ok(Reply::Tool(CallToolResult::error(message)))
}

/// The place at which the requested page starts.
fn start(call: &Call) -> Result<u64, ErrorObject> {
    let Some(cursor) = call.params().fields.get("cursor") else { return Ok(0) };
    cursor.to_str().and_then(|cursor| cursor.parse().ok()).ok_or_else(|| {
        ErrorObject::invalid_params("Invalid cursor. Send the last page's `nextCursor`, or none.")
    })
}

/// The items from `start` on that the caller may see.
fn visible<'a, T: Guarded>(
    call: &Call,
    shelf: &'a Shelf<T>,
    start: u64,
) -> impl Iterator<Item = (u64, &'a Arc<T>)> {
    shelf.from(start).filter(|(_, item)| item.access().is_listed_for(call))
}

fn list<E: Guarded, T: Listable>(
    call: &Call,
    shelf: &Shelf<E>,
    listed: impl Fn(&E) -> &Arc<Listed<T>>,
) -> Result<Page<T>, ErrorObject> {
    let items = visible(call, shelf, start(call)?).map(|(at, item)| (at, listed(item)));
    Ok(page(call, items, shelf.varies_by_caller()))
}

fn page<'a, T: Listable + 'a>(
    call: &Call,
    items: impl Iterator<Item = (u64, &'a Arc<Listed<T>>)>,
    varies_by_caller: bool,
) -> Page<T> {
    let settings = &call.server.0.settings;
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

async fn list_resources(call: Call) -> Result<Reply, ErrorObject> {
    let start = start(&call)?;
    let (mut items, templates, hides): (Vec<_>, Vec<Arc<TemplateEntry>>, _) = {
        let catalog = call.server.catalog();
        let fixed =
            visible(&call, &catalog.resources, start).map(|(at, item)| (at, item.listed.clone()));
        let templates = catalog.templates.from(0).map(|(_, item)| item.clone());
        (fixed.collect(), templates.collect(), catalog.resources.varies_by_caller())
    };
    let mut listed: Vec<ResourceInfo> = Vec::new();
    for template in &templates {
        listed.extend(template.list(&call).await?);
    }
    let listed = (LISTED_BY_TEMPLATES..).zip(listed).filter(|(place, _)| *place >= start);
    items.extend(listed.map(|(place, info)| (place, Listed::new(info))));
    // A lister sees the caller, so its list may be that caller's own.
    let varies = hides || templates.iter().any(|template| template.has_lister());
    Ok(Reply::Resources(page(&call, items.iter().map(|(place, item)| (*place, item)), varies)))
}
