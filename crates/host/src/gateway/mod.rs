//! Every server of a host's config, behind one endpoint. The set can change while it is served.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use compere_server::{Server, ServerBuilder};
use compere_types::Change;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::config::{Config, ServerEntry};
use crate::prefix::Prefix;
use crate::remote::{RemoteSource, Upstream};
use crate::{Remote, RemoteBuilder, UpstreamState};

mod source;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How often a server that is up is asked whether it still is.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// How long callers wait for a server that is starting. After that they are told when it has.
const START_PATIENCE: Duration = Duration::from_secs(10);

type Publish = Arc<OnceLock<Box<dyn Fn(Change) + Send + Sync>>>;

/// The servers of a [`Config`] as one, with tools and prompts named `server_name`. Its clones are
/// handles to the same one.
///
/// Each is a [`Remote`]. One that is down is left out of lists, and is tried until it is back.
///
/// ```
/// use compere_host::{Config, Gateway, Remote};
/// use compere_server::Server;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gateway = Gateway::new(|_name| Remote::builder());
/// gateway.update(&Config::parse(r#"{ "mcpServers": { "files": { "command": "file-server" } } }"#)?).await;
/// let server = gateway.mount(Server::builder("team", "1.0")).build()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Gateway(Arc<Parts>);

struct Parts {
    settings: Box<dyn Fn(&str) -> RemoteBuilder + Send + Sync>,
    /// In the order of the config.
    members: watch::Sender<Vec<Arc<Member>>>,
    updating: tokio::sync::Mutex<()>,
    /// A source first meets its server in a call. No caller has anything to refresh before that.
    publish: Publish,
}

struct Member {
    name: String,
    /// An error if its entry cannot be used.
    entry: Result<ServerEntry, String>,
    running: Option<Running>,
}

struct Running {
    source: RemoteSource,
    added: Instant,
    monitor: AbortOnDropHandle<()>,
}

impl Gateway {
    /// A gateway with no server yet. `settings` gives those of each, by its name.
    pub fn new(settings: impl Fn(&str) -> RemoteBuilder + Send + Sync + 'static) -> Self {
        Self(Arc::new(Parts {
            settings: Box::new(settings),
            members: watch::Sender::default(),
            updating: tokio::sync::Mutex::default(),
            publish: Publish::default(),
        }))
    }

    /// Serves the servers of `config` from now on. One whose entry has not changed is not disturbed.
    /// The others are closed, and only then are new ones started. This does not wait for those.
    pub async fn update(&self, config: &Config) {
        let _alone = self.0.updating.lock().await;
        let wanted = without_clashes(config.entries());
        let is_wanted = |member: &Arc<Member>| {
            wanted.iter().any(|(name, entry)| *name == member.name && *entry == member.entry)
        };
        let (kept, gone): (Vec<_>, Vec<_>) = self.members().into_iter().partition(is_wanted);
        self.0.members.send_replace(kept.clone());
        if !gone.is_empty() {
            announce_lists(&self.0.publish);
        }
        join_all(gone.iter().map(|member| member.stop())).await;

        let members = wanted.into_iter().map(|(name, entry)| {
            let same = kept.iter().find(|member| member.name == name);
            same.cloned().unwrap_or_else(|| Arc::new(self.start(name, entry)))
        });
        self.0.members.send_replace(members.collect());
    }

    /// Adds the gateway's servers to `server`.
    #[must_use]
    pub fn mount(&self, server: ServerBuilder) -> ServerBuilder {
        let gateway = self.clone();
        server.source(source::Members(self.clone())).on_session_end(move |session| {
            let upstreams = gateway.upstreams();
            async move {
                join_all(upstreams.iter().map(|upstream| upstream.end_session(session))).await;
            }
        })
    }

    /// The state of each server, by its name.
    pub fn states(&self) -> BTreeMap<String, UpstreamState> {
        let state = |member: &Member| match &member.running {
            Some(running) => running.source.upstream.state(),
            None => UpstreamState::Down,
        };
        self.members().iter().map(|member| (member.name.clone(), state(member))).collect()
    }

