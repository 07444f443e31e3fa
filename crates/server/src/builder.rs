//! Gathers a server's parts, and refuses to start with any fault among them.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, RwLock};

use compere_schema::Validator;
use compere_seal::{Codec, KeyRing, Sealer};
use compere_types::methods::Notice;
use compere_types::{Implementation, JsonObject, extension_faults};
use tokio::sync::Semaphore;

use crate::adapter::Table;
use crate::ask::Flows;
use crate::backend::MemorySpentFlows;
use crate::catalog::Catalog;
use crate::fleet::{Replica, key_prefix};
use crate::handler::States;
use crate::handler::extract::TypeTag;
use crate::hub::Hub;
use crate::items::{Item, Setup};
use crate::middleware::Wrap;
use crate::project::Projector;
use crate::route::{Route, Routes};
use crate::server::Core;
use crate::settings::Settings;
use crate::{Call, Extension, Fleet, IntoItem, Middleware, Next, Prompt, Resource, Server, Tool};

/// Makes a [`Server`]. The order of its calls matters only for lists, templates and layers.
pub struct ServerBuilder {
    pub(crate) settings: Settings,
    pub(crate) fleet: Fleet,
    parts: Parts,
    extensions: Vec<Extension>,
    routes: Routes,
}

/// What the author and each extension can add.
#[derive(Default)]
pub(crate) struct Parts {
    states: Vec<(TypeTag, Box<dyn Any + Send + Sync>)>,
    pub(crate) items: Vec<Item>,
    pub(crate) layers: Vec<Wrap>,
    pub(crate) faults: Vec<String>,
}

impl Parts {
    pub(crate) fn state<T: Send + Sync + 'static>(&mut self, value: T) {
        self.states.push((TypeTag::of::<T>(), Box::new(value)));
    }
}

/// Every fault in a server's configuration, one on each line.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct BuildError(Vec<String>);

impl BuildError {
    pub(crate) fn check(mut faults: Vec<String>) -> Result<(), Self> {
        faults.sort();
        faults.dedup();
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }

