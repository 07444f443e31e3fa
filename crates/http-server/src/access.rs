//! What a caller's rights mean for a response: a 403 for missing scopes, and an end to streams that
//! outlast their token.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::SystemTime;

use compere_types::jsonrpc;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use http_body::Body as _;

use crate::Body;
use crate::builder::Settings;
use crate::request::Head;
use crate::respond::{Response, json};

/// The 403 of RFC 6750, if every call was refused for its scopes. A client sends the whole request
/// again after that, so a batch of which any part ran must not get one.
pub(crate) fn challenge(responses: &[jsonrpc::Response], is_batch: bool) -> Option<Response> {
    let mut scopes = BTreeSet::new();
    for response in responses {
        scopes.extend(response.outcome.as_ref().err()?.required_scopes()?);
    }
    let first = responses.first()?;
    let scopes = Vec::from_iter(scopes).join(" ");
    let header = format!(r#"Bearer error="insufficient_scope", scope="{scopes}""#);
    let body = if is_batch { jsonrpc::Response::encode_batch(responses) } else { first.encode() };
    let mut response = json(StatusCode::FORBIDDEN, body);
    response.headers_mut().insert(WWW_AUTHENTICATE, header.try_into().ok()?);
    Some(response)
}

pub(crate) fn expiry(head: &Head) -> Option<SystemTime> {
    head.principal()?.expires_at()
}

/// Cuts `stream` off at `expiry`. It gets no result, which would tell the client not to come back.
pub(crate) fn until(expiry: Option<SystemTime>, settings: &Settings, stream: Response) -> Response {
    let Some(expiry) = expiry else { return stream };
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    stream.map(|mut body| {
        let events = stream::poll_fn(move |context| {
            let frame = ready!(Pin::new(&mut body).poll_frame(context));
            Poll::Ready(frame.and_then(|frame| frame.ok()?.into_data().ok()))
        });
        Body::events(events.take_until(tokio::time::sleep(left)), settings.keep_alive)
    })
}
