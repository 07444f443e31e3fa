//! The trait for tools, resources and prompts that are known only when a caller asks.

use std::future::ready;
use std::time::Duration;

use compere_types::{
    CompleteParams, DiscoverResult, PromptInfo, ResourceInfo, ResourceTemplateInfo,
    ServerCapabilities, ToolInfo,
};

use super::{Call, HandlerError, Page, Reply, Subscription};

/// Tools, resources and prompts that are looked up at run time, for each caller: in a database, or
/// in another server. Implement the methods for the kinds that you have, as `async fn`s.
///
/// A source is asked inside all the server's layers, and only for what the server does not have
/// itself. Its lists follow the server's own. `Ok(None)` says that a name is not this source's.
///
/// ```
/// use compere_server::types::ToolInfo;
/// use compere_server::{Call, HandlerError, Page, Reply, Server, Source, Tool};
///
/// /// Gives each caller a tool that greets them by name.
/// struct Greetings;
///
/// fn greeting(call: &Call) -> Option<Tool> {
///     let text = format!("Hello, {}.", call.principal()?.subject());
///     Some(Tool::new("greet", move || std::future::ready(text.clone())))
/// }
///
/// impl Source for Greetings {
///     async fn list_tools(&self, call: &Call, _: Option<&str>) -> Result<Page<ToolInfo>, HandlerError> {
///         let mut page = Page::default();
///         if let Some(tool) = greeting(call) {
///             page.extend(tool.describe(call)?);
///         }
///         Ok(page)
///     }
///
///     async fn call_tool(&self, call: &Call, name: &str) -> Result<Option<Reply>, HandlerError> {
///         match greeting(call) {
///             Some(tool) if name == "greet" => Ok(Some(tool.run(call).await?)),
///             _ => Ok(None),
///         }
///     }
/// }
///
/// Server::builder("front-desk", "1.0").source(Greetings).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[expect(unused_variables, reason = "the names of the parameters are part of the docs")]
pub trait Source: Send + Sync + 'static {
    /// Which of `tools`, `resources`, `prompts` and `completions` the server declares for this
    /// source. It is asked once, at `build()`. The default is all four.
    fn capabilities(&self) -> ServerCapabilities {
        let kinds = ["tools", "resources", "prompts", "completions"];
        kinds.iter().fold(ServerCapabilities::default(), |all, kind| all.with(&[kind]))
    }

    /// One page of the caller's tools. `cursor` is `None` for the first, and after that the
    /// `next_cursor` of the page before. It has passed through the client, so check it.
    fn list_tools(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page<ToolInfo>, HandlerError>> + Send {
        ready(Ok(Page::default()))
    }

    /// One page of the caller's prompts.
    fn list_prompts(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page<PromptInfo>, HandlerError>> + Send {
        ready(Ok(Page::default()))
    }

    /// One page of the caller's resources.
    fn list_resources(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page<ResourceInfo>, HandlerError>> + Send {
        ready(Ok(Page::default()))
    }

    /// One page of the caller's resource templates.
    fn list_templates(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> impl Future<Output = Result<Page<ResourceTemplateInfo>, HandlerError>> + Send {
        ready(Ok(Page::default()))
    }

    /// The list's entry for the tool `name`, which a layer asks for with
    /// [`Call::tool_info`](crate::Call::tool_info). The default looks through the pages of
    /// [`list_tools`](Self::list_tools).
    fn describe_tool(
        &self,
        call: &Call,
        name: &str,
    ) -> impl Future<Output = Result<Option<ToolInfo>, HandlerError>> + Send {
        async move {
            let mut cursor = None;
            loop {
                let page = self.list_tools(call, cursor.as_deref()).await?;
                let found = page.iter().find(|tool| tool.name == name);
                if found.is_some() || page.next_cursor.is_none() {
                    return Ok(found.cloned());
                }
                cursor = page.next_cursor;
            }
        }
    }

    /// Answers a call of the tool `name`, most simply with [`Tool::run`](crate::Tool::run).
    fn call_tool(
        &self,
        call: &Call,
        name: &str,
    ) -> impl Future<Output = Result<Option<Reply>, HandlerError>> + Send {
        ready(Ok(None))
    }

    /// Answers a request for the prompt `name`, most simply with
    /// [`Prompt::run`](crate::Prompt::run).
    fn get_prompt(
        &self,
        call: &Call,
        name: &str,
    ) -> impl Future<Output = Result<Option<Reply>, HandlerError>> + Send {
        ready(Ok(None))
    }

    /// Answers a read of `uri`, most simply with [`Resource::run`](crate::Resource::run).
    fn read_resource(
        &self,
        call: &Call,
        uri: &str,
    ) -> impl Future<Output = Result<Option<Reply>, HandlerError>> + Send {
        ready(Ok(None))
    }

    /// Suggests values for an argument of a prompt or a template, as a [`Reply::Completion`].
    fn complete(
        &self,
        call: &Call,
        params: &CompleteParams,
    ) -> impl Future<Output = Result<Option<Reply>, HandlerError>> + Send {
        ready(Ok(None))
    }

    /// Sees each subscription before it starts, and may refuse it. This is where a source starts
    /// to watch its resources. Unless it is a relay, each has just been read as that caller.
    fn subscribe(
        &self,
        call: &Call,
        subscription: &mut Subscription,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send {
        ready(Ok(()))
    }

    /// Changes what the server says of itself to this caller, in `initialize` or `server/discover`.
    /// What the server's own items and extensions need stays declared.
    fn introduce(
        &self,
        call: &Call,
        introduction: &mut DiscoverResult,
    ) -> impl Future<Output = Result<(), HandlerError>> + Send {
        ready(Ok(()))
    }

    /// Closes what the source has opened. A shutdown runs this last, and waits for it, so it must
    /// end within a few seconds of `time_left`.
    fn shut_down(&self, time_left: Duration) -> impl Future<Output = ()> + Send {
        ready(())
    }

    /// Whether the source passes calls on to another server. The answer must never change.
    ///
    /// A relay gets [`relay_other`](Self::relay_other), and can use
    /// [`Call::read_relayed`] and [`Call::session_handle`](crate::Call::session_handle).
    fn is_relay(&self) -> bool {
        false
    }

    /// Takes what has no method above: a request or a notification that the server has no handler
    /// for, `ping`, `logging/setLevel` or `resources/unsubscribe`. With `None`, it goes to the next
    /// source, and then the server does as it would have.
    fn relay_other(
        &self,
        call: &Call,
    ) -> impl Future<Output = Result<Option<Reply>, HandlerError>> + Send {
        ready(Ok(None))
    }
}
