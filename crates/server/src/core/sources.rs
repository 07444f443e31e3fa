//! A server's sources, and the order in which they are asked for an item.

use compere_transport::BoxFuture;
use compere_types::{
    CompleteParams, ErrorCode, ErrorObject, PromptInfo, ResourceInfo, ResourceTemplateInfo,
    ServerCapabilities, ToolInfo, excerpt,
};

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
            $(fn $method<'a>(&'a self, call: &'a Call, argument: $argument) -> Pending<'a, $output>;)*
        }

        impl<S: Source> AnySource for S {
            fn capabilities(&self) -> ServerCapabilities {
                Source::capabilities(self)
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
    call_tool(&'a str) -> Option<Reply>;
    get_prompt(&'a str) -> Option<Reply>;
    read_resource(&'a str) -> Option<Reply>;
    complete(&'a CompleteParams) -> Option<Reply>;
    subscribe(&'a mut Subscription) -> ();
}

/// The sources, in the order that they are asked and listed: the one that was added last comes first.
#[derive(Default)]
pub(super) struct Sources(Vec<Box<dyn AnySource>>);

/// A reply, or `None` if no source has the item.
type Lookup = Result<Option<Reply>, ErrorObject>;

impl Sources {
    pub(super) fn add(&mut self, source: impl Source) {
        self.0.insert(0, Box::new(source));
    }

    pub(super) fn append(&mut self, other: &mut Self) {
        self.0.splice(..0, other.0.drain(..));
    }

    pub(super) fn all(&self) -> &[Box<dyn AnySource>] {
        &self.0
    }

    pub(super) fn declare(&self, offers: &mut Offers) {
        for source in &self.0 {
            offers.include(&source.capabilities());
        }
    }

    pub(super) async fn call_tool(&self, call: &Call, name: &str) -> Lookup {
        let doing = || format!("Error executing tool {}", excerpt(name));
        let found = self.first_answer(|source| source.call_tool(call, name)).await;
        found.or_else(|error| tool_failure(&doing(), error).map(Some))
    }

    pub(super) async fn get_prompt(&self, call: &Call, name: &str) -> Lookup {
        let found = self.first_answer(|source| source.get_prompt(call, name)).await;
        found.map_err(|error| {
            error.into_protocol(&format!("Error getting prompt {}", excerpt(name)))
        })
    }

    pub(super) async fn complete(&self, call: &Call, params: &CompleteParams) -> Lookup {
        let found = self.first_answer(|source| source.complete(call, params)).await;
        let argument = excerpt(&params.argument.name);
        found.map_err(|error| error.into_protocol(&format!("Error completing {argument}")))
    }

    /// A URI does not say whose it is, so a source that is broken, or that does not know it, does
    /// not keep the others from being asked.
    pub(super) async fn read_resource(&self, call: &Call, uri: &str) -> Lookup {
        let mut broken = None;
        let mut unknown = None;
        for source in &self.0 {
            let error = match source.read_resource(call, uri).await {
                Ok(None) => continue,
                Ok(reply) => return Ok(reply),
                Err(error) => read_failure(uri, error),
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
        for source in &self.0 {
            let admitted = source.subscribe(call, subscription).await;
            admitted.map_err(|error| error.into_protocol("Error subscribing"))?;
        }
        Ok(())
    }

    async fn first_answer<'a>(
        &'a self,
        ask: impl Fn(&'a dyn AnySource) -> Pending<'a, Option<Reply>>,
    ) -> Result<Option<Reply>, HandlerError> {
        for source in &self.0 {
            if let Some(reply) = ask(&**source).await? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}
