//! The innermost service: from a method to whatever answers it.

use std::sync::Arc;

use compere_types::methods::{
    self, CallTool, Complete, Discover, GetPrompt, Initialize, ListPrompts, ListResourceTemplates,
    ListResources, ListTools, Listen, Method, Ping, ReadResource, SetLogLevel, Subscribe,
    Unsubscribe,
};
use compere_types::{
    CallToolResult, DiscoverResult, ErrorObject, JsonObject, ResourceInfo, excerpt,
};
use futures_util::FutureExt;

use crate::catalog::Shelf;
use crate::items::{self, TemplateEntry};
use crate::middleware::Answer;
use crate::project::Listable;
use crate::reply::Listed;
use crate::{Call, Page, Reply, hub};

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
                return Ok(now(unknown_tool(&call, unknown("tool", &name, &catalog.tools))));
            };
            (tool.next.clone(), None)
        }
        GetPrompt::NAME if offers.prompts => {
            let name = name(&call)?;
            let missing =
                || ErrorObject::invalid_params(unknown("prompt", &name, &catalog.prompts));
            (catalog.prompts.get(&name).ok_or_else(missing)?.next.clone(), None)
        }
        ReadResource::NAME if offers.resources => {
            let uri = name(&call)?;
            hub::check_uri(&call.server, &uri)?;
            let exact = catalog.resources.get(&uri).map(|resource| (resource.next.clone(), None));
            let matched = || {
                catalog.templates.from(0).find_map(|(_, entry)| {
                    let values = serde_json::Value::from(entry.template.matches(&uri)?);
                    Some((entry.resource.next.clone(), Some(values.into())))
                })
            };
            let missing = || ErrorObject::resource_not_found(&uri, "Resource not found");
            exact.or_else(matched).ok_or_else(missing)?
        }
        ListTools::NAME if offers.tools => {
            let tools = catalog.tools.from(start(&call)?).map(|(at, tool)| (at, &tool.listed));
            return Ok(now(Ok(Reply::Tools(page(&call, tools)))));
        }
        ListPrompts::NAME if offers.prompts => {
            let prompts = catalog.prompts.from(start(&call)?).map(|(at, item)| (at, &item.listed));
            return Ok(now(Ok(Reply::Prompts(page(&call, prompts)))));
        }
        ListResourceTemplates::NAME if offers.resources => {
            let templates = catalog.templates.from(start(&call)?);
            let templates = templates.map(|(at, item)| (at, &item.resource.listed));
            return Ok(now(Ok(Reply::Templates(page(&call, templates)))));
        }
        ListResources::NAME if offers.resources => return Ok(list_resources(call.clone()).boxed()),
        Complete::NAME if offers.completions => return Ok(items::complete(call.clone()).boxed()),
        Listen::NAME => return hub::listen(&call, &offers.capabilities(&call.server.0.extensions)),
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
        Subscribe::NAME | Unsubscribe::NAME if offers.resources => return Ok(now(Ok(empty()))),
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

fn empty() -> Reply {
    Reply::Other(JsonObject::new())
}

fn name(call: &Call) -> Result<std::borrow::Cow<'_, str>, ErrorObject> {
    call.name().ok_or_else(|| {
        let key = methods::name_param(call.method()).unwrap_or_default();
        ErrorObject::invalid_params(format!("Invalid params: `{key}` must be a string"))
    })
}

pub(crate) fn unknown<T>(kind: &str, name: &str, shelf: &Shelf<T>) -> String {
    let text = format!("Unknown {kind}: {}", excerpt(name));
    match compere_schema::nearest(name, shelf.names()) {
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

fn page<'a, T: Listable + 'a>(
    call: &Call,
    items: impl Iterator<Item = (u64, &'a Arc<Listed<T>>)>,
) -> Page<T> {
    let settings = &call.server.0.settings;
    let mut page = Page { items: Vec::new(), next_cursor: None, cache: settings.list_cache };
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
    let (mut items, templates): (Vec<_>, Vec<Arc<TemplateEntry>>) = {
        let catalog = call.server.catalog();
        let fixed = catalog.resources.from(start).map(|(at, item)| (at, item.listed.clone()));
        (fixed.collect(), catalog.templates.from(0).map(|(_, item)| item.clone()).collect())
    };
    let mut listed: Vec<ResourceInfo> = Vec::new();
    for template in &templates {
        listed.extend(template.list(&call).await?);
    }
    let listed = (LISTED_BY_TEMPLATES..).zip(listed).filter(|(place, _)| *place >= start);
    items.extend(listed.map(|(place, info)| (place, Listed::new(info))));
    let mut page = page(&call, items.iter().map(|(place, item)| (*place, item)));
    if templates.iter().any(|template| template.has_lister()) {
        // A lister sees the caller, so its list may be that caller's own.
        page.cache.scope = compere_types::CacheScope::Private;
    }
    Ok(Reply::Resources(page))
}