    /// The server called `name`, such as to [`restart`](Remote::restart) it.
    pub fn remote(&self, name: &str) -> Option<Remote> {
        let member = self.members().into_iter().find(|member| member.name == name)?;
        Some(Remote(member.running.as_ref()?.source.upstream.clone()))
    }

    /// Closes every server, and waits until each child has ended. A shutdown does this by itself.
    pub async fn close(&self) {
        join_all(self.members().iter().map(|member| member.stop())).await;
    }

    fn members(&self) -> Vec<Arc<Member>> {
        self.0.members.borrow().clone()
    }

    fn sources(&self) -> Vec<RemoteSource> {
        let members = self.members();
        members.iter().filter_map(|it| Some(it.running.as_ref()?.source.clone())).collect()
    }

    fn upstreams(&self) -> Vec<Arc<Upstream>> {
        self.sources().into_iter().map(|source| source.upstream).collect()
    }

    /// Lets the servers that have just been added start, so that a first list is whole.
    async fn wait_for_starts(&self, server: Server) {
        self.0.publish.get_or_init(|| Box::new(server.publisher()));
        for member in self.members() {
            let Some(Running { source, added, .. }) = &member.running else { continue };
            let started = source.upstream.wait_for_state(|state| state != UpstreamState::Starting);
            let _ = tokio::time::timeout_at(*added + START_PATIENCE, started).await;
        }
    }

    fn start(&self, name: String, entry: Result<ServerEntry, String>) -> Member {
        let running = match &entry {
            Ok(entry) => {
                let target = entry.target(|transport| transport);
                let settings = (self.0.settings)(&name).restricted_by(entry.clone());
                let Remote(upstream) = settings.without_connecting(target);
                let publish = self.0.publish.clone();
                let monitor = monitor(name.clone(), upstream.clone(), entry.is_command(), publish);
                Some(Running {
                    source: RemoteSource::monitored(upstream, Prefix::new(&name)),
                    added: Instant::now(),
                    monitor: AbortOnDropHandle::new(tokio::spawn(monitor)),
                })
            }
            Err(cause) => {
                tracing::warn!("Server {name:?} cannot be used: {cause}");
                None
            }
        };
        Member { name, entry, running }
    }
}

impl Member {
    async fn stop(&self) {
        if let Some(running) = &self.running {
            running.monitor.abort();
            running.source.upstream.close().await;
        }
    }
}

/// Fails each server whose name comes to the same prefix as that of one before it.
fn without_clashes(
    mut servers: Vec<(String, Result<ServerEntry, String>)>,
) -> Vec<(String, Result<ServerEntry, String>)> {
    let mut taken = BTreeMap::new();
    for (name, entry) in &mut servers {
        let prefix = Prefix::new(name).add("");
        match taken.get(&prefix) {
            Some(other) => {
                *entry = Err(format!("its tools would be named as those of {other:?} are"))
            }
            None => drop(taken.insert(prefix, name.clone())),
        }
    }
    servers
}

/// Keeps one server's state true, and tells callers when it has come or gone.
async fn monitor(name: String, upstream: Arc<Upstream>, is_command: bool, publish: Publish) {
    let mut known = UpstreamState::Starting;
    let mut pause = FIRST_PAUSE;
    loop {
        let outcome = upstream.probe(is_command).await;
        let state = if outcome.is_ok() { upstream.state() } else { UpstreamState::Down };
        if std::mem::replace(&mut known, state) != state {
            match &outcome {
                Ok(()) => tracing::info!("Server {name:?} is {state}"),
                Err(error) => {
                    tracing::warn!(%error, "Server {name:?} is down, and will be tried again")
                }
            }
            // A host must not drop the tools of a server that may only be at work on its call.
            if state != UpstreamState::Stalled {
                announce_lists(&publish);
            }
        }
        if outcome.is_ok() {
            pause = FIRST_PAUSE;
            let goes_down = upstream.wait_for_state(|state| state == UpstreamState::Down);
            let _ = tokio::time::timeout(PROBE_INTERVAL, goes_down).await;
        } else {
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}

fn announce_lists(publish: &Publish) {
    if let Some(publish) = publish.get() {
        for list in [Change::Tools, Change::Prompts, Change::Resources] {
            publish(list);
        }
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.states()).finish()
    }
}
