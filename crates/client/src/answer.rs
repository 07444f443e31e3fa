//! Puts a server's questions to the client's handlers. Both eras end up here.

use std::panic::AssertUnwindSafe;

use compere_types::jsonrpc::Request;
use compere_types::methods::{Method, Ping};
use compere_types::{
    ElicitAction, ErrorCode, ErrorObject, InputKind, InputRequest, ListRootsResult, RawJson,
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::builder::Settings;

pub(crate) async fn legacy_request(
    settings: &Settings,
    request: &Request,
) -> Result<RawJson, ErrorObject> {
    if request.method() == Ping::NAME {
        return Ok(RawJson::empty_object());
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
    let is_declared = question.lacking(&settings.capabilities).is_none();
    let unsupported =
        |what| ErrorObject::new(ErrorCode::METHOD_NOT_FOUND, format!("{what} not supported"));
    let unknown = ErrorObject::method_not_found(question.method(), None);
    match question.kind {
        InputKind::Elicit(params) => {
            let handler = settings.elicit.as_ref().filter(|_| is_declared);
            let handler = handler.ok_or_else(|| unsupported("Elicitation"))?;
            // A handler may pass the URL straight to a browser.
            let is_web = |url: &str| {
                url.split_once("://").is_some_and(|(scheme, _)| {
                    scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
                })
            };
            if params.is_url() && !params.url.as_deref().is_some_and(is_web) {
                return Err(ErrorObject::invalid_params(
                    "Invalid params: `url` must be an http or https URL",
                ));
            }
            let form = params.requested_schema.clone();
            let mut result = handler(*params).await?;
            match form.filter(|_| result.action == ElicitAction::Accept) {
                Some(form) => form.fill_defaults(result.content.get_or_insert_default()),
                None => result.content = None,
            }
            Ok(json!(result))
        }
        InputKind::Sample(params) => {
            let handler = settings.sample.as_ref().filter(|_| is_declared);
            Ok(json!(handler.ok_or_else(|| unsupported("Sampling"))?(*params).await?))
        }
        InputKind::Roots(_) => {
            let handler = settings.roots.as_ref().filter(|_| is_declared);
            Ok(json!(ListRootsResult::new(
                handler.ok_or_else(|| unsupported("List roots"))?(()).await?
            )))
        }
        _ => Err(unknown),
    }
}
