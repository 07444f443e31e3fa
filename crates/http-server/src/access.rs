//! What a caller's rights mean for a response: a 403 for missing scopes, and an end to streams that
//! outlast their token.

use std::collections::BTreeSet;
use std::time::SystemTime;

use compere_server::{Event, RequestContext, StreamItem};
use compere_types::jsonrpc::Message;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;

use crate::respond::{Response, json};

/// The 403 of RFC 6750, if every call in `answer` was refused for its scopes. A client sends the whole
/// request again after that, so a batch of which any part ran must not get one.
pub(crate) fn challenge(answer: &Event) -> Option<Response> {
    let responses = match answer {
        Event::Message(Message::Response(response)) => std::slice::from_ref(response),
        Event::Batch(responses) => responses,
        _ => return None,
    };
    let mut scopes = BTreeSet::new();
    for response in responses {
        scopes.extend(response.outcome.as_ref().err()?.required_scopes()?);
    }
    let scopes = Vec::from_iter(scopes).join(" ");
    let header = format!(r#"Bearer error="insufficient_scope", scope="{scopes}""#);
    let mut response = json(StatusCode::FORBIDDEN, answer.encode()?);
    response.headers_mut().insert(WWW_AUTHENTICATE, header.try_into().ok()?);
    Some(response)
}

/// When the caller's token expires.
pub(crate) fn expiry(context: &RequestContext) -> Option<SystemTime> {
    context.principal()?.expires_at()
}

/// Cuts `items` off at `expiry`. A stream gets no result then, which would tell the client not to
/// come back.
pub(crate) fn until(
    expiry: Option<SystemTime>,
    items: BoxStream<'static, StreamItem>,
) -> BoxStream<'static, StreamItem> {
    let Some(expiry) = expiry else { return items };
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    items.take_until(tokio::time::sleep(left)).boxed()
}
