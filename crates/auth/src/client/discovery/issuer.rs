//! The choice among the identity providers that a server lists.

use url::Url;

use crate::Error;
use crate::error::quote;

pub(super) fn choose<'a>(
    listed: &'a [String],
    pinned: Option<&'a str>,
    known: &str,
) -> Result<&'a str, Error> {
    let first = listed.first().ok_or_else(|| {
        Error::Discovery("the server's metadata names no identity provider".into())
    })?;
    let origin = |issuer: &str| Url::parse(issuer).ok().map(|url| url.origin());
    match pinned {
        None => Ok(listed.iter().find(|issuer| *issuer == known).unwrap_or(first)),
        // Metadata then comes from the pinned URL, so a loose match gives the server no say.
        Some(pinned) if listed.iter().any(|issuer| origin(issuer) == origin(pinned)) => Ok(pinned),
        Some(pinned) => Err(Error::OtherIssuer { named: quote(first), expected: quote(pinned) }),
    }
}
