//! The rules of 2025-03-26, under which a server has no metadata and is its own provider.

use compere_types::ProtocolVersion;
use compere_types::headers::PROTOCOL_VERSION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::named_provider;
use super::resource::Resource;
use crate::Error;
use crate::client::oauth::Settings;
use crate::fetch::Fetcher;
use crate::provider::Provider;

pub(super) fn resource(server: &Url) -> Resource {
    let origin = server.origin().ascii_serialization();
    let resource = format!("{origin}{}", server.path().trim_end_matches('/'));
    Resource { resource, ..Resource::default() }
}

pub(super) async fn provider(
    settings: &Settings,
    fetcher: &Fetcher,
    server: &Url,
) -> Result<Provider, Error> {
    if let Some(issuer) = &settings.issuer {
        return named_provider(settings, fetcher, issuer).await;
    }
    if let Some(provider) = published_provider(settings, fetcher, server).await? {
        return Ok(provider);
    }
    let origin = server.origin().ascii_serialization();
    Ok(Provider {
        authorization_endpoint: Some(format!("{origin}/authorize")),
        token_endpoint: Some(format!("{origin}/token")),
        registration_endpoint: Some(format!("{origin}/register")),
        // That revision requires PKCE of every server.
        code_challenge_methods_supported: Some(vec!["S256".into()]),
        issuer: origin,
        ..Provider::default()
    })
}

/// The provider whose metadata is at the origin of `server`, if there is any.
pub(super) async fn published_provider(
    settings: &Settings,
    fetcher: &Fetcher,
    server: &Url,
) -> Result<Option<Provider>, Error> {
    let origin = server.origin().ascii_serialization();
    let version = HeaderValue::from_static(ProtocolVersion::V2025_03_26.as_str());
    let headers = HeaderMap::from_iter([(HeaderName::from_static(PROTOCOL_VERSION), version)]);
    match Provider::find(fetcher, &origin, &headers).await? {
        // No one wrote this issuer down, so it has no one spelling.
        Some(found) if found.issuer.strip_suffix('/').unwrap_or(&found.issuer) == origin => {
            Ok(Some(found))
        }
        Some(_) => named_provider(settings, fetcher, &origin).await.map(Some),
        None => Ok(None),
    }
}
