//! The host's side: saying that it shows views, and fetching one.

use compere_client::{Client, ClientExtension, Error};
use compere_types::{describe_json_error, excerpt};
use serde::Deserialize;

use crate::wire::{META_KEY, SCHEME};
use crate::{ID, MIME_TYPE, ViewMeta};

/// The extension, for a host that shows views.
///
/// With it a server lists the tools that only views may call, so keep those from the model with
/// [`ToolUi::is_for`](crate::ToolUi::is_for).
///
/// ```
/// use compere_client::Client;
/// use compere_ext_apps::AppsClient;
///
/// let builder = Client::builder("host", "1.0").extension(AppsClient::new());
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AppsClient;

impl AppsClient {
    /// Makes the extension.
    pub fn new() -> Self {
        Self
    }
}

impl From<AppsClient> for ClientExtension {
    fn from(_: AppsClient) -> Self {
        Self::new(ID).setting("mimeTypes", [MIME_TYPE])
    }
}

/// A view, as a server gave it. Show it only in a sandboxed frame, under its policy.
///
/// ```no_run
/// # async fn run(client: compere_client::Client) -> Result<(), compere_client::Error> {
/// let view = compere_ext_apps::LoadedView::read(&client, "ui://clock/face").await?;
/// let policy = view.meta.content_security_policy();
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LoadedView {
    /// The page.
    pub html: String,
    /// What it asks to be allowed.
    pub meta: ViewMeta,
}

impl LoadedView {
    /// Fetches the view at `uri`, and checks that it is one.
    pub async fn read(client: &Client, uri: &str) -> Result<Self, Error> {
        let bad =
            |cause: &str| Error::bad_answer(format!("{} is not a view: {cause}", excerpt(uri)));
        if !uri.starts_with(SCHEME) {
            return Err(bad("its URI does not start with ui://"));
        }
        let parts = client.read_resource(uri).await?.contents;
        let part = parts.iter().find(|part| part.uri == uri);
        let part = part.ok_or_else(|| bad("it has no contents"))?;
        if part.mime_type.as_ref().is_none_or(|it| it.replace(' ', "") != MIME_TYPE) {
            return Err(bad(&format!("its media type is not {MIME_TYPE}")));
        }
        let html = part.bytes().and_then(|bytes| String::from_utf8(bytes).ok());
        let html = html.ok_or_else(|| bad("it is not UTF-8 text"))?;

        let meta = part.meta.as_ref().and_then(|meta| meta.get(META_KEY));
        let meta = Option::<ViewMeta>::deserialize(meta.unwrap_or_default())
            .map_err(|error| bad(&format!("`_meta.ui`: {}", describe_json_error(&error))))?
            .unwrap_or_default();
        if let Some(entry) = meta.bad_origins().next() {
            let uri = excerpt(uri);
            let entry = excerpt(entry);
            tracing::warn!(?uri, ?entry, "A view's policy leaves out what is not an origin");
        }
        Ok(Self { html, meta })
    }
}
