//! A client's settings and handlers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compere_transport::BoxFuture;
use compere_types::jsonrpc::{Limits, Notification};
use compere_types::{
    ClientCapabilities, CreateMessageParams, CreateMessageResult, ElicitParams, ElicitResult,
    ErrorObject, Implementation, LogLevel, LogMessage, ProtocolVersion, Root, Versions,
};

use crate::clock::Timeouts;
use crate::extension::{Hooks, Notify};
use crate::middleware::BoxedLayer;
use crate::{Client, ClientExtension, Error, Middleware, Next, Relay, Target};

pub(crate) type Handler<In, Out> =
    Box<dyn Fn(In) -> BoxFuture<'static, Result<Out, ErrorObject>> + Send + Sync>;

/// Makes a [`Client`]. Giving it a handler is what declares that capability, in either era.
///
/// ```no_run
/// use compere_client::Client;
/// use compere_client::types::ElicitResult;
///
/// # #[cfg(feature = "http")]
/// # async fn run() -> Result<(), compere_client::Error> {
/// let client = Client::builder("my-host", "1.0")
///     .on_elicitation(|question| async move {
///         println!("{:?}", question.message);
///         Ok(ElicitResult::decline())
///     })
///     .connect("http://127.0.0.1:8000/mcp")
///     .await?;
/// # Ok(())
/// # }
/// ```
pub struct ClientBuilder {
    settings: Settings,
    layers: Vec<BoxedLayer>,
    extensions: Vec<ClientExtension>,
}

pub(crate) struct Settings {
    pub(crate) info: Implementation,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) versions: Versions,
    pub(crate) preferred_version: Option<ProtocolVersion>,
    pub(crate) limits: Limits,
    pub(crate) timeouts: Timeouts,
    pub(crate) probe_timeout: Duration,
    pub(crate) max_rounds: u32,
    pub(crate) max_list_size: usize,
    pub(crate) checks_output: bool,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) stack: Option<Next>,
    pub(crate) hooks: Hooks,
    pub(crate) elicit: Option<Handler<ElicitParams, ElicitResult>>,
    pub(crate) sample: Option<Handler<CreateMessageParams, CreateMessageResult>>,
    pub(crate) roots: Option<Handler<(), Vec<Root>>>,
    pub(crate) on_log: Option<Box<dyn Fn(LogMessage) + Send + Sync>>,
    pub(crate) on_notification: Option<Notify>,
    pub(crate) relay: Option<Arc<dyn Relay>>,
}

impl ClientBuilder {
    pub(crate) fn new(info: Implementation) -> Self {
        let settings = Settings {
            info,
            capabilities: ClientCapabilities::default(),
            versions: Versions::ALL,
            preferred_version: None,
            limits: Limits::default(),
            timeouts: Timeouts {
                idle: Duration::from_secs(120),
                total: Duration::from_secs(60 * 60),
            },
            probe_timeout: Duration::from_secs(2),
            max_rounds: 10,
            max_list_size: 64 << 20,
            checks_output: true,
            log_level: None,
            stack: None,
            hooks: Hooks::default(),
            elicit: None,
            sample: None,
            roots: None,
            on_log: None,
            on_notification: None,
            relay: None,
        };
        Self { settings, layers: Vec::new(), extensions: Vec::new() }
    }

