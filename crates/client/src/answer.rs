//! Puts a server's questions to the client's handlers. Both eras end up here.

use std::panic::AssertUnwindSafe;

use compere_types::jsonrpc::{Request, Response};
use compere_types::methods::{Method, Ping};
use compere_types::{
    ElicitAction, ElicitParams, ElicitResult, ErrorCode, ErrorObject, InputKind, InputRequest,
    ListRootsResult, RawJson,
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::builder::{Handler, Settings};

/// How many questions a server may have open at once.
pub(crate) const MOST_QUESTIONS: usize = 1024;

/// The response to `request` if it is a ping, which needs no handler and so no handshake.
pub(crate) fn pong(request: &Request) -> Option<Response> {
    (request.method() == Ping::NAME).then(|| request.answer(Ok(RawJson::empty_object())))
}

pub(crate) async fn legacy_request(
    settings: &Settings,
    request: &Request,
) -> Result<RawJson, ErrorObject> {
    if let Some(pong) = pong(request) {
        return pong.outcome;
    }
    let question = InputRequest::decode(request.method(), Some(request.params.to_json()));
    let question = question.map_err(|error| ErrorObject::undecodable_params(&error))?;
    answer(settings, question).await.map(Into::into)
}

pub(crate) async fn answer(
    settings: &Settings,
    question: InputRequest,
) -> Result<Value, ErrorObject> {
    let outcome = AssertUnwindSafe(run_handler(settings, question)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(ErrorObject::internal("The client's handler panicked")))
}

async fn run_handler(settings: &Settings, question: InputRequest) -> Result<Value, ErrorObject> {
    let declared = &settings.capabilities;
    // Such as a URL to visit, for a client that has declared only forms.
    let check_details = match question.lacking(declared) {
        Some((name, _)) => Err(invalid(format!("{name} is not supported"))),
        None => Ok(()),
    };
    let unknown = ErrorObject::method_not_found(question.method(), None);
    match question.kind {
        InputKind::Elicit(params) => {
            let handler = offered(&settings.elicit, declared.has(&["elicitation"]), "Elicitation")?;
            check_details?;
            Ok(json!(elicit(handler, *params).await?))
        }
        InputKind::Sample(params) => {
            let handler = offered(&settings.sample, declared.has(&["sampling"]), "Sampling")?;
            check_details?;
            params.check().map_err(invalid)?;
            Ok(json!(handler(*params).await?))
        }
        InputKind::Roots(_) => {
            let handler = offered(&settings.roots, declared.has(&["roots"]), "List roots")?;
            let roots = handler(()).await?;
            if !roots.iter().all(|root| root.uri.starts_with("file://")) {
                return Err(ErrorObject::internal("The client's roots must be `file://` URIs"));
            }
            Ok(json!(ListRootsResult::new(roots)))
        }
        _ => Err(unknown),
    }
}

/// The handler of the questions called `what`, if the client has one and has declared it.
fn offered<'a, H>(
    handler: &'a Option<H>,
    is_declared: bool,
    what: &str,
) -> Result<&'a H, ErrorObject> {
    match handler {
        Some(handler) if is_declared => Ok(handler),
        _ => Err(ErrorObject::new(ErrorCode::METHOD_NOT_FOUND, format!("{what} not supported"))),
    }
}

fn invalid(reason: impl std::fmt::Display) -> ErrorObject {
    ErrorObject::invalid_params(format!("Invalid params: {reason}"))
}

async fn elicit(
    handler: &Handler<ElicitParams, ElicitResult>,
    params: ElicitParams,
) -> Result<ElicitResult, ErrorObject> {
    if !matches!(params.mode.as_deref(), None | Some("form" | "url")) {
        return Err(invalid(r#"`mode` must be "form" or "url""#));
    }
    // A handler may pass the URL straight to a browser.
    let is_web = |url: &str| {
        url.split_once("://").is_some_and(|(scheme, _)| {
            scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
        })
    };
    if !params.url.as_deref().map_or(!params.is_url(), is_web) {
        return Err(invalid("`url` must be an http or https URL"));
    }
    let form = params.requested_schema.clone();
    let mut result = handler(params).await?;
    match form {
        Some(form) if result.action == ElicitAction::Accept => {
            form.fill_defaults(result.content.get_or_insert_default())
        }
        _ => result.content = None,
    }
    Ok(result)
}
