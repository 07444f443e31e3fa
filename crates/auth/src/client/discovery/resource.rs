//! A server's protected-resource metadata (RFC 9728).

use compere_transport::tolerance::Quirk;
use http::HeaderMap;
use url::Url;

use crate::Error;
use crate::client::challenge::Challenge;
use crate::fetch::{Answer, Fetcher, shown, well_known};
use crate::tolerance::{self, Fields, is_meant_as_json};

const NAME: &str = "oauth-protected-resource";

#[derive(Default)]
pub(super) struct Resource {
    pub(super) resource: String,
    pub(super) authorization_servers: Vec<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) dpop_bound_access_tokens_required: Option<bool>,
}

/// What the search for a server's metadata came to.
pub(super) enum Metadata {
    /// It covers the server's URL, and names a provider.
    Complete(Resource),
    /// The server has some, or says that it has, but it leads to no provider.
    Faulty { resource: Option<Resource>, fault: Error },
    /// The server is too old to have any.
    Absent,
}

/// What is served at one place.
enum Document {
    Covering(Resource),
    ForAnother(String),
    Unreadable(&'static str),
    Absent,
}

pub(super) async fn find(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Challenge,
) -> Result<Metadata, Error> {
    let named = challenge.metadata_url.as_deref();
    let named = named.map(|named| tolerance::resource::metadata_url(named, server));
    // Some hosts fail on a path that they do not know, so a failure counts only if nothing is found.
    let mut failure = None;
    let mut unreadable = None;
    let mut without_provider = None;
    for place in places(server, named.as_deref()) {
        let is_named = named.as_ref() == Some(&place);
        let document = match fetcher.get(&place, &HeaderMap::new()).await {
            Ok(Some(answer)) => Ok(read(&answer, server, is_named)),
            Ok(None) => Ok(Document::Absent),
            Err(error) => Err(error),
        };
        match document {
            Ok(Document::Covering(found)) if !found.authorization_servers.is_empty() => {
                let was_misled = named.is_some() && !is_named;
                if was_misled || unreadable.is_some() || without_provider.is_some() {
                    tolerance::resource::report_other_place();
                }
                return Ok(Metadata::Complete(found));
            }
            // The server's own document has been read, so only a complete one can add to it.
            _ if without_provider.is_some() => {}
            Ok(Document::Covering(found)) => without_provider = Some(found),
            // Else a server could have its client fetch a token for another, and then use it there.
            Ok(Document::ForAnother(resource)) => return Err(for_another(&resource)),
            Ok(Document::Unreadable(why)) => unreadable = unreadable.or(Some((place, why))),
            Ok(Document::Absent) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    // What could not be fetched may name a provider, so no other is sought.
    if let Some(error) = failure {
        return Err(error);
    }
    let fault = if without_provider.is_some() {
        "the server's metadata names no identity provider".into()
    } else if let Some((place, why)) = unreadable {
        format!("the server's metadata at {} cannot be read: {why}", shown(&place))
    } else if let Some(place) = named {
        format!(
            "the server says that its metadata is at {}, but there is none. It must serve that path \
             with no token.",
            shown(&place)
        )
    } else {
        return Ok(Metadata::Absent);
    };
    Ok(Metadata::Faulty { resource: without_provider, fault: Error::Discovery(fault) })
}

/// The URLs to try, in the specification's order.
fn places(server: &Url, named: Option<&str>) -> Vec<String> {
    let root = format!("{}/.well-known/{NAME}", server.origin().ascii_serialization());
    let mut places = Vec::from_iter(named.map(String::from));
    for place in [well_known(server, NAME), root] {
        if !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

fn read(answer: &Answer, server: &Url, is_named: bool) -> Document {
    let fields = match Fields::of(answer, Quirk::ResourceMetadataOdd, "the server's metadata") {
        Some(fields) => fields,
        None if is_meant_as_json(answer) => return Document::Unreadable("it is not valid JSON"),
        None => return Document::Absent,
    };
    // Some hosts serve a JSON greeting at any path.
    if !is_named && !fields.has("resource") && !fields.has("authorization_servers") {
        return Document::Absent;
    }
    let names = fields.one_or_more("resource");
    let Some(first) = names.first() else {
        return Document::Unreadable("it has no URL in `resource`");
    };
    // The specification asks for the most specific one.
    let covering = names.iter().filter(|name| covers(name, server));
    let Some(resource) = covering.max_by_key(|name| name.len()) else {
        return Document::ForAnother(first.clone());
    };
    Document::Covering(Resource {
        resource: resource.clone(),
        authorization_servers: fields.list("authorization_servers").unwrap_or_default(),
        scopes_supported: fields.list("scopes_supported"),
        dpop_bound_access_tokens_required: fields.flag("dpop_bound_access_tokens_required"),
    })
}

fn for_another(resource: &str) -> Error {
    Error::Discovery(format!(
        "the server's metadata is for another resource, {}. Connect to that URL, or have the \
         server's `public_url` corrected.",
        shown(resource)
    ))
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
