//! The tools, resources and prompts that a server has now, in the order that they were added.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use compere_types::{Change, JsonObject, ResourceInfo, ServerCapabilities};

use crate::core::items::{Entry, Guarded, PromptEntry, ResourceEntry, TemplateEntry, ToolEntry};

/// Every place is less than this. A tenant's own tools have the upper half, and so are listed last.
pub(crate) const PLACES: u64 = 1 << 40;

/// What no two items may share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Tool(String),
    Resource(String),
    Prompt(String),
}

impl Key {
    pub(crate) fn change(&self) -> Change {
        match self {
            Self::Tool(_) => Change::Tools,
            Self::Resource(_) => Change::Resources,
            Self::Prompt(_) => Change::Prompts,
        }
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    claimed: HashSet<Key>,
    pub(crate) tools: Registry<ToolEntry>,
    /// The tools that only one tenant has, by its name. None of these is empty.
    pub(crate) tenant_tools: HashMap<Arc<str>, Registry<ToolEntry>>,
    pub(crate) resources: Registry<ResourceEntry<ResourceInfo>>,
    pub(crate) templates: Registry<TemplateEntry>,
    pub(crate) prompts: Registry<PromptEntry>,
    /// What the server declares: for these items, for its sources, or because it is dynamic.
    pub(crate) offers: Offers,
    /// What these items alone need.
    own_offers: Offers,
}

/// The kinds that the server declares. One that was declared stays so when its last item goes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Offers {
    pub(crate) tools: bool,
    pub(crate) resources: bool,
    pub(crate) prompts: bool,
    pub(crate) completions: bool,
}

impl Offers {
    /// The kinds that `capabilities` declares.
    pub(crate) fn of(capabilities: &ServerCapabilities) -> Self {
        Self {
            tools: capabilities.tools(),
            resources: capabilities.resources(),
            prompts: capabilities.prompts(),
            completions: capabilities.completions(),
        }
    }

    pub(crate) fn include(&mut self, other: Self) {
        self.tools |= other.tools;
        self.resources |= other.resources;
        self.prompts |= other.prompts;
        self.completions |= other.completions;
    }

    pub(crate) fn capabilities(self, extensions: &JsonObject) -> ServerCapabilities {
        let mut capabilities = ServerCapabilities::default().with(&["logging"]);
        let lists =
            [("tools", self.tools), ("resources", self.resources), ("prompts", self.prompts)];
        for (kind, _) in lists.into_iter().filter(|(_, is_offered)| *is_offered) {
            capabilities = capabilities.with_setting(&[kind], "listChanged", true);
        }
        if self.resources {
            capabilities = capabilities.with_setting(&["resources"], "subscribe", true);
        }
        if self.completions {
            capabilities = capabilities.with(&["completions"]);
        }
        if !extensions.is_empty() {
            capabilities.0.insert("extensions".into(), extensions.clone().into());
        }
        capabilities
    }
}