    /// Connects, and finds out which revision to speak.
    pub fn connect<K>(self, target: impl Target<K>) -> BoxFuture<'static, Result<Client, Error>> {
        let Self { mut settings, mut layers, extensions } = self;
        let connector = target.into_connect();
        Box::pin(async move {
            layers.extend(ClientExtension::install(extensions, &mut settings)?);
            settings.stack = Next::stack(layers);
            Client::open(connector, Arc::new(settings)).await
        })
    }

    /// Adds a tower layer around every request but the handshake and listen streams. The first that
    /// is added is the outermost.
    #[must_use]
    pub fn layer(mut self, layer: impl Middleware) -> Self {
        self.layers.push(Box::new(|next| layer.around(next)));
        self
    }

    /// Adds an extension, and declares it.
    #[must_use]
    pub fn extension(mut self, extension: impl Into<ClientExtension>) -> Self {
        self.extensions.push(extension.into());
        self
    }

    /// Speaks only this revision, or only these. By default the newest that the server has is used.
    #[must_use]
    pub fn protocol_versions(mut self, versions: impl Into<Versions>) -> Self {
        self.settings.versions = versions.into();
        self
    }

    /// Starts with `initialize` for this legacy revision, and speaks another only if the server
    /// wants that. It has no effect if `protocol_versions` lacks it.
    #[must_use]
    pub fn prefer_legacy_version(mut self, version: ProtocolVersion) -> Self {
        self.settings.preferred_version = Some(version);
        self
    }

    /// Gives `relay` the server's notifications and requests that name no call.
    #[must_use]
    pub fn relay(mut self, relay: Arc<dyn Relay>) -> Self {
        self.settings.relay = Some(relay);
        self
    }

    /// Has `handler` put the server's questions to the user: forms, and URLs to visit. Fields that an
    /// accepted form leaves out get their defaults.
    #[must_use]
    pub fn on_elicitation<F>(
        mut self,
        handler: impl Fn(ElicitParams) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ElicitResult, ErrorObject>> + Send + 'static,
    {
        self.settings.elicit = Some(Box::new(move |params| Box::pin(handler(params))));
        self.capabilities(|declared| {
            declared.with(&["elicitation", "form"]).with(&["elicitation", "url"])
        })
    }

    /// Has `handler` run the model for the server.
    #[must_use]
    pub fn on_sampling<F>(
        mut self,
        handler: impl Fn(CreateMessageParams) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CreateMessageResult, ErrorObject>> + Send + 'static,
    {
        self.settings.sample = Some(Box::new(move |params| Box::pin(handler(params))));
        self.capabilities(|declared| declared.with(&["sampling"]))
    }

    /// Says that the sampling handler can give the model tools.
    #[must_use]
    pub fn sampling_tools(self) -> Self {
        self.capabilities(|declared| declared.with(&["sampling", "tools"]))
    }

    /// Has `handler` list the directories that servers may work in.
    #[must_use]
    pub fn on_roots<F>(mut self, handler: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Root>, ErrorObject>> + Send + 'static,
    {
        self.settings.roots = Some(Box::new(move |()| Box::pin(handler())));
        self.capabilities(|declared| declared.with_setting(&["roots"], "listChanged", true))
    }

    /// Asks for the server's log messages from `level` up, and gives them to `callback`, which must
    /// not block.
    #[must_use]
    pub fn on_log(
        mut self,
        level: LogLevel,
        callback: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        self.settings.log_level = Some(level);
        self.settings.on_log = Some(Box::new(callback));
        self
    }

    /// Shows every notification from the server to `callback`, which must not block. Callbacks that
    /// were given earlier see it first.
    #[must_use]
    pub fn on_notification(
        mut self,
        callback: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.settings.on_notification.take();
        self.settings.on_notification = Some(Box::new(move |notification| {
            if let Some(earlier) = &earlier {
                earlier(notification);
            }
            callback(notification);
        }));
        self
    }

    /// Changes what the client declares: to narrow a handler, or to answer rounds by hand.
    #[must_use]
    pub fn capabilities(
        mut self,
        change: impl FnOnce(ClientCapabilities) -> ClientCapabilities,
    ) -> Self {
        self.settings.capabilities = change(self.settings.capabilities);
        self
    }

    /// Sets how long a call may go without progress. The default is two minutes. The clock stops
    /// while a handler answers a question.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeouts.idle = timeout;
        self
    }

    /// Sets how long a call may take in all, whatever its progress. The default is one hour.
    #[must_use]
    pub fn total_timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeouts.total = timeout;
        self
    }

    /// Sets how long a server may be silent about `server/discover` before `initialize` is tried as
    /// well. The default is two seconds.
    #[must_use]
    pub fn probe_timeout(mut self, timeout: Duration) -> Self {
        self.settings.probe_timeout = timeout;
        self
    }

    /// Sets the limits on the server's messages. Past the limit on calls in flight, a call waits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Sets how many rounds of questions one call may have. The default is 10.
    #[must_use]
    pub fn max_rounds(mut self, count: u32) -> Self {
        self.settings.max_rounds = count;
        self
    }

    /// Sets the bytes in all the pages of one list. The default is 64 MiB.
    #[must_use]
    pub fn max_list_size(mut self, bytes: usize) -> Self {
        self.settings.max_list_size = bytes;
        self
    }

    /// Passes on structured output that breaks its tool's schema. By default that is an error.
    #[must_use]
    pub fn accept_unchecked_output(mut self) -> Self {
        self.settings.checks_output = false;
        self
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("info", &self.settings.info).finish_non_exhaustive()
    }
}
