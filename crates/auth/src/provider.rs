//! Discovery of an identity provider's endpoints and abilities (RFC 8414, and OpenID Connect).

use http::HeaderMap;
use serde::Deserialize;

use crate::Error;
use crate::error::quote;
use crate::fetch::{Fetcher, shown, well_known};

/// An authorization server's metadata. URLs stay as they were written, to be compared exactly.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(not(feature = "client"), expect(dead_code, reason = "most of it is about logging in"))]
pub(crate) struct Provider {
    pub(crate) issuer: String,
    pub(crate) authorization_endpoint: Option<String>,
    pub(crate) token_endpoint: Option<String>,
    pub(crate) registration_endpoint: Option<String>,
    pub(crate) introspection_endpoint: Option<String>,
    pub(crate) revocation_endpoint: Option<String>,
    pub(crate) jwks_uri: Option<String>,
    pub(crate) scopes_supported: Option<Vec<String>>,
    pub(crate) grant_types_supported: Option<Vec<String>>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) introspection_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whether a list of the metadata is there, and has `value`.
pub(crate) fn lists(list: Option<&[String]>, value: &str) -> bool {
    list.into_iter().flatten().any(|item| item == value)
}

impl Provider {
    /// The metadata of `issuer`, which must name that very issuer.
    pub(crate) async fn discover(fetcher: &Fetcher, issuer: &str) -> Result<Self, Error> {
        Self::fetch(fetcher, issuer).await?.claiming(issuer)
    }

    /// The metadata at the URL of `issuer`, not yet checked.
    pub(crate) async fn fetch(fetcher: &Fetcher, issuer: &str) -> Result<Self, Error> {
        Self::find(fetcher, issuer, &HeaderMap::new()).await?.ok_or_else(|| {
            Error::Discovery(format!(
                "{} has no metadata at any well-known URL. Check the issuer.",
                shown(issuer)
            ))
        })
    }

    /// The first document in the specification's order of well-known URLs, not yet checked.
    pub(crate) async fn find(
        fetcher: &Fetcher,
        issuer: &str,
        headers: &HeaderMap,
    ) -> Result<Option<Self>, Error> {
        let url = fetcher.check(issuer)?;
        let mut places = vec![
            well_known(&url, "oauth-authorization-server"),
            well_known(&url, "openid-configuration"),
            format!("{}/.well-known/openid-configuration", url.as_str().trim_end_matches('/')),
        ];
        places.dedup();
        first_document(fetcher, &places, headers).await
    }

    pub(crate) fn claiming(self, issuer: &str) -> Result<Self, Error> {
        if self.issuer == issuer {
            return Ok(self);
        }
        Err(Error::Discovery(format!(
            "the metadata of {} names another issuer, {}. The two must be the same, down to a last \
             slash.",
            quote(issuer),
            quote(&self.issuer)
        )))
    }

    /// The URL of an endpoint that is needed, whose key in the metadata is `name`.
    pub(crate) fn needed<'a>(&self, name: &str, url: Option<&'a str>) -> Result<&'a str, Error> {
        url.ok_or_else(|| {
            Error::Discovery(format!("the metadata of {} has no `{name}`", quote(&self.issuer)))
        })
    }
}

/// Some hosts fail on a path that they do not know, so a failure counts only if nothing is found.
pub(crate) async fn first_document<T: serde::de::DeserializeOwned>(
    fetcher: &Fetcher,
    places: &[String],
    headers: &HeaderMap,
) -> Result<Option<T>, Error> {
    let mut failure = None;
    for place in places {
        match fetcher.document(place, headers).await {
            Ok(Some(document)) => return Ok(Some(document)),
            Ok(None) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}
