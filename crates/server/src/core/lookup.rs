//! Finds the item that a call names, among those that its caller can see. A hidden one is not found.
//!
//! Whether one is visible is an author's code, so it is asked with the catalog's lock let go.

use std::sync::Arc;

use compere_types::{CallToolResult, ErrorObject, RawJson, ResourceInfo, excerpt};

use super::catalog::{Catalog, Registry};
use super::items::{Access, Guarded, PromptEntry, ResourceEntry, TemplateEntry, ToolEntry};
use super::{Call, Next, Reply};

/// What serves one URI.
pub(super) enum FoundResource {
    Fixed(Arc<ResourceEntry<ResourceInfo>>),
    /// With the values of its variables.
    Template(Arc<TemplateEntry>, RawJson),
}

impl FoundResource {
    pub(super) fn access(&self) -> &Access {
        match self {
            Self::Fixed(resource) => &resource.access,
            Self::Template(template, _) => template.access(),
        }
    }

    /// Its service, and the arguments for that.
    pub(super) fn into_parts(self) -> (Next, Option<RawJson>) {
        match self {
            Self::Fixed(resource) => (resource.next.clone(), None),
            Self::Template(template, values) => (template.resource.next.clone(), Some(values)),
        }
    }
}

impl Call {
    /// The name of the caller's [tenant](crate::Tenant), if it has one.
    pub fn tenant_name(&self) -> Option<Arc<str>> {
        self.core().settings.tenant_of(self.principal())
    }

    /// The item called `name` in one of the catalog's registries.
    pub(super) fn find<T: Guarded>(
        &self,
        registry: impl FnOnce(&Catalog) -> Option<&Registry<T>>,
        name: &str,
    ) -> Option<Arc<T>> {
        let item = registry(&self.core().catalog())?.get(name)?.clone();
        item.access().is_visible_to(self).then_some(item)
    }

    pub(super) fn find_tool(&self, name: &str) -> Option<Arc<ToolEntry>> {
        self.find(|catalog| Some(&catalog.tools), name).or_else(|| {
            let tenant = self.tenant_name()?;
            self.find(|catalog| catalog.tenant_tools.get(&tenant), name)
        })
    }

    pub(super) fn find_prompt(&self, name: &str) -> Option<Arc<PromptEntry>> {
        self.find(|catalog| Some(&catalog.prompts), name)
    }

    pub(super) fn find_resource(&self, uri: &str) -> Option<FoundResource> {
        self.resources_matching(uri).find(|found| found.access().is_visible_to(self))
    }

    /// All that could serve `uri`, hidden or not, in the order that they are tried.
    pub(super) fn resources_matching(&self, uri: &str) -> impl Iterator<Item = FoundResource> {
        let fixed = self.core().catalog().resources.get(uri).cloned().map(FoundResource::Fixed);
        let mut next_place = 0;
        let templates = std::iter::from_fn(move || {
            for (place, entry) in self.core().catalog().templates.starting_at(next_place) {
                if let Some(values) = entry.template.matches(uri) {
                    next_place = place + 1;
                    let values = serde_json::Value::from(values).into();
                    return Some(FoundResource::Template(entry.clone(), values));
                }
            }
            None
        });
        fixed.into_iter().chain(templates)
    }

    /// The items of a registry from the place `start` on, with their places.
    pub(super) fn visible<T: Guarded>(
        &self,
        registry: impl FnOnce(&Catalog) -> Option<&Registry<T>>,
        start: u64,
    ) -> Vec<(u64, Arc<T>)> {
        let mut items = Vec::new();
        if let Some(registry) = registry(&self.core().catalog()) {
            items.extend(registry.starting_at(start).map(|(place, item)| (place, item.clone())));
        }
        items.retain(|(_, item)| item.access().is_visible_to(self));
        items
    }

    /// The tools that all have, and then those of the caller's tenant.
    pub(super) fn visible_tools(&self, start: u64) -> Vec<(u64, Arc<ToolEntry>)> {
        let mut tools = self.visible(|catalog| Some(&catalog.tools), start);
        if let Some(tenant) = self.tenant_name() {
            tools.extend(self.visible(|catalog| catalog.tenant_tools.get(&tenant), start));
        }
        tools
    }

    pub(super) fn unknown_tool(&self, name: &str) -> Result<Reply, ErrorObject> {
        let tools = self.visible_tools(0);
        let message = describe_unknown("tool", name, tools.iter().map(|it| &it.1.listed.info.name));
        self.outbox.facts().note_unknown_name();
        if self.core().settings.unknown_tool_is_protocol_error {
            return Err(ErrorObject::invalid_params(message));
        }
        Ok(Reply::Tool(CallToolResult::error(message)))
    }

    pub(super) fn unknown_prompt(&self, name: &str) -> ErrorObject {
        let prompts = self.visible(|catalog| Some(&catalog.prompts), 0);
        let names = prompts.iter().map(|(_, prompt)| &prompt.listed.info.name);
        ErrorObject::invalid_params(describe_unknown("prompt", name, names))
    }

    pub(super) fn unknown_template(&self, name: &str) -> ErrorObject {
        let templates = self.visible(|catalog| Some(&catalog.templates), 0);
        let names = templates.iter().map(|(_, entry)| &entry.resource.listed.info.uri_template);
        ErrorObject::invalid_params(describe_unknown("template", name, names))
    }
}

/// Says that there is no item called `name`, and suggests the nearest of `names`.
fn describe_unknown<'a>(kind: &str, name: &str, names: impl Iterator<Item = &'a String>) -> String {
    let text = format!("Unknown {kind}: {}", excerpt(name));
    match compere_schema::nearest(name, names.map(String::as_str)) {
        Some(near) => format!("{text}. Did you mean '{near}'?"),
        None => text,
    }
}
