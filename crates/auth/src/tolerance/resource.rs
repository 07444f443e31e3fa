//! A server that is slightly wrong about its protected resource metadata.

use compere_transport::tolerance::Quirk;
use url::Url;

/// The URL that a challenge means by `named`, which may be only a path on `server`.
pub(crate) fn metadata_url(named: &str, server: &Url) -> String {
    if named.starts_with('/')
        && let Ok(whole) = server.join(named)
    {
        Quirk::ChallengeMalformed.report("`resource_metadata` is a path, and not a whole URL");
        return whole.into();
    }
    named.into()
}

/// Reports that the metadata was of use only at a later place than the one where it should be.
pub(crate) fn report_other_place() {
    Quirk::ResourceMetadataOdd.report("it was of use only at another well-known URL");
}

/// Reports that the provider was found without the metadata.
pub(crate) fn report_other_provider(is_pinned: bool) {
    Quirk::ResourceMetadataOdd.report(if is_pinned {
        "the provider is the one that the client was given"
    } else {
        "the provider is the server's own origin"
    });
}
