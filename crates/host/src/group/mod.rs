//! Many servers behind one handle. What goes wrong with one is reported, and spares the rest.

mod call;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use compere_client::{Client, ClientBuilder, Error, HttpTransport, Target, TimeLimit};
use compere_types::{
    GetPromptResult, PromptInfo, ResourceInfo, ResourceTemplateInfo, ToolInfo, excerpt,
};
use futures_util::future::join_all;
use serde::Serialize;

pub use self::call::GroupCall;
use crate::prefix::Prefix;
use crate::shared::{Shared, default_client};
use crate::{Config, ServerEntry};

/// Servers whose tools and prompts go by `server_name`. Clones share the connections.
///
/// ```no_run
/// use compere_host::Group;
/// use serde_json::json;
///
/// # async fn run() -> Result<(), compere_client::Error> {
/// let group = Group::builder().server("weather", "http://127.0.0.1:8000/mcp").connect().await;
/// let result = group.call_tool("weather_forecast", json!({ "city": "London" })).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Group(Arc<Inner>);

struct Inner {
    members: Vec<Member>,
    client: Box<dyn Fn(&str) -> ClientBuilder + Send + Sync>,
    timeout: Duration,
    /// Held while connecting, so that no server is started twice.
    connecting: tokio::sync::Mutex<()>,
}

struct Member {
    name: String,
    prefix: Prefix,
    target: Result<Shared, Error>,
    /// For a server from a config file, which may restrict it.
    entry: Option<ServerEntry>,
    client: OnceLock<Client>,
    failure: std::sync::Mutex<Option<Error>>,
}

type FinishHttp = dyn Fn(&str, HttpTransport) -> HttpTransport + Send;

/// Makes a [`Group`].
pub struct GroupBuilder {
    targets: Vec<(String, Shared)>,
    configs: Vec<Config>,
    http: Box<FinishHttp>,
    client: Box<dyn Fn(&str) -> ClientBuilder + Send + Sync>,
    timeout: Duration,
}

/// What the servers of a group listed, and what kept anything out of the list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The items, in the order of their servers.
    pub items: Vec<Listed<T>>,
    /// The servers that failed, and the names that clash.
    pub problems: Vec<Problem>,
}

/// An item, and where it is from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Listed<T> {
    /// The name of its server in the group.
    pub server: String,
    /// The item. A tool's or a prompt's name has its prefix.
    pub info: T,
}

/// Why something is missing from a group.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// A server cannot be reached, or failed to answer.
    #[error("Server '{server}' failed: {error}")]
    #[non_exhaustive]
    Failed {
        /// Its name in the group.
        server: String,
        /// What went wrong.
        error: Error,
    },
    /// Several items come to one name. All are left out, so that none can pose as another.
    #[error("Name clash: '{}' comes from {servers:?}. Rename one of them.", excerpt(name))]
    #[non_exhaustive]
    Clash {
        /// The name, with its prefix.
        name: String,
        /// The server of each item.
        servers: Vec<String>,
    },
}

impl GroupBuilder {
    /// Adds a server value, a URL or a command.
    #[must_use]
    pub fn server<K>(mut self, name: impl Into<String>, target: impl Target<K>) -> Self {
        self.targets.push((name.into(), Shared::new(target)));
        self
    }

    /// Adds the servers of a config file, after those added one by one.
    #[must_use]
    pub fn config(mut self, config: Config) -> Self {
        self.configs.push(config);
        self
    }

    /// Has `change` finish the transport of each URL in a config file, as with a login. It is given
    /// the server's name.
    #[must_use]
    pub fn http(
        self,
        change: impl Fn(&str, HttpTransport) -> HttpTransport + Send + 'static,
    ) -> Self {
        Self { http: Box::new(change), ..self }
    }

    /// Has `client` give the handlers, layers and settings for the server of each name.
    #[must_use]
    pub fn client(self, client: impl Fn(&str) -> ClientBuilder + Send + Sync + 'static) -> Self {
        Self { client: Box::new(client), ..self }
    }

