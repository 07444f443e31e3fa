//! Composition: another server's tools, prompts and resources, served as a server's own.
//!
//! It is a `Source`, which the server asks for whatever it does not have itself. Callers are
//! "downstream". Nothing of a call's HTTP request is looked at, so no token of theirs goes further.

mod changes;
mod forward;
mod lists;
mod parked;
mod pool;
mod source;

use std::fmt;
use std::time::Duration;

use compere_client::{Client, ClientBuilder, Error, Target};
use compere_seal::{Codec, Sealer};
use compere_server::{Server, ServerBuilder};
use compere_types::Implementation;

use self::changes::{Changes, Source};
use self::parked::Parked;
use self::pool::Pool;
use crate::prefix::Prefix;
use crate::shared::{Shared, default_client};

/// A server of any revision, to be served to clients of every revision.
///
/// ```no_run
/// use compere_host::Remote;
/// use compere_server::Server;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let weather = Remote::connect("http://127.0.0.1:8000/mcp").await?;
/// let gateway = weather.mount("weather", Server::builder("gateway", "1.0")).build()?;
/// # Ok(())
/// # }
/// ```
pub struct Remote {
    /// The connection that callers share. It declares nothing by itself.
    shared: Client,
    prefix: Prefix,
    pool: Pool,
    parked: Parked,
    changes: Changes,
    _source: Source,
    settings: RemoteBuilder,
}

/// The settings of a [`Remote`].
pub struct RemoteBuilder {
    client: Box<dyn Fn() -> ClientBuilder + Send + Sync>,
    /// Only if it is not the server's own.
    sealer: Option<Sealer>,
    max_connections: usize,
    max_subscriptions: usize,
    queue_timeout: Duration,
    round_timeout: Duration,
}

impl Remote {
    /// Connects to a server value, a URL or a command, with default settings.
    pub async fn connect<K>(target: impl Target<K>) -> Result<Self, Error> {
        Self::builder().connect(target).await
    }

    /// Starts to build one.
    pub fn builder() -> RemoteBuilder {
        RemoteBuilder {
            client: Box::new(default_client),
            sealer: None,
            max_connections: 8,
            // Each is a stream to a modern upstream, and HTTP/2 servers allow about 100 at once.
            max_subscriptions: 64,
            queue_timeout: Duration::from_secs(30),
            round_timeout: Duration::from_secs(600),
        }
    }

    /// Adds it to `server`, with its tools and prompts named `prefix_name`. Resources keep their
    /// URIs, and one of the server's own comes first.
    #[must_use]
    pub fn mount(self, prefix: &str, server: ServerBuilder) -> ServerBuilder {
        server.dynamic().source(Self { prefix: Prefix::new(prefix), ..self })
    }

    /// A server that stands in for it, under the same name.
    #[must_use]
    pub fn into_server(self) -> ServerBuilder {
        let unnamed = || Implementation::new("remote", "0");
        let info = self.shared.server_info().unwrap_or_else(unnamed);
        let mut server = Server::builder(info.name, info.version);
        server = info.title.into_iter().fold(server, ServerBuilder::title);
        server = info.description.into_iter().fold(server, ServerBuilder::description);
        server = info.website_url.into_iter().fold(server, ServerBuilder::website_url);
        server = info.icons.into_iter().flatten().fold(server, ServerBuilder::icon);
        server = self.shared.instructions().into_iter().fold(server, ServerBuilder::instructions);
        server.source(self)
    }
}

impl RemoteBuilder {
    /// Has `client` give the name, revisions, layers and limits of each connection to the upstream.
    /// It needs no handlers: questions go to the caller.
    #[must_use]
    pub fn client(self, client: impl Fn() -> ClientBuilder + Send + Sync + 'static) -> Self {
        Self { client: Box::new(client), ..self }
    }

    /// Seals the state between rounds with `codec`, and not with the keys of the server's `Fleet`.
    #[must_use]
    pub fn codec(self, codec: impl Codec) -> Self {
        Self { sealer: Some(Sealer::new(codec, "compere-host")), ..self }
    }

    /// Sets how many connections to a legacy upstream are kept for callers who can be asked or who
    /// want logs. Each serves one call at a time, and for a command each is a process. The default
    /// is 8.
    #[must_use]
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: count.clamp(1, 1 << 16), ..self }
    }

    /// Sets how long a call waits for one of those connections. The default is 30 seconds.
    #[must_use]
    pub fn queue_timeout(self, queue_timeout: Duration) -> Self {
        Self { queue_timeout, ..self }
    }

    /// Sets how long a caller has to answer a round of questions. The default is ten minutes.
    #[must_use]
    pub fn round_timeout(self, timeout: Duration) -> Self {
        Self { round_timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// Sets how many of the upstream's resources are watched for callers. The default is 64.
    #[must_use]
    pub fn max_subscriptions(self, max_subscriptions: usize) -> Self {
        Self { max_subscriptions, ..self }
    }

    /// Connects to a server value, a URL or a command.
    pub async fn connect<K>(self, target: impl Target<K>) -> Result<Remote, Error> {
        let target = Shared::new(target);
        let shared = self.new_client().connect(target.clone()).await?;
        let changes = Changes::new(self.max_subscriptions);
        let _source = changes.add_source(shared.clone()).await;
        Ok(Remote {
            shared,
            prefix: Prefix::default(),
            pool: Pool::new(target, self.max_connections),
            parked: Parked::default(),
            changes,
            _source,
            settings: self,
        })
    }

    /// Checking output is left to the caller, who would otherwise never see what came.
    fn new_client(&self) -> ClientBuilder {
        (self.client)().accept_unchecked_output().capabilities(|_| Default::default())
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("upstream", &self.shared).finish_non_exhaustive()
    }
}

impl fmt::Debug for RemoteBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteBuilder").finish_non_exhaustive()
    }
}
