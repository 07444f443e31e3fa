//! The checks that a JWT's claims and an introspection's answer share.

use std::time::{Duration, UNIX_EPOCH};

use compere_types::{JsonObject, Principal};
use serde_json::Value;

use super::{Audiences, Rejection};

/// How far a provider's clock may be ahead. Expiry gets none: a token that ends early is refreshed.
const LEEWAY: f64 = 60.0;

/// The caller that `claims` describe. Whether they have expired is left to the layer.
pub(super) fn principal(
    claims: JsonObject,
    issuer: &str,
    audiences: &Audiences,
    audience_claim: &str,
) -> Result<Principal, Rejection> {
    let invalid = |reason| Err(Rejection::Invalid(reason));
    let text = |name| claims.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    if claims.get("iss").is_some_and(|named| named != issuer) {
        return invalid("it is from another issuer");
    }
    if is_for_another_use(&claims) {
        return invalid("it is not an access token");
    }
    if !texts(claims.get(audience_claim)).any(|audience| audiences.contains(audience)) {
        return invalid("it is not meant for this server (wrong audience)");
    }
    // RFC 9449, 7.2: a token that is bound to a key is worth nothing without a proof.
    if claims.get("cnf").is_some_and(|binding| !binding.is_null()) {
        return invalid("it is bound to a key, and this server takes only bearer tokens");
    }
    let is_early =
        |start: &Value| start.as_f64().is_none_or(|it| it > crate::now() as f64 + LEEWAY);
    if claims.get("nbf").is_some_and(is_early) {
        return invalid("it is not valid yet");
    }
    let mut principal = match (text("sub"), text("client_id")) {
        (Some(subject), _) => Principal::issued(issuer, subject),
        // A client that acts for itself. Its id may be of its own choice, so it is kept apart.
        (None, Some(client)) => Principal::issued(issuer, &format!("client_id:{client}")),
        (None, None) => return invalid("it names no subject"),
    };
    if let Some(expiry) = claims.get("exp") {
        let since = expiry.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let Some(expiry) = since.and_then(|since| UNIX_EPOCH.checked_add(since)) else {
            return invalid("its expiry is not a time");
        };
        principal = principal.with_expiry(expiry);
    }
    let scopes = texts(claims.get("scope").or(claims.get("scp"))).flat_map(str::split_whitespace);
    Ok(principal.with_scopes(scopes).with_claims(claims))
}

/// Whether the claims mark an ID token, a refresh token or a security event. An ID token's audience is a
/// client id, which some providers make a server's audience too.
fn is_for_another_use(claims: &JsonObject) -> bool {
    let mut kinds =
        ["token_type", "token_use", "typ"].iter().filter_map(|key| claims.get(*key)?.as_str());
    let is_other = |kind: &str| {
        let kind = kind.to_ascii_lowercase();
        matches!(&*kind, "id" | "id_token" | "logout" | "offline") || kind.starts_with("refresh")
    };
    kinds.any(is_other)
        || ["at_hash", "c_hash", "events"].iter().any(|key| claims.contains_key(*key))
}

/// A claim that may be one string or a list of them.
pub(super) fn texts(claim: Option<&Value>) -> impl Iterator<Item = &str> {
    let list = claim.and_then(Value::as_array).into_iter().flatten();
    claim.into_iter().chain(list).filter_map(Value::as_str)
}
