//! The innermost service: from a method to whatever answers it.

use std::borrow::Cow;

use compere_types::methods::{
    self, CallTool, Complete, Discover, GetPrompt, Initialize, ListPrompts, ListResourceTemplates,
    ListResources, ListTools, Listen, Method, Ping, ReadResource, SetLogLevel, Subscribe,
    Unsubscribe,
};
use compere_types::{
    CallToolResult, DiscoverResult, ErrorObject, PromptInfo, RawJson, ResourceInfo,
    ResourceTemplateInfo, ToolInfo,
};
use futures_util::FutureExt;

use super::catalog::{Catalog, Offers};
use super::items::{self, Guarded};
use super::lists::list;
use super::{Answer, Call, Next, Reply, subscription};

pub(super) fn dispatch(call: Call) -> Answer {
    route(call).unwrap_or_else(|error| now(Err(error)))
}

fn now(answer: Result<Reply, ErrorObject>) -> Answer {
    std::future::ready(answer).boxed()
}

fn route(mut call: Call) -> Result<Answer, ErrorObject> {
    let method = call.method();
    if let Some(versions) = methods::core_versions(method)
        && !versions.contains(call.version())
    {
        return Err(ErrorObject::method_not_found(method, Some(versions)));
    }
    let catalog = call.core().catalog();
    let offers = catalog.offers;
    // The lock is let go before anything of the author's runs, since that may change the catalog.
    let item = match method {
        CallTool::NAME if offers.tools => {
            let Some(tool) = catalog.tools.get(&name(&call)?) else {
                return Ok(call_unregistered_tool(call.clone()).boxed());
            };
            tool.access.check(&call)?;
            Found { next: tool.next.clone(), arguments: None }
        }
        GetPrompt::NAME if offers.prompts => {
            let Some(prompt) = catalog.prompts.get(&name(&call)?) else {
                return Ok(get_unregistered_prompt(call.clone()).boxed());
            };
            prompt.access.check(&call)?;
            Found { next: prompt.next.clone(), arguments: None }
        }
        ReadResource::NAME if offers.resources => {
            match catalog.find_resource(&call, &name(&call)?)? {
                Some(resource) => resource,
                None => return Ok(read_unregistered_resource(call.clone()).boxed()),
            }
        }
        _ => {
            drop(catalog);
            return route_other(call, offers);
        }
    };
    drop(catalog);
    call.arguments = item.arguments;
    Ok(item.next.run(call))
}

/// Routes a method that does not name a tool, a prompt or a resource.
fn route_other(call: Call, offers: Offers) -> Result<Answer, ErrorObject> {
    Ok(match call.method() {
        ListTools::NAME if offers.tools => list::<ToolInfo>(call).boxed(),
        ListPrompts::NAME if offers.prompts => list::<PromptInfo>(call).boxed(),
        ListResources::NAME if offers.resources => list::<ResourceInfo>(call).boxed(),
        ListResourceTemplates::NAME if offers.resources => {
            list::<ResourceTemplateInfo>(call).boxed()
        }
        Complete::NAME if offers.completions => items::complete(call).boxed(),
        Discover::NAME | Initialize::NAME => discover(call).boxed(),
        Listen::NAME => subscription::admit_listen(call).boxed(),
        Subscribe::NAME if offers.resources => subscription::admit_resource(call).boxed(),
        // The layers may refuse these. Whoever keeps the client's session then acts on them.
        Unsubscribe::NAME if offers.resources => relay_or(call, Ok(Reply::empty())),
        Ping::NAME | SetLogLevel::NAME => relay_or(call, Ok(Reply::empty())),
        method => match call.core().routes.get(method) {
            Some(route) => route.start(call.clone())?,
            None => {
                let unknown = ErrorObject::method_not_found(method, None);
                relay_or(call, Err(unknown))
            }
        },
    })
}

/// A relay's answer to `call`, or else the server's `own`.
fn relay_or(call: Call, own: Result<Reply, ErrorObject>) -> Answer {
    if !call.core().has_relay() {
        return now(own);
    }
    Box::pin(async move { call.core().sources.relay_other(&call).await?.map_or(own, Ok) })
}

/// An item's service, with the values of its variables if it is a template.
pub(super) struct Found {
    next: Next,
    arguments: Option<RawJson>,
}

impl Catalog {
    /// What serves `uri`. It is an error if the caller lacks its scopes.
    pub(super) fn find_resource(
        &self,
        call: &Call,
        uri: &str,
    ) -> Result<Option<Found>, ErrorObject> {
        call.core().settings.check_uri(uri)?;
        if let Some(resource) = self.resources.get(uri) {
            resource.access.check(call)?;
            return Ok(Some(Found { next: resource.next.clone(), arguments: None }));
        }
        for (_, entry) in self.templates.starting_at(0) {
            if let Some(values) = entry.template.matches(uri) {
                entry.access().check(call)?;
                let arguments = Some(serde_json::Value::from(values).into());
                return Ok(Some(Found { next: entry.resource.next.clone(), arguments }));
            }
        }
        Ok(None)
    }
}

async fn call_unregistered_tool(call: Call) -> Result<Reply, ErrorObject> {
    let core = call.core();
    let name = name(&call)?;
    if let Some(reply) = core.sources.call_tool(&call, &name).await? {
        return Ok(reply);
    }
    call.outbox.note_unknown_name();
    let message = core.catalog().tools.describe_unknown(&call, "tool", &name);
    if core.settings.unknown_tool_is_protocol_error {
        return Err(ErrorObject::invalid_params(message));
    }
    Ok(Reply::Tool(CallToolResult::error(message)))
}

async fn get_unregistered_prompt(call: Call) -> Result<Reply, ErrorObject> {
    let core = call.core();
    let name = name(&call)?;
    if let Some(reply) = core.sources.get_prompt(&call, &name).await? {
        return Ok(reply);
    }
    call.outbox.note_unknown_name();
    let message = core.catalog().prompts.describe_unknown(&call, "prompt", &name);
    Err(ErrorObject::invalid_params(message))
}

async fn read_unregistered_resource(call: Call) -> Result<Reply, ErrorObject> {
    let uri = name(&call)?;
    if let Some(reply) = call.core().sources.read_resource(&call, &uri).await? {
        return Ok(reply);
    }
    call.outbox.note_unknown_name();
    Err(ErrorObject::resource_not_found(&uri, "Resource not found"))
}

async fn discover(call: Call) -> Result<Reply, ErrorObject> {
    let settings = &call.core().settings;
    let versions: Vec<_> = settings.versions.iter().map(|version| version.to_string()).collect();
    let mut result = DiscoverResult::new(versions, call.core().capabilities())
        .ttl_ms(settings.list_cache.ttl_ms)
        .cache_scope(settings.list_cache.scope);
    result.instructions.clone_from(&settings.instructions);
    let core = call.core();
    if core.has_sources() {
        core.sources.introduce(&call, &mut result).await?;
        core.catalog().declare_own(&core.extensions, &mut result.capabilities);
    }
    Ok(Reply::Discover(Box::new(result)))
}

fn name(call: &Call) -> Result<Cow<'_, str>, ErrorObject> {
    call.name().ok_or_else(|| {
        let key = methods::name_param(call.method()).unwrap_or_default();
        ErrorObject::invalid_params(format!("Invalid params: `{key}` must be a string"))
    })
}
