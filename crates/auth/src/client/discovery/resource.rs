//! A server's protected-resource metadata (RFC 9728).

use serde::Deserialize;
use url::Url;

use crate::Error;
use crate::client::challenge::Challenge;
use crate::fetch::{Fetcher, shown, well_known};
use crate::provider::first_document;

const NAME: &str = "oauth-protected-resource";

#[derive(Default, Deserialize)]
pub(super) struct Resource {
    pub(super) resource: String,
    #[serde(default)]
    pub(super) authorization_servers: Vec<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) dpop_bound_access_tokens_required: Option<bool>,
}

/// The metadata of `server`, or `None` if it is too old to have any.
pub(super) async fn find(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Challenge,
) -> Result<Option<Resource>, Error> {
    let root = format!("{}/.well-known/{NAME}", server.origin().ascii_serialization());
    let named = challenge.metadata_url.iter().cloned();
    let mut places: Vec<_> = named.chain([well_known(server, NAME), root]).collect();
    places.dedup();
    match (
        first_document::<Resource>(fetcher, &places, &http::HeaderMap::new()).await?,
        &challenge.metadata_url,
    ) {
        (Some(found), _) if covers(&found.resource, server) => Ok(Some(found)),
        // Else a server could have its client fetch a token for another, and then use it there.
        (Some(found), _) => Err(Error::Discovery(format!(
            "the server's metadata is for another resource, {}. Connect to that URL, or have the \
             server's `public_url` corrected.",
            shown(&found.resource)
        ))),
        (None, Some(url)) => Err(Error::Discovery(format!(
            "the server says that its metadata is at {}, but there is none. It must serve that path \
             with no token.",
            shown(url)
        ))),
        (None, None) => Ok(None),
    }
}

/// Whether `resource` is the server's URL, or a folder above it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && resource.fragment().is_none()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}
