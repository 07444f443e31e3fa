//! Modern requests: the headers must agree with the body, and a disconnect cancels the call.

use compere_server::adapter;
use compere_types::headers::{self, decode_value};
use compere_types::jsonrpc::Request;
use compere_types::methods::{CallTool, Listen, Method};
use compere_types::{ErrorCode, ErrorObject, ProtocolVersion, RawJson, excerpt};
use futures_util::{StreamExt, stream};
use http::StatusCode;

use crate::access;
use crate::request::Head;
use crate::respond::{Outcome, Refusal, Start, accepted, json, plain_stream, start};
use crate::service::Shared;

pub(crate) async fn call(shared: &Shared, head: Head, request: Request) -> Outcome {
    check_headers(shared, &head, &request)
        .map_err(|refusal| refusal.with_id(Some(request.id.clone())))?;
    let is_listen = request.method() == Listen::NAME;
    if is_listen && !head.accepts.events {
        return Err(Refusal::not_acceptable().with_id(Some(request.id)));
    }
    let expiry = is_listen.then(|| access::expiry(&head)).flatten();
    if is_listen {
        shared.check_open().map_err(|refusal| refusal.with_id(Some(request.id.clone())))?;
    }
    let mut running = adapter::call_modern(&shared.server, request, head.envelope);
    let was_refused = !running.is_working();
    let may_stream = is_listen || shared.settings.may_stream(head.accepts);
    // An error's status says more than its form, so even a client that takes only streams gets it.
    let responses = match start(&shared.settings, may_stream, &mut running).await {
        Start::Streaming(first) => {
            let stream = plain_stream(&shared.settings, stream::iter(first).chain(running));
            return Ok(access::until(expiry, &shared.settings, stream));
        }
        Start::Done(responses) => responses,
    };
    if let Some(challenge) = access::challenge(&responses, false) {
        return Ok(challenge);
    }
    let Some(response) = responses.into_iter().next() else { return Ok(accepted()) };
    let status = match &response.outcome {
        Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        Err(error) if was_refused || error.code.is_modern() => StatusCode::BAD_REQUEST,
        _ if !head.accepts.json => {
            let only = adapter::Event::Message(response.into());
            return Ok(plain_stream(&shared.settings, stream::iter([only])));
        }
        _ => StatusCode::OK,
    };
    Ok(json(status, &response))
}

/// Refuses a version header that names no revision which is served.
pub(crate) fn check_version_header(shared: &Shared, head: &Head) -> Result<(), Refusal> {
    let served = shared.server.protocol_versions();
    match head.text(headers::PROTOCOL_VERSION)? {
        Some(name) if !ProtocolVersion::named(name).is_some_and(|known| served.contains(known)) => {
            Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                ErrorObject::unsupported_version(name, served),
            ))
        }
        _ => Ok(()),
    }
}

/// A proxy may route or authorise by these headers, so each must say what the body says.
fn check_headers(shared: &Shared, head: &Head, request: &Request) -> Result<(), Refusal> {
    // Without a version in the body, the adapter refuses the request for that.
    let Some(version) = request.declared_version() else {
        return check_version_header(shared, head);
    };
    agree(headers::PROTOCOL_VERSION, head.text(headers::PROTOCOL_VERSION)?, &version)?;
    check_version_header(shared, head)?;
    agree(headers::METHOD, head.text(headers::METHOD)?, request.method())?;

    let fields = &request.params.fields;
    let Some(name) = shared.server.name_param(request.method()).and_then(|key| fields.get_str(key))
    else {
        return Ok(());
    };
    agree(headers::NAME, decoded(head, headers::NAME)?.as_deref(), &name)?;
    if request.method() != CallTool::NAME {
        return Ok(());
    }
    let none = RawJson::empty_object();
    let arguments = fields.get("arguments").unwrap_or(&none);
    for param in shared.server.mirrored_params(&name).as_deref().unwrap_or_default() {
        let sent = decoded(head, param.header())?;
        if !param.agrees(sent.as_deref(), arguments) {
            return Err(disagreement(
                param.header(),
                sent.as_deref(),
                param.expected(arguments).as_deref(),
            ));
        }
    }
    Ok(())
}

fn decoded<'a>(head: &'a Head, name: &str) -> Result<Option<std::borrow::Cow<'a, str>>, Refusal> {
    let bad = || {
        Refusal::mismatch(format_args!("{name} must be visible ASCII, or valid `=?base64?..?=`"))
    };
    head.single(name)?.map(|value| decode_value(value).ok_or_else(bad)).transpose()
}

fn agree(name: &str, header: Option<&str>, body: &str) -> Result<(), Refusal> {
    if header == Some(body) { Ok(()) } else { Err(disagreement(name, header, Some(body))) }
}

fn disagreement(name: &str, header: Option<&str>, body: Option<&str>) -> Refusal {
    let show =
        |value: Option<&str>| value.map_or("missing".into(), |text| format!("'{}'", excerpt(text)));
    Refusal::mismatch(format_args!(
        "{name} is {}, but in the body it is {}",
        show(header),
        show(body)
    ))
}
