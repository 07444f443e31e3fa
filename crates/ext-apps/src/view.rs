//! A view as its author declares it: a page, and what the page needs.

use std::sync::Arc;

use compere_server::Resource;
use compere_types::{CacheHint, JsonObject, ResourceContents, ResourceInfo};
use serde_json::json;

use crate::wire::{META_KEY, SCHEME};
use crate::{MIME_TYPE, Permission, ViewMeta};

/// An HTML page that a host shows in a sandbox. It can reach no origin that it does not name here.
///
/// The page is the same for every call. The host hands it the tool's result, so a user's text is
/// never written into it.
///
/// ```
/// use compere_ext_apps::{Permission, View};
///
/// let map = View::new("ui://maps/route", "route", "<!doctype html><title>Route</title>")
///     .load_from("https://*.tiles.example.com")
///     .permit(Permission::Geolocation);
/// ```
#[derive(Debug, Clone)]
pub struct View {
    pub(crate) info: ResourceInfo,
    html: String,
    meta: ViewMeta,
    cache: CacheHint,
}

macro_rules! origins {
    ($($(#[$doc:meta])* $method:ident => $list:ident;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(mut self, origin: impl Into<String>) -> Self {
            self.meta.csp.get_or_insert_default().$list.get_or_insert_default().push(origin.into());
            self
        }
    )*};
}

impl View {
    /// The page `html`, at a `uri` that starts with `ui://`.
    pub fn new(uri: impl Into<String>, name: impl Into<String>, html: impl Into<String>) -> Self {
        let info = ResourceInfo::new(uri, name).mime_type(MIME_TYPE);
        Self { info, html: html.into(), meta: ViewMeta::default(), cache: CacheHint::default() }
    }

    /// Says what it is for.
    #[must_use]
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { info: self.info.description(description), ..self }
    }

    origins! {
        /// Lets it `fetch` from `origin`, or open a WebSocket to it.
        connect_to => connect_domains;
        /// Lets it load scripts, styles, images, fonts and media from `origin`.
        load_from => resource_domains;
        /// Lets it show `origin` in a frame.
        embed => frame_domains;
        /// Lets its `<base>` name `origin`.
        base_uri => base_uri_domains;
    }

    /// Asks for a feature of the browser. The host may say no.
    #[must_use]
    pub fn permit(mut self, permission: Permission) -> Self {
        let asked = self.meta.permissions.get_or_insert_default();
        asked.insert(permission.names().0.into(), JsonObject::new().into());
        self
    }

    /// Asks for an origin of its own, in the form that the host lays down.
    #[must_use]
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.meta.domain = Some(domain.into());
        self
    }

    /// Says whether the host should give it a border and a background.
    #[must_use]
    pub fn prefers_border(mut self, does: bool) -> Self {
        self.meta.prefers_border = Some(does);
        self
    }

    /// Lets hosts cache the page. By default they may not.
    #[must_use]
    pub fn cache(self, cache: CacheHint) -> Self {
        Self { cache, ..self }
    }

    pub(crate) fn faults(&self) -> Vec<String> {
        let uri = &self.info.uri;
        let bad_origins = self.meta.bad_origins().map(|entry| {
            format!("{entry:?} is not an origin. Write one such as https://*.example.com")
        });
        let mut causes: Vec<_> = bad_origins.collect();
        if uri.strip_prefix(SCHEME).is_none_or(|rest| rest.is_empty() || rest.contains('{')) {
            causes.push("its URI must be `ui://` and a fixed name".into());
        }
        if !self.html.contains('<') {
            causes.push("it is not HTML. Give the page itself, as with `include_str!`".into());
        }
        causes.iter().map(|cause| format!("view {uri}: {cause}.")).collect()
    }

    pub(crate) fn into_resource(self) -> Resource {
        // In the list for a host that reviews views, and on the contents for one that shows it.
        let meta = json!(self.meta);
        let contents = ResourceContents::new(&self.info.uri).text(self.html);
        let contents = Arc::new(contents.meta(META_KEY, meta.clone()));
        let read = move || std::future::ready(ResourceContents::clone(&contents));
        Resource::from_info(self.info.meta(META_KEY, meta), read).cache(self.cache)
    }
}
