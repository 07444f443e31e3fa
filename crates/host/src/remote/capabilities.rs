//! What the upstream is told of a caller, and a caller of the upstream. Each hears what the other
//! said, but for what cannot cross between them.

use compere_client::ClientBuilder;
use compere_server::Call;
use compere_types::{ClientCapabilities, JsonObject, ProtocolVersion, ServerCapabilities};
use serde_json::json;

use super::tasks;

const APPS: &str = "io.modelcontextprotocol/ui";
const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

/// How a connection introduces itself. A legacy upstream holds it to that for as long as it lasts.
#[derive(Clone)]
pub(super) struct Handshake {
    capabilities: ClientCapabilities,
    version: Option<ProtocolVersion>,
}

impl Handshake {
    /// For a connection that callers share. It declares what any of them may be able to do, but for
    /// roots: a server keeps those, and would then work in one caller's folders for another.
    pub(super) fn shared() -> Self {
        let capabilities = ClientCapabilities::default()
            .with(&["elicitation", "form"])
            .with(&["elicitation", "url"])
            .with(&["sampling", "tools"])
            .with_setting(&["extensions", APPS], "mimeTypes", json!(["text/html;profile=mcp-app"]));
        Self { capabilities, version: None }
    }

    /// For a connection that is the caller's own.
    pub(super) fn of(call: &Call, is_stand_in: bool) -> Self {
        let mut capabilities = call.client_capabilities();
        if !is_stand_in {
            capabilities.0.remove("tasks");
        }
        if call.version().is_modern() && capabilities.roots() {
            // That is how a legacy upstream is made to ask at a time when the caller can be asked.
            capabilities = capabilities.with_setting(&["roots"], "listChanged", true);
        }
        Self { capabilities, version: Some(call.version()) }
    }

    /// Whether this declares every kind of thing that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        other.capabilities.0.keys().all(|kind| self.capabilities.0.contains_key(kind))
    }

    /// Whether both declare the same kinds of things.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }

    pub(super) fn apply(&self, client: ClientBuilder) -> ClientBuilder {
        let client = client.capabilities(|_| self.capabilities.clone());
        match self.version {
            Some(version) => client.prefer_legacy_version(version),
            None => client,
        }
    }
}

/// What a modern upstream is told of the caller, with each request.
pub(super) fn for_modern_upstream(call: &Call, is_shared: bool) -> ClientCapabilities {
    let mut capabilities = call.client_capabilities();
    if is_shared {
        capabilities.0.remove("roots");
    }
    if !call.version().is_modern() {
        capabilities.0.remove("tasks");
        remove_extension(&mut capabilities.0, tasks::EXTENSION);
    }
    capabilities
}

/// Takes out of a stand-in's `capabilities` the two kinds of tasks, where they cannot be carried.
pub(super) fn withdraw_tasks(
    capabilities: &mut ServerCapabilities,
    carries_legacy_tasks: bool,
    are_both_modern: bool,
) {
    if !carries_legacy_tasks {
        capabilities.0.remove("tasks");
    }
    if !are_both_modern && !carries_legacy_tasks {
        remove_extension(&mut capabilities.0, tasks::EXTENSION);
    }
}

pub(super) fn declare_list_changes(capabilities: &mut ServerCapabilities) {
    for kind in LISTS {
        if capabilities.has(&[kind]) {
            *capabilities = std::mem::take(capabilities).with_setting(&[kind], "listChanged", true);
        }
    }
}

/// Adds those extensions of a mount whose messages can be told from another mount's.
pub(super) fn add_extensions(
    capabilities: &mut ServerCapabilities,
    mount: &ServerCapabilities,
    are_both_modern: bool,
) {
    for id in [APPS, tasks::EXTENSION] {
        if let Some(settings) = mount.extension(id)
            && (id == APPS || are_both_modern)
        {
            let declared = std::mem::take(capabilities);
            *capabilities = declared.with_setting(&["extensions"], id, settings.clone());
        }
    }
}

fn remove_extension(capabilities: &mut JsonObject, id: &str) {
    if let Some(extensions) = capabilities.get_mut("extensions").and_then(|it| it.as_object_mut()) {
        extensions.remove(id);
    }
}
