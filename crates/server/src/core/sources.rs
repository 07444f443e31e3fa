//! A server's sources, and the order in which they are asked for an item.

use std::time::Duration;

use compere_transport::BoxFuture;
use compere_types::{
    CompleteParams, DiscoverResult, ErrorCode, ErrorObject, PromptInfo, ResourceInfo,
    ResourceTemplateInfo, ServerCapabilities, ToolInfo, excerpt,
};
use futures_util::future::join_all;

use super::catalog::Offers;
use super::items::{read_failure, tool_failure};
use super::{Call, HandlerError, Page, Reply, Source, Subscription};

pub(super) type Pending<'a, T> = BoxFuture<'a, Result<T, HandlerError>>;

/// Declares [`AnySource`], whose methods are those of [`Source`] with boxed futures.
macro_rules! any_source {
    ($($method:ident($argument:ty) -> $output:ty;)*) => {
        /// A [`Source`] whose type is forgotten.
        pub(super) trait AnySource: Send + Sync {
            fn capabilities(&self) -> ServerCapabilities;
            fn is_relay(&self) -> bool;
            fn relay_other<'a>(&'a self, call: &'a Call) -> Pending<'a, Option<Reply>>;
            fn shut_down(&self, time_left: Duration) -> BoxFuture<'_, ()>;
            $(fn $method<'a>(&'a self, call: &'a Call, argument: $argument) -> Pending<'a, $output>;)*
        }

        impl<S: Source> AnySource for S {
            fn capabilities(&self) -> ServerCapabilities {
                Source::capabilities(self)
            }

            fn is_relay(&self) -> bool {
                Source::is_relay(self)
            }

            fn relay_other<'a>(&'a self, call: &'a Call) -> Pending<'a, Option<Reply>> {
                Box::pin(Source::relay_other(self, call))
            }

            fn shut_down(&self, time_left: Duration) -> BoxFuture<'_, ()> {
                Box::pin(Source::shut_down(self, time_left))
            }

            $(fn $method<'a>(&'a self, call: &'a Call, argument: $argument) -> Pending<'a, $output> {
                Box::pin(Source::$method(self, call, argument))
            })*
        }
    };
}

