//! The running server: a handle that transports serve and that authors change.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::task::{Context, Poll};

use compere_types::headers::MirroredParam;
use compere_types::jsonrpc::Limits;
use compere_types::{
    Change, ErrorObject, Implementation, JsonObject, ServerCapabilities, Versions, excerpt, methods,
};
use tokio::sync::Semaphore;
use tower_service::Service;
use tracing::Span;

use crate::adapter::Table;
use crate::ask::Flows;
use crate::catalog::{Catalog, Key};
use crate::fleet::{FleetEvent, Replica};
use crate::handler::{States, log_panic};
use crate::hub::Hub;
use crate::items::{Item, Setup};
use crate::middleware::Answer;
use crate::project::Projector;
use crate::route::Routes;
use crate::settings::Settings;
use crate::{BuildError, Call, IntoItem, Next, Prompt, Reply, Resource, ServerBuilder, Tool};

/// An MCP server. Its clones are handles to the same one, and a handler can take it as a parameter.
///
/// It is an always-ready tower service from a [`Call`] to a [`Reply`].
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub(crate) settings: Settings,
    pub(crate) states: States,
    pub(crate) stack: Next,
    /// The settings of each extension, by identifier.
    pub(crate) extensions: JsonObject,
    pub(crate) routes: Routes,
    pub(crate) notification_turns: Arc<Semaphore>,
    pub(crate) catalog: RwLock<Catalog>,
    pub(crate) projector: Projector,
    pub(crate) hub: Hub,
    pub(crate) table: Table,
    pub(crate) has_shared_keys: bool,
    /// Only in a fleet with a backend.
    pub(crate) replica: Option<Replica>,
    pub(crate) flows: Flows,
}

