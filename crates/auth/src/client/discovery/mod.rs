//! From a server's challenge to the identity provider that issues its tokens.

mod issuer;
mod legacy;
mod resource;

use url::Url;

use super::challenge::{Challenge, Scopes};
use super::dpop::Nonce;
use super::oauth::Settings;
use crate::fetch::Fetcher;
use crate::provider::Provider;
use crate::{Error, UrlPolicy};

/// What is known of a server's authorization.
pub(super) struct Discovered {
    /// The server's name for itself, exactly as it wrote it.
    pub(super) resource: String,
    /// What to ask for when a challenge names no scope.
    pub(super) scopes: Scopes,
    pub(super) needs_dpop: bool,
    pub(super) provider: Provider,
    /// For every URL that came from the server or its provider.
    pub(super) fetcher: Fetcher,
    pub(super) provider_nonce: Nonce,
}

/// `known` is the issuer that was used before, if any, which is kept to while the server lists it.
pub(super) async fn discover(
    settings: &Settings,
    server: &Url,
    challenge: &Challenge,
    known: &str,
) -> Result<Discovered, Error> {
    let fetcher =
        Fetcher::new(settings.network.clone(), policy(settings, challenge), Some(server.origin()));
    // A token must not travel in the clear, wherever it comes from.
    fetcher.check(&server.origin().ascii_serialization())?;
    let pinned = settings.issuer.as_deref();
    let (resource, provider) = match resource::find(&fetcher, server, challenge).await? {
        Some(resource) => {
            let issuer = issuer::choose(&resource.authorization_servers, pinned, known)?;
            let provider = Provider::discover(&fetcher, issuer).await?;
            (resource, provider)
        }
        None => (legacy::resource(server), legacy::provider(&fetcher, server, pinned).await?),
    };
    let scopes = resource.scopes_supported.iter().flatten().map(String::as_str);
    Ok(Discovered {
        scopes: super::challenge::scopes(scopes).collect(),
        needs_dpop: challenge.is_dpop_only
            || resource.dpop_bound_access_tokens_required == Some(true),
        resource: resource.resource,
        provider,
        fetcher,
        provider_nonce: Nonce::default(),
    })
}

fn policy(settings: &Settings, challenge: &Challenge) -> UrlPolicy {
    let by_address = || challenge.address.map_or_else(UrlPolicy::public, UrlPolicy::for_server_at);
    let policy = settings.policy.clone().unwrap_or_else(by_address);
    // The user's own word for a provider is not the server's.
    let pinned = settings.issuer.as_ref().and_then(|issuer| Url::parse(issuer).ok());
    pinned.iter().filter_map(Url::host_str).fold(policy, UrlPolicy::allow_host)
}