impl Catalog {
    pub(crate) fn new(all: bool) -> Self {
        let offers = Offers { tools: all, resources: all, prompts: all, completions: all };
        Self { offers, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.claimed.is_empty() && self.tenant_tools.is_empty()
    }

    pub(crate) fn claim(&mut self, key: Key) -> Result<(), String> {
        if let Key::Tool(name) = &key
            && self.tenant_tools.values().any(|tools| tools.get(name).is_some())
        {
            return Err(format!("Tool already exists: {name}"));
        }
        match self.claimed.replace(key) {
            None => Ok(()),
            Some(Key::Tool(name)) => Err(format!("Tool already exists: {name}")),
            Some(Key::Resource(uri)) => Err(format!("Resource already exists: {uri}")),
            Some(Key::Prompt(name)) => Err(format!("Prompt already exists: {name}")),
        }
    }

    pub(crate) fn insert(&mut self, entry: Entry) {
        match entry {
            Entry::Tool(tool) => {
                self.own_offers.tools = true;
                self.tools.insert(tool.listed.info.name.clone(), tool);
            }
            Entry::Resource(resource) => {
                self.own_offers.resources = true;
                self.resources.insert(resource.listed.info.uri.clone(), resource);
            }
            Entry::Template(template) => {
                self.own_offers.resources = true;
                self.own_offers.completions |= !template.completers.is_empty();
                self.templates.insert(template.template.as_str().to_owned(), template);
            }
            Entry::Prompt(prompt) => {
                self.own_offers.prompts = true;
                self.own_offers.completions |= !prompt.completers.is_empty();
                self.prompts.insert(prompt.listed.info.name.clone(), prompt);
            }
        }
        self.offers.include(self.own_offers);
    }

    pub(crate) fn insert_for(
        &mut self,
        tenant: &Arc<str>,
        tool: &Arc<ToolEntry>,
    ) -> Result<(), String> {
        let name = &tool.listed.info.name;
        let own = self.tenant_tools.get(tenant).and_then(|tools| tools.get(name));
        if own.or(self.tools.get(name)).is_some() {
            return Err(format!("Tool already exists: {name}"));
        }
        let new = || Registry { next_place: PLACES / 2, ..Registry::default() };
        self.tenant_tools
            .entry(tenant.clone())
            .or_insert_with(new)
            .insert(name.clone(), tool.clone());
        self.own_offers.tools = true;
        self.offers.tools = true;
        Ok(())
    }

    pub(crate) fn remove_for(&mut self, tenant: &str, name: &str) -> Option<Arc<ToolEntry>> {
        let tools = self.tenant_tools.get_mut(tenant)?;
        let removed = tools.remove(name);
        if tools.by_name.is_empty() {
            self.tenant_tools.remove(tenant);
        }
        removed
    }

    /// Adds to `declared` what it lacks for the server's own items and `extensions`.
    pub(crate) fn declare_own(&self, extensions: &JsonObject, declared: &mut ServerCapabilities) {
        if !self.is_empty() {
            for (kind, settings) in self.own_offers.capabilities(&JsonObject::new()).0 {
                declared.0.entry(kind).or_insert(settings);
            }
        }
        for (id, settings) in extensions {
            *declared =
                std::mem::take(declared).with_setting(&["extensions"], id, settings.clone());
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) -> Option<Entry> {
        self.claimed.remove(key);
        match key {
            Key::Tool(name) => self.tools.remove(name).map(Entry::Tool),
            Key::Prompt(name) => self.prompts.remove(name).map(Entry::Prompt),
            Key::Resource(uri) => (self.resources.remove(uri).map(Entry::Resource))
                .or_else(|| self.templates.remove(uri).map(Entry::Template)),
        }
    }
}

/// Items of one kind. Each has a place that never changes, so a cursor survives additions and
/// removals.
pub(crate) struct Registry<T> {
    by_name: HashMap<String, (u64, Arc<T>)>,
    by_place: BTreeMap<u64, Arc<T>>,
    next_place: u64,
    /// How many items are listed only for some callers.
    hidden: usize,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { by_name: HashMap::new(), by_place: BTreeMap::new(), next_place: 0, hidden: 0 }
    }
}

impl<T: Guarded> Registry<T> {
    fn insert(&mut self, name: String, item: Arc<T>) {
        self.hidden += usize::from(item.access().varies_lists());
        self.by_name.insert(name, (self.next_place, item.clone()));
        self.by_place.insert(self.next_place, item);
        self.next_place += 1;
    }

    fn remove(&mut self, name: &str) -> Option<Arc<T>> {
        let item = self.by_place.remove(&self.by_name.remove(name)?.0)?;
        self.hidden -= usize::from(item.access().varies_lists());
        Some(item)
    }

    pub(crate) fn varies_by_caller(&self) -> bool {
        self.hidden > 0
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.by_name.get(name).map(|(_, item)| item)
    }

    /// The items from `place` on, with their places.
    pub(crate) fn starting_at(&self, place: u64) -> impl Iterator<Item = (u64, &Arc<T>)> {
        self.by_place.range(place..).map(|(place, item)| (*place, item))
    }
}