impl Server {
    /// Starts to build a server with that name and version.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ServerBuilder {
        ServerBuilder::new(Implementation::new(name, version))
    }

    /// The server's name, version and so on.
    pub fn info(&self) -> &Implementation {
        &self.0.settings.info
    }

    /// The revisions that it serves.
    pub fn protocol_versions(&self) -> Versions {
        self.0.settings.versions
    }

    /// What it declares now, its extensions included.
    pub fn capabilities(&self) -> ServerCapabilities {
        self.catalog().offers.capabilities(&self.0.extensions)
    }

    /// The parameter of `method` that HTTP requests must repeat in `Mcp-Name`.
    #[doc(hidden)]
    pub fn name_param(&self, method: &str) -> Option<&'static str> {
        methods::name_param(method).or_else(|| self.0.routes.get(method)?.name_param)
    }

    /// The limits on what clients may send.
    pub fn limits(&self) -> Limits {
        self.0.settings.limits
    }

    /// Adds a tool while serving, and tells the clients that listen.
    ///
    /// # Errors
    /// The same faults that `build()` finds.
    pub fn add_tool(&self, tool: impl IntoItem<Tool>) -> Result<(), BuildError> {
        self.add(Item::Tool(tool.into_item()))
    }

    /// Adds a resource or a template, as [`add_tool`](Self::add_tool) does a tool.
    pub fn add_resource(&self, resource: impl IntoItem<Resource>) -> Result<(), BuildError> {
        self.add(Item::Resource(resource.into_item()))
    }

    /// Adds a prompt, as [`add_tool`](Self::add_tool) does a tool.
    pub fn add_prompt(&self, prompt: impl IntoItem<Prompt>) -> Result<(), BuildError> {
        self.add(Item::Prompt(prompt.into_item()))
    }

    /// Removes a tool, and says whether there was one. Calls that have started go on.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(&Key::Tool(name.into()))
    }

    /// Removes the resource with that URI or template, and says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(&Key::Resource(uri.into()))
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(&Key::Prompt(name.into()))
    }

    /// Tells every client that listens for `change`, in either era and on any replica. This never
    /// waits for one.
    pub fn publish(&self, change: Change) {
        if let Some(replica) = &self.0.replica {
            replica.tell(self, None, &FleetEvent::Changed(change.clone()));
        }
        self.0.hub.publish(change);
    }

    /// A function that does what [`publish`](Self::publish) does, but does not keep the server
    /// alive. It suits a task that one of the server's own layers holds.
    pub fn publisher(&self) -> impl Fn(Change) + Send + Sync + use<> {
        let core = Arc::downgrade(&self.0);
        move |change| core.upgrade().into_iter().for_each(|core| Self(core).publish(change.clone()))
    }

    /// Tells the clients that subscribed to `uri` to read it again.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        self.publish(Change::Resource(uri.into()));
    }

    /// Ends every listen stream with a result, as a server should before it stops. Calls go on.
    pub fn end_streams(&self) {
        self.0.hub.end_streams();
    }

    /// The name of the service, to which sealed state and a backend's keys are bound.
    pub fn audience(&self) -> &str {
        self.0.settings.audience.as_ref().unwrap_or(&self.info().name)
    }

    /// Whether this replica can reach its fleet's bus, or `None` if it has no backend.
    #[doc(hidden)]
    pub fn is_on_bus(&self) -> Option<bool> {
        self.0.replica.as_ref().inspect(|replica| replica.start(self)).map(Replica::is_on_bus)
    }

    /// Checks that a new listen stream would get the changes of every replica.
    #[doc(hidden)]
    pub async fn can_listen(&self) -> Result<(), ErrorObject> {
        match &self.0.replica {
            Some(replica) => {
                Box::pin(replica.on_bus(self, "Cannot listen for changes now.")).await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// The arguments of a tool that HTTP requests must repeat in headers.
    #[doc(hidden)]
    pub fn mirrored_params(&self, tool: &str) -> Option<Arc<[MirroredParam]>> {
        self.catalog().tools.get(tool)?.mirrored.clone()
    }

    fn add(&self, item: Item) -> Result<(), BuildError> {
        let key = item.key();
        let change = key.change();
        let entry = {
            let Core { settings, states, extensions, .. } = &*self.0;
            item.prepare(&Setup { settings, states, extensions })
        };
        let entry = match entry {
            Ok(entry) => entry,
            Err(faults) => return BuildError::check(faults),
        };
        let mut catalog = self.catalog_mut();
        BuildError::check(catalog.claim(key).err().into_iter().collect())?;
        catalog.insert(entry);
        drop(catalog);
        self.publish(change);
        Ok(())
    }

    fn remove(&self, key: &Key) -> bool {
        // The entry holds the author's values, which must not be dropped under the lock.
        let removed = self.catalog_mut().remove(key);
        removed.inspect(|_| self.publish(key.change())).is_some()
    }

    pub(crate) fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.0.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn catalog_mut(&self) -> RwLockWriteGuard<'_, Catalog> {
        self.0.catalog.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service<Call> for Server {
    type Response = Reply;
    type Error = ErrorObject;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ErrorObject>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut call: Call) -> Answer {
        call.server = self.clone();
        Box::pin(Handling::new(call))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.info().name).finish_non_exhaustive()
    }
}

/// One call going through the layers, inside its span. It settles even if a layer panics.
pub(crate) struct Handling {
    span: Span,
    call: Option<Call>,
    answer: Option<Answer>,
}

impl Handling {
    pub(crate) fn new(call: Call) -> Self {
        let span = tracing::info_span!(
            "mcp.call",
            method = &*excerpt(call.method()),
            name = call.name().as_deref().map(excerpt).as_deref(),
            id = %call.id(),
            version = call.version().as_str(),
        );
        Self { span, call: Some(call), answer: None }
    }
}

impl Future for Handling {
    type Output = Result<Reply, ErrorObject>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { span, call, answer } = self.get_mut();
        let _entered = span.enter();
        let step = AssertUnwindSafe(|| {
            if let Some(call) = call.take() {
                *answer = Some(call.server.0.stack.clone().run(call));
            }
            answer.as_mut().map_or(Poll::Pending, |answer| answer.as_mut().poll(context))
        });
        catch_unwind(step).unwrap_or_else(|panic| {
            log_panic(&*panic);
            Poll::Ready(Err(ErrorObject::internal("Internal error")))
        })
    }
}
