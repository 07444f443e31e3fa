//! Gathers a server's parts, and refuses to start with any fault among them.

use std::fmt;
use std::sync::{Arc, RwLock};

use compere_schema::Validator;
use compere_seal::{Codec, KeyRing, Sealer};
use compere_types::Implementation;

use crate::adapter::Sessions;
use crate::ask::{Flows, MemorySpentFlows};
use crate::catalog::Catalog;
use crate::handler::States;
use crate::hub::Hub;
use crate::items::{Item, Setup};
use crate::middleware::Wrap;
use crate::project::Projector;
use crate::server::Core;
use crate::settings::Settings;
use crate::{Fleet, IntoItem, Middleware, Next, Prompt, Resource, Server, Tool};

/// Makes a [`Server`]. The order of its calls matters only for lists, templates and layers.
pub struct ServerBuilder {
    pub(crate) settings: Settings,
    pub(crate) fleet: Option<Fleet>,
    states: States,
    items: Vec<Item>,
    layers: Vec<Wrap>,
    faults: Vec<String>,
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
            fleet: None,
            states: States::default(),
            items: Vec::new(),
            layers: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// Adds a value that handlers get as [`State<T>`](crate::State). There is one of each type.
    #[must_use]
    pub fn state<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        if !self.states.insert(value) {
            let name = std::any::type_name::<T>();
            self.faults.push(format!(
                "State already exists: {name}. There is one of each type; wrap one in a new type."
            ));
        }
        self
    }

    /// Adds a tool.
    #[must_use]
    pub fn tool(mut self, tool: impl IntoItem<Tool>) -> Self {
        self.items.push(Item::Tool(tool.into_item()));
        self
    }

    /// Adds a resource, or a template of resources. Of two templates that match, the first wins.
    #[must_use]
    pub fn resource(mut self, resource: impl IntoItem<Resource>) -> Self {
        self.items.push(Item::Resource(resource.into_item()));
        self
    }

    /// Adds a prompt.
    #[must_use]
    pub fn prompt(mut self, prompt: impl IntoItem<Prompt>) -> Self {
        self.items.push(Item::Prompt(prompt.into_item()));
        self
    }

    /// Adds a tower layer around every call. The first that is added is the outermost.
    #[must_use]
    pub fn layer(mut self, layer: impl Middleware) -> Self {
        self.layers.push(Box::new(|next| layer.around(next)));
        self
    }

    /// Makes the server.
    ///
    /// # Errors
    /// Lists every fault: a name used twice, missing state, a bad schema, template or key.
    pub fn build(self) -> Result<Server, BuildError> {
        let Self { settings, fleet, states, items, layers, mut faults } = self;
        if !Validator::IS_ON && !settings.may_skip_validation {
            faults.push(
                "This build cannot validate arguments. Turn on the `validation` feature, or call \
                 `dangerously_allow_no_validation()`."
                    .into(),
            );
        }
        let mut catalog = Catalog::new(settings.is_dynamic);
        let setup = Setup { settings: &settings, states: &states };
        for item in items {
            // A faulty item still claims its name, so that a repeat of it is reported too.
            faults.extend(catalog.claim(item.key()).err());
            match item.prepare(&setup) {
                Ok(entry) => catalog.insert(entry),
                Err(found) => faults.extend(found),
            }
        }
        let (codec, spent) = fleet.map(|fleet| (fleet.codec, fleet.spent)).unzip();
        let codec =
            codec.transpose().map_err(|fault| faults.push(fault.to_string())).ok().flatten();
        BuildError::check(faults)?;

        let codec: Arc<dyn Codec> = codec.unwrap_or_else(|| Arc::new(KeyRing::generate()));
        let audience = settings.audience.as_ref().unwrap_or(&settings.info.name);
        let flows = Flows {
            sealer: Sealer::new(codec, audience).clock(settings.clock.clone()),
            spent: spent.flatten().unwrap_or_else(|| {
                Arc::new(MemorySpentFlows::new(settings.max_spent_flows, settings.clock.clone()))
            }),
        };
        Ok(Server(Arc::new(Core {
            projector: Projector::new(&settings.info),
            stack: Next::new(crate::dispatch::dispatch).inside(layers),
            catalog: RwLock::new(catalog),
            hub: Hub::new(settings.max_listen_streams),
            sessions: Sessions::new(settings.max_sessions, settings.session_idle_timeout),
            flows,
            states,
            settings,
        })))
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("info", &self.settings.info).finish_non_exhaustive()
    }
}