    /// Sets how long the group waits for one server to connect or to list. The default is 30 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Connects to all the servers at once. Those that fail are in [`Group::problems`].
    pub async fn connect(self) -> Group {
        let Self { targets, configs, http, client, timeout } = self;
        let mut servers =
            Vec::from_iter(targets.into_iter().map(|(name, it)| (name, Ok(it), None)));
        for (name, entry) in configs.iter().flat_map(Config::entries) {
            let target = match &entry {
                Ok(entry) => Ok(entry.target(|transport| http(&name, transport))),
                Err(cause) => Err(Error::setup(cause.clone())),
            };
            servers.push((name, target, entry.ok()));
        }
        let mut members: Vec<Member> = Vec::new();
        for (name, mut target, entry) in servers {
            if members.iter().any(|member| member.name == name) {
                target = Err(Error::setup("an earlier server has this name. Rename one."));
            }
            let prefix = Prefix::new(&name);
            let client = OnceLock::new();
            let failure = None.into();
            members.push(Member { name, prefix, target, entry, client, failure });
        }
        let group = Group(Arc::new(Inner { members, client, timeout, connecting: ().into() }));
        group.retry().await;
        group
    }
}

/// A kind of item that servers list.
trait Item: Sized {
    fn list(client: &Client) -> impl Future<Output = Result<Vec<Self>, Error>> + Send;
    /// The name that gets a prefix. A URI gets none, so that links to it stay true.
    fn name(&mut self) -> Option<&mut String>;
}

macro_rules! items {
    ($($what:literal, $list:ident if $offered:ident: $item:ty, |$it:pat_param| $name:expr;)*) => {$(
        impl Item for $item {
            async fn list(client: &Client) -> Result<Vec<Self>, Error> {
                if client.server_capabilities().$offered() { client.$list().await } else { Ok(Vec::new()) }
            }

            fn name(&mut self) -> Option<&mut String> {
                let $it = self;
                $name
            }
        }

        impl Group {
            #[doc = concat!("The ", $what, " of all the servers, which are asked at once.")]
            pub async fn $list(&self) -> Listing<$item> {
                self.list(self.0.members.iter().collect()).await
            }
        }
    )*};
}

items! {
    "tools", list_tools if tools: ToolInfo, |tool| Some(&mut tool.name);
    "prompts", list_prompts if prompts: PromptInfo, |prompt| Some(&mut prompt.name);
    "resources", list_resources if resources: ResourceInfo, |_| None;
    "resource templates", list_resource_templates if resources: ResourceTemplateInfo, |_| None;
}

impl Group {
    /// Starts to build a group.
    pub fn builder() -> GroupBuilder {
        GroupBuilder {
            targets: Vec::new(),
            configs: Vec::new(),
            http: Box::new(|_, transport| transport),
            client: Box::new(|_| default_client()),
            timeout: Duration::from_secs(30),
        }
    }

    /// The client of the server with that name, to read its resources or listen to it.
    ///
    /// # Errors
    /// If there is no such server, or it never connected.
    pub fn client(&self, server: &str) -> Result<&Client, Error> {
        let member = self.0.members.iter().find(|member| member.name == server);
        member.ok_or_else(|| Error::setup(format!("Unknown server: {}", excerpt(server))))?.client()
    }

    /// The servers that have not connected, and why.
    pub fn problems(&self) -> Vec<Problem> {
        let failure = |member: &Member| Some(member.failed(member.client().err()?));
        self.0.members.iter().filter_map(failure).collect()
    }

    /// Tries again the servers that have not connected. One that dies later reconnects by itself.
    pub async fn retry(&self) {
        let _alone = self.0.connecting.lock().await;
        let waiting = self.0.members.iter().filter(|member| member.client.get().is_none());
        join_all(waiting.map(|member| async {
            let mut client = (self.0.client)(&member.name);
            if let Some(entry) = &member.entry {
                client = entry.restrict(client);
            }
            let connect = async { client.connect(member.target.clone()?).await };
            match self.in_time(connect).await {
                Ok(client) => drop(member.client.set(client)),
                Err(error) => *crate::lock(&member.failure) = Some(error),
            }
        }))
        .await;
    }

