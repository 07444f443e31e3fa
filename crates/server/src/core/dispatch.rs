//! The innermost service: from a method to whatever answers it.

use std::borrow::Cow;

use compere_types::methods::{
    self, CallTool, Complete, Discover, GetPrompt, Initialize, ListPrompts, ListResourceTemplates,
    ListResources, ListTools, Listen, Method, Ping, ReadResource, SetLogLevel, Subscribe,
    Unsubscribe,
};
use compere_types::{
    DiscoverResult, ErrorObject, PromptInfo, ResourceInfo, ResourceTemplateInfo, ToolInfo,
};
use futures_util::FutureExt;

use super::catalog::Offers;
use super::items;
use super::lists::list;
use super::{Answer, Call, Reply, subscription};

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
    let offers = call.core().catalog().offers;
    match method {
        CallTool::NAME if offers.tools => {
            let Some(tool) = call.find_tool(&name(&call)?) else {
                return Ok(call_unregistered_tool(call).boxed());
            };
            if !tool.mirrored.is_empty() && !call.core().checks_headers_early(&tool) {
                call.check_mirrored(&tool.mirrored)?;
            }
            tool.access.check(&call)?;
            call.arguments = None;
            Ok(tool.next.run(call))
        }
        GetPrompt::NAME if offers.prompts => {
            let Some(prompt) = call.find_prompt(&name(&call)?) else {
                return Ok(get_unregistered_prompt(call).boxed());
            };
            prompt.access.check(&call)?;
            call.arguments = None;
            Ok(prompt.next.run(call))
        }
        ReadResource::NAME if offers.resources => {
            let uri = name(&call)?;
            call.core().settings.check_uri(&uri)?;
            let Some(resource) = call.find_resource(&uri) else {
                return Ok(read_unregistered_resource(call).boxed());
            };
            resource.access().check(&call)?;
            let (next, arguments) = resource.into_parts();
            call.arguments = arguments;
            Ok(next.run(call))
        }
        _ => route_other(call, offers),
    }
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

async fn call_unregistered_tool(call: Call) -> Result<Reply, ErrorObject> {
    let core = call.core();
    let name = name(&call)?;
    if let Some(reply) = core.sources.call_tool(&call, &name).await? {
        return Ok(reply);
    }
    call.unknown_tool(&name)
}

async fn get_unregistered_prompt(call: Call) -> Result<Reply, ErrorObject> {
    let core = call.core();
    let name = name(&call)?;
    if let Some(reply) = core.sources.get_prompt(&call, &name).await? {
        return Ok(reply);
    }
    call.outbox.facts().note_unknown_name();
    Err(call.unknown_prompt(&name))
}

async fn read_unregistered_resource(call: Call) -> Result<Reply, ErrorObject> {
    let uri = name(&call)?;
    if let Some(reply) = call.core().sources.read_resource(&call, &uri).await? {
        return Ok(reply);
    }
    call.outbox.facts().note_unknown_name();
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
