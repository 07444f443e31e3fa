//! Extensions on the client: what it declares, and the results and notifications that it claims.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use compere_transport::BoxFuture;
use compere_types::__private::{ExtensionClaims, extension_faults};
use compere_types::jsonrpc::Notification;
use compere_types::methods::{self, Notice};
use compere_types::{InputRequest, JsonObject, RawJson};
use serde_json::Value;

use crate::builder::Settings;
use crate::middleware::BoxedLayer;
use crate::options::Options;
use crate::{Client, Error, Middleware};

type Finish = Box<dyn Fn(Claimed) -> BoxFuture<'static, Result<RawJson, Error>> + Send + Sync>;
pub(crate) type Notify = Box<dyn Fn(&Notification) + Send + Sync>;

/// What one extension adds to a client. It is only data, and never holds the client.
///
/// A clash with another extension or with the core stops `connect`, in any order of registration.
/// An extension's requests need nothing here: call them with [`Client::request`].
///
/// ```
/// use compere_client::{Client, ClientExtension};
///
/// let builder = Client::builder("host", "1.0").extension(ClientExtension::new("com.example/catalog"));
/// ```
pub struct ClientExtension {
    claims: ExtensionClaims,
    settings: JsonObject,
    layers: Vec<BoxedLayer>,
    hooks: Hooks,
}

/// What all of a client's extensions handle, by name.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) results: HashMap<String, Finish>,
    pub(crate) notifications: HashMap<String, Notify>,
}

/// A result whose `resultType` an extension claims, on its way to being finished.
#[non_exhaustive]
pub struct Claimed {
    /// The client, for further requests.
    pub client: Client,
    /// The method that gave the result.
    pub method: String,
    /// The result, whole.
    pub result: RawJson,
    pub(crate) options: Options,
}

impl ClientExtension {
    /// An extension that is only declared. `id` is such as `com.example/catalog`.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            claims: ExtensionClaims::new(id),
            settings: JsonObject::new(),
            layers: Vec::new(),
            hooks: Hooks::default(),
        }
    }

    /// Adds to the settings that the client declares for this extension.
    #[must_use]
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Depends on another extension, which may be added before or after this one.
    #[must_use]
    pub fn requires(mut self, id: impl Into<String>) -> Self {
        self.claims.requires.push(id.into());
        self
    }

    /// Adds a layer around every request. The client's own layers are outermost; then come those of
    /// each extension, in the order that the extensions were added.
    #[must_use]
    pub fn layer(mut self, layer: impl Middleware) -> Self {
        self.layers.push(Box::new(|next| layer.around(next)));
        self
    }

    /// Gives each `N` from the server to `callback`, which must not block.
    #[must_use]
    pub fn on_notification<N: Notice>(
        mut self,
        callback: impl Fn(N::Params) + Send + Sync + 'static,
    ) -> Self {
        const { assert!(!methods::is_core(N::NAME), "an extension cannot claim a core notification") };
        self.claims.methods.push(N::NAME.into());
        let notify = move |notification: &Notification| match notification.read::<N>() {
            Some(params) => callback(params),
            None => tracing::warn!("Skipped a {} that cannot be read", N::NAME),
        };
        self.hooks.notifications.insert(N::NAME.into(), Box::new(notify));
        self
    }

    /// Claims the results whose `resultType` is `result_type`. `finish` turns one into the result
    /// that the caller expects, and is dropped if the caller gives up.
    #[must_use]
    pub fn result_type<F>(
        mut self,
        result_type: &str,
        finish: impl Fn(Claimed) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<RawJson, Error>> + Send + 'static,
    {
        self.claims.result_types.push(result_type.into());
        self.hooks
            .results
            .insert(result_type.into(), Box::new(move |claimed| Box::pin(finish(claimed))));
        self
    }

    /// Adds `extensions` to `settings`, and gives their layers.
    pub(crate) fn install(
        extensions: Vec<Self>,
        settings: &mut Settings,
    ) -> Result<Vec<BoxedLayer>, Error> {
        let faults = extension_faults(extensions.iter().map(|extension| &extension.claims));
        if !faults.is_empty() {
            return Err(Error::setup(faults.join("\n")));
        }
        let mut layers = Vec::new();
        for extension in extensions {
            let declared = std::mem::take(&mut settings.capabilities);
            settings.capabilities =
                declared.with_setting(&["extensions"], &extension.claims.id, extension.settings);
            settings.hooks.results.extend(extension.hooks.results);
            settings.hooks.notifications.extend(extension.hooks.notifications);
            layers.extend(extension.layers);
        }
        Ok(layers)
    }
}

impl Claimed {
    /// Passes `notification` to the caller as if the server had sent it, such as progress.
    pub fn report(&self, notification: Notification) {
        self.options.observe(notification);
    }

    /// What is left of the call's total time. Keep to it, and leave out the time that a person
    /// takes to answer.
    pub fn time_left(&self) -> Duration {
        self.options.timeouts.total.saturating_sub(self.options.spent())
    }
}

impl Client {
    /// Puts `question` to this client's own handlers, as a round of a call would.
    pub async fn answer(&self, question: InputRequest) -> Result<Value, Error> {
        Box::pin(crate::answer::answer(&self.0.settings, question)).await.map_err(Error::Unanswered)
    }
}

impl fmt::Debug for ClientExtension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.claims.fmt(f)
    }
}

impl fmt::Debug for Claimed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claimed").field("method", &self.method).finish_non_exhaustive()
    }
}