    /// The client that serves a prefixed name, and the tool's name there.
    pub async fn find_tool<'a>(&self, name: &'a str) -> Result<(&Client, &'a str), Error> {
        self.find::<ToolInfo>("tool", name).await
    }

    /// Fills in the prompt of that prefixed name.
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<GetPromptResult, Error> {
        let (client, name) = self.find::<PromptInfo>("prompt", name).await?;
        client.get_prompt(name, arguments).await
    }

    /// Closes every connection, and waits until the children have ended.
    pub async fn close(&self) {
        let clients = self.0.members.iter().filter_map(|member| member.client.get());
        join_all(clients.map(Client::close)).await;
    }

    async fn find<'a, T: Item>(
        &self,
        kind: &str,
        name: &'a str,
    ) -> Result<(&Client, &'a str), Error> {
        let mut owners: Vec<_> =
            self.0.members.iter().filter(|member| member.prefix.strip(name).is_some()).collect();
        // `a_b_c` may be `b_c` of `a`, or `c` of `a_b`. Only their lists can tell.
        if owners.len() > 1 {
            let Listing { mut items, problems } = self.list::<T>(owners.clone()).await;
            items.retain_mut(|item| item.info.name().is_some_and(|listed| listed == name));
            let is_cause = |problem: &&Problem| match problem {
                Problem::Clash { name: clashing, .. } => clashing == name,
                Problem::Failed { .. } => items.is_empty(),
            };
            if let Some(problem) = problems.iter().rfind(is_cause) {
                return Err(Error::setup(problem.to_string()));
            }
            owners.retain(|member| items.iter().any(|item| item.server == member.name));
        }
        let owner = owners.first().and_then(|member| Some((member, member.prefix.strip(name)?)));
        let (member, name) =
            owner.ok_or_else(|| Error::setup(format!("Unknown {kind}: {}", excerpt(name))))?;
        Ok((member.client()?, name))
    }

    async fn list<T: Item>(&self, members: Vec<&Member>) -> Listing<T> {
        let mut asked = Vec::new();
        for member in &members {
            asked.push(self.in_time(async { T::list(member.client()?).await }));
        }
        let mut items = Vec::new();
        let mut problems = Vec::new();
        let mut owners = HashMap::<String, Vec<String>>::new();
        for (member, outcome) in members.iter().zip(join_all(asked).await) {
            let listed = outcome.map_err(|error| problems.push(member.failed(error)));
            for mut info in listed.unwrap_or_default() {
                if let Some(name) = info.name() {
                    *name = member.prefix.add(name);
                    owners.entry(name.clone()).or_default().push(member.name.clone());
                }
                items.push(Listed { server: member.name.clone(), info });
            }
        }
        let clashes: BTreeMap<_, _> = owners.into_iter().filter(|(_, all)| all.len() > 1).collect();
        items.retain_mut(|item| item.info.name().is_none_or(|name| !clashes.contains_key(name)));
        problems
            .extend(clashes.into_iter().map(|(name, servers)| Problem::Clash { name, servers }));
        Listing { items, problems }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let after = self.0.timeout;
        let late = Error::timeout(TimeLimit::Total, after, "GroupBuilder::timeout");
        tokio::time::timeout(after, work).await.unwrap_or(Err(late))
    }
}

impl Member {
    fn client(&self) -> Result<&Client, Error> {
        self.client.get().ok_or_else(|| {
            let failure = crate::lock(&self.failure).clone();
            failure.unwrap_or_else(|| Error::Closed("it has not connected".into()))
        })
    }

    fn failed(&self, error: Error) -> Problem {
        Problem::Failed { server: self.name.clone(), error }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.members.iter().map(|member| &member.name)).finish()
    }
}

impl fmt::Debug for GroupBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupBuilder").finish_non_exhaustive()
    }
}