    /// The faults, in an order that does not depend on the order of registration.
    pub fn faults(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Debug for BuildError {
    // A `main` that returns this prints it with `Debug`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl ServerBuilder {
    pub(crate) fn new(info: Implementation) -> Self {
        Self {
            settings: Settings::new(info),
            fleet: Fleet::default(),
            parts: Parts::default(),
            extensions: Vec::new(),
            routes: Routes::new(),
        }
    }

    /// Adds a value that handlers get as [`State<T>`](crate::State). There is one of each type.
    #[must_use]
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.parts.state(value);
        self
    }

    /// Adds a tool.
    #[must_use]
    pub fn tool(mut self, tool: impl IntoItem<Tool>) -> Self {
        self.parts.items.push(tool.into_item().into());
        self
    }

    /// Adds a resource, or a template of resources. Of two templates that match, the first wins.
    #[must_use]
    pub fn resource(mut self, resource: impl IntoItem<Resource>) -> Self {
        self.parts.items.push(resource.into_item().into());
        self
    }

    /// Adds a prompt.
    #[must_use]
    pub fn prompt(mut self, prompt: impl IntoItem<Prompt>) -> Self {
        self.parts.items.push(prompt.into_item().into());
        self
    }

    /// Adds a tower layer around every call. The first that is added is the outermost.
    #[must_use]
    pub fn layer(mut self, layer: impl Middleware) -> Self {
        self.parts.layers.push(Box::new(|next| layer.around(next)));
        self
    }

    /// Adds an extension.
    #[must_use]
    pub fn extension(mut self, extension: impl Into<Extension>) -> Self {
        self.extensions.push(extension.into());
        self
    }

    /// Has `handler` take each `N` that a client sends, such as a legacy client's `RootsChanged`.
    /// It runs on a task of its own, inside the server's layers.
    #[must_use]
    pub fn on_notification<N, F>(
        mut self,
        handler: impl Fn(N::Params, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        N: Notice,
        F: Future<Output = ()> + Send + 'static,
    {
        if self.routes.insert(N::NAME.into(), Route::notification::<N, F>(handler)).is_some() {
            self.parts.faults.push(handled_twice(N::NAME));
        }
        self
    }

    /// Makes the server.
    ///
    /// # Errors
    /// Lists every fault: a name used twice, missing state, a bad schema, template or key, or
    /// extensions that clash.
    pub fn build(self) -> Result<Server, BuildError> {
        let Self { settings, fleet, parts, mut extensions, mut routes } = self;
        let Parts { states: mut values, mut items, mut layers, mut faults } = parts;
        faults.extend(extension_faults(extensions.iter().map(|extension| &extension.claims)));
        extensions.iter_mut().for_each(|extension| layers.append(&mut extension.parts.layers));
        // So that the order of registration decides nothing else, not even between two templates.
        extensions.sort_by(|a, b| a.claims.id.cmp(&b.claims.id));
        let (mut declared, mut claimed) = (JsonObject::new(), Routes::new());
        for extension in &mut extensions {
            declared.insert(
                extension.claims.id.clone(),
                std::mem::take(&mut extension.settings).into(),
            );
            claimed.extend(extension.routes.drain(..));
            values.append(&mut extension.parts.states);
            items.append(&mut extension.parts.items);
            faults.append(&mut extension.parts.faults);
        }
        faults.extend(
            routes
                .keys()
                .filter(|name| claimed.contains_key(*name))
                .map(|name| handled_twice(name)),
        );
        routes.extend(claimed);
        let mut states = States::default();
        faults.extend(values.into_iter().filter_map(|(tag, value)| states.insert(tag, value)));
        if !Validator::IS_ON && !settings.may_skip_validation {
            faults.push(
                "This build cannot validate arguments. Turn on the `validation` feature, or call \
                 `dangerously_allow_no_validation()`."
                    .into(),
            );
        }
        let mut catalog = Catalog::new(settings.is_dynamic);
        let setup = Setup { settings: &settings, states: &states, extensions: &declared };
        for item in items {
            // A faulty item still claims its name, so that a repeat of it is reported too.
            faults.extend(catalog.claim(item.key()).err());
            match item.prepare(&setup) {
                Ok(entry) => catalog.insert(entry),
                Err(found) => faults.extend(found),
            }
        }
        let offered = catalog.offers.capabilities(&declared);
        faults.extend(extensions.iter().flat_map(|extension| extension.unmet(&offered)));
        faults.extend(fleet.faults());
        BuildError::check(faults)?;

        let has_shared_keys = fleet.codec.is_some();
        let codec: Arc<dyn Codec> = fleet.codec.unwrap_or_else(|| Arc::new(KeyRing::generate()));
        let audience = settings.audience.as_ref().unwrap_or(&settings.info.name);
        let flows = Flows {
            sealer: Sealer::new(codec, audience).clock(settings.clock.clone()),
            key_prefix: key_prefix(audience),
            spent: fleet.spent.unwrap_or_else(|| {
                Arc::new(MemorySpentFlows::new(settings.max_spent_flows, settings.clock.clone()))
            }),
        };
        let server = Server(Arc::new(Core {
            replica: fleet.backend.map(|backend| Replica::new(backend, flows.key_prefix.clone())),
            has_shared_keys,
            projector: Projector::new(&settings.info),
            stack: Next::new(crate::dispatch::dispatch).inside(layers),
            catalog: RwLock::new(catalog),
            hub: Hub::new(settings.max_listen_streams, settings.max_waiting_changes),
            table: Table::new(settings.max_sessions, settings.session_idle_timeout),
            notification_turns: Arc::new(Semaphore::new(
                settings.limits.max_calls_in_flight.min(Semaphore::MAX_PERMITS),
            )),
            extensions: declared,
            routes,
            flows,
            states,
            settings,
        }));
        server.0.replica.iter().for_each(|replica| replica.start(&server));
        Ok(server)
    }
}

fn handled_twice(notification: &str) -> String {
    format!("The notification '{notification}' has two handlers. Keep one of them.")
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("info", &self.settings.info).finish_non_exhaustive()
    }
}
