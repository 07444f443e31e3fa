//! Changes that a client can listen for, in either era.

use crate::jsonrpc::Notification;
use crate::methods::{Notice, PromptsChanged, ResourceUpdated, ResourcesChanged, ToolsChanged};
use crate::{Empty, ServerCapabilities, UriParams};

wire! {
    /// The changes that a client wants, or that a server agreed to send.
    pub struct SubscriptionFilter {} optional {
        /// Changes to the list of tools.
        tools_list_changed: bool,
        /// Changes to the list of prompts.
        prompts_list_changed: bool,
        /// Changes to the list of resources.
        resources_list_changed: bool,
        /// Updates to the resources with these URIs.
        resource_subscriptions: Vec<String>,
    }

    /// The parameters of `subscriptions/listen`, and of its acknowledgement.
    pub struct ListenParams {
        /// The changes.
        notifications: SubscriptionFilter,
    }
}

/// Something that changed on a server. It says what to fetch again, never the new value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of templates.
    Resources,
    /// The resource with this URI.
    Resource(String),
}

impl Change {
    /// The notification that announces it.
    pub fn to_notification(&self) -> Notification {
        match self {
            Self::Tools => Notification::of::<ToolsChanged>(&Empty::new()),
            Self::Prompts => Notification::of::<PromptsChanged>(&Empty::new()),
            Self::Resources => Notification::of::<ResourcesChanged>(&Empty::new()),
            Self::Resource(uri) => Notification::of::<ResourceUpdated>(&UriParams::new(uri)),
        }
    }

    /// The change that `notification` announces, if it announces one.
    pub fn from_notification(notification: &Notification) -> Option<Self> {
        match notification.method() {
            ToolsChanged::NAME => Some(Self::Tools),
            PromptsChanged::NAME => Some(Self::Prompts),
            ResourcesChanged::NAME => Some(Self::Resources),
            _ => Some(Self::Resource(notification.read::<ResourceUpdated>()?.uri)),
        }
    }
}

impl SubscriptionFilter {
    /// Changes to all three lists.
    pub fn lists() -> Self {
        Self::new().tools_list_changed(true).prompts_list_changed(true).resources_list_changed(true)
    }

    /// Adds updates to the resource at `uri`.
    #[must_use]
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.resource_subscriptions.get_or_insert_default().push(uri.into());
        self
    }

    /// The URIs of the resources.
    pub fn uris(&self) -> &[String] {
        self.resource_subscriptions.as_deref().unwrap_or_default()
    }

    /// Whether `change` passes.
    pub fn wants(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.tools_list_changed == Some(true),
            Change::Prompts => self.prompts_list_changed == Some(true),
            Change::Resources => self.resources_list_changed == Some(true),
            Change::Resource(uri) => self.uris().contains(uri),
        }
    }

    /// The part of this that a server with `capabilities` can honour.
    #[must_use]
    pub fn offered_by(self, capabilities: &ServerCapabilities) -> Self {
        let list = |wanted: Option<bool>, kind| {
            wanted.filter(|&wanted| wanted && capabilities.has(&[kind, "listChanged"]))
        };
        let can_subscribe = capabilities.has(&["resources", "subscribe"]);
        Self {
            tools_list_changed: list(self.tools_list_changed, "tools"),
            prompts_list_changed: list(self.prompts_list_changed, "prompts"),
            resources_list_changed: list(self.resources_list_changed, "resources"),
            resource_subscriptions: self.resource_subscriptions.filter(|_| can_subscribe),
            ..Self::new()
        }
    }
}