any_source! {
    list_tools(Option<&'a str>) -> Page<ToolInfo>;
    list_prompts(Option<&'a str>) -> Page<PromptInfo>;
    list_resources(Option<&'a str>) -> Page<ResourceInfo>;
    list_templates(Option<&'a str>) -> Page<ResourceTemplateInfo>;
    describe_tool(&'a str) -> Option<ToolInfo>;
    call_tool(&'a str) -> Option<Reply>;
    get_prompt(&'a str) -> Option<Reply>;
    read_resource(&'a str) -> Option<Reply>;
    complete(&'a CompleteParams) -> Option<Reply>;
    subscribe(&'a mut Subscription) -> ();
    introduce(&'a mut DiscoverResult) -> ();
}

/// The sources, in the order that they are asked and listed: the one that was added last comes first.
#[derive(Default)]
pub(super) struct Sources {
    all: Vec<Box<dyn AnySource>>,
    has_relay: bool,
}

/// A reply, or `None` if no source has the item.
type Lookup = Result<Option<Reply>, ErrorObject>;

impl Sources {
    pub(super) fn add(&mut self, source: impl Source) {
        self.has_relay |= Source::is_relay(&source);
        self.all.insert(0, Box::new(source));
    }

    pub(super) fn append(&mut self, other: &mut Self) {
        self.has_relay |= other.has_relay;
        self.all.splice(..0, other.all.drain(..));
    }

    pub(super) fn all(&self) -> &[Box<dyn AnySource>] {
        &self.all
    }

    pub(super) fn has_relay(&self) -> bool {
        self.has_relay
    }

    /// Also true if there are none.
    pub(super) fn are_all_relays(&self) -> bool {
        self.all.iter().all(|source| source.is_relay())
    }

    pub(super) fn declare(&self, offers: &mut Offers) {
        for source in &self.all {
            offers.include(Offers::of(&source.capabilities()));
        }
    }

    pub(super) async fn call_tool(&self, call: &Call, name: &str) -> Lookup {
        let doing = || format!("Error executing tool {}", excerpt(name));
        let found = self.first_answer(|source| source.call_tool(call, name)).await;
        found.or_else(|error| tool_failure(&doing(), call.fail(error)).map(Some))
    }

    pub(super) async fn get_prompt(&self, call: &Call, name: &str) -> Lookup {
        let found = self.first_answer(|source| source.get_prompt(call, name)).await;
        found.map_err(|error| {
            call.fail(error).into_protocol(&format!("Error getting prompt {}", excerpt(name)))
        })
    }

    pub(super) async fn complete(&self, call: &Call, params: &CompleteParams) -> Lookup {
        let found = self.first_answer(|source| source.complete(call, params)).await;
        let argument = excerpt(&params.argument.name);
        found.map_err(|error| {
            call.fail(error).into_protocol(&format!("Error completing {argument}"))
        })
    }

    /// A URI does not say whose it is, so a source that is broken, or that does not know it, does
    /// not keep the others from being asked.
    pub(super) async fn read_resource(&self, call: &Call, uri: &str) -> Lookup {
        let mut broken = None;
        let mut unknown = None;
        for source in &self.all {
            if call.is_subscription_check() && source.is_relay() {
                continue;
            }
            let error = match source.read_resource(call, uri).await {
                Ok(None) => continue,
                Ok(reply) => return Ok(reply),
                Err(error) => read_failure(uri, call.fail(error)),
            };
            match error.code {
                ErrorCode::INTERNAL_ERROR => broken = Some(error),
                ErrorCode::RESOURCE_NOT_FOUND | ErrorCode::INVALID_PARAMS => unknown = Some(error),
                _ => return Err(error),
            }
        }
        // The source that is broken may be the one that has it.
        match broken.or(unknown) {
            Some(error) => Err(error),
            None => Ok(None),
        }
    }

    pub(super) async fn subscribe(
        &self,
        call: &Call,
        subscription: &mut Subscription,
    ) -> Result<(), ErrorObject> {
        for source in &self.all {
            let admitted = source.subscribe(call, subscription).await;
            admitted.map_err(|error| call.fail(error).into_protocol("Error subscribing"))?;
        }
        Ok(())
    }

    pub(super) async fn introduce(
        &self,
        call: &Call,
        introduction: &mut DiscoverResult,
    ) -> Result<(), ErrorObject> {
        for source in &self.all {
            let introduced = source.introduce(call, introduction).await;
            introduced
                .map_err(|error| call.fail(error).into_protocol("Error describing the server"))?;
        }
        Ok(())
    }

    pub(super) async fn relay_other(&self, call: &Call) -> Lookup {
        let found = self.first_answer(|source| source.relay_other(call)).await;
        let method = excerpt(call.method());
        found.map_err(|error| call.fail(error).into_protocol(&format!("Error handling {method}")))
    }

    pub(super) async fn shut_down(&self, time_left: Duration) {
        join_all(self.all.iter().map(|source| source.shut_down(time_left))).await;
    }

    async fn first_answer<'a, T>(
        &'a self,
        ask: impl Fn(&'a dyn AnySource) -> Pending<'a, Option<T>>,
    ) -> Result<Option<T>, HandlerError> {
        for source in &self.all {
            if let Some(reply) = ask(&**source).await? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

impl Call {
    /// The list's entry for the tool that this call names, whether the server or a source has it.
    /// A layer can so decide by a tool's annotations.
    ///
    /// # Errors
    /// If a source cannot tell.
    pub async fn tool_info(&self) -> Result<Option<ToolInfo>, ErrorObject> {
        let Some(name) = self.name() else { return Ok(None) };
        if let Some(tool) = self.find_tool(&name) {
            return Ok(Some(tool.listed.info.clone()));
        }
        let found = self.core().sources.first_answer(|it| it.describe_tool(self, &name)).await;
        found.map_err(|error| self.fail(error).into_protocol("Error listing tools"))
    }
}
