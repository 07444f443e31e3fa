//! Answers of a provider's endpoints that are not in OAuth's form.

use compere_transport::tolerance::Quirk;
use compere_types::JsonObject;
use serde_json::Value;
use url::form_urlencoded;

use super::{Fields, is_meant_as_json};
use crate::fetch::Answer;

/// The fields of `answer`, which is JSON or else a form, as in OAuth's early drafts.
pub(crate) fn fields(answer: &Answer, document: &'static str) -> Option<Fields> {
    let quirk = Quirk::ProviderAnswerOdd;
    if let Some(fields) = Fields::of(answer, quirk, document) {
        return Some(fields);
    }
    let object = form(answer.body.trim_ascii())?;
    quirk.report(format_args!("{document} is a form, and not JSON"));
    Some(Fields { object, quirk, document })
}

/// Any text parses as a form. It counts as one only if it is encoded, and has a token or an error.
fn form(body: &[u8]) -> Option<JsonObject> {
    if !body.iter().all(|byte| byte.is_ascii_graphic() && !b"<\"".contains(byte)) {
        return None;
    }
    let mut object = JsonObject::new();
    for (name, value) in form_urlencoded::parse(body) {
        if object.insert(name.into(), value.into()).is_some() {
            return None;
        }
    }
    (object.contains_key("access_token") || object.contains_key("error")).then_some(object)
}

/// Whether `answer`, which has no OAuth error, is a refusal all the same. OAuth refuses with 400 or 401.
/// A page of markup may be a proxy's, and says nothing of what the provider thinks.
pub(crate) fn is_refusal(answer: &Answer, step: &str) -> bool {
    let status = answer.status.as_u16();
    if !matches!(status, 400 | 401) || is_page(answer) {
        return false;
    }
    Quirk::ProviderAnswerOdd
        .report(format_args!("{step} was refused with HTTP {status}, and no OAuth `error`"));
    true
}

/// The content type is no guide, since some frameworks label any text as HTML.
fn is_page(answer: &Answer) -> bool {
    answer.body.contains(&b'<') && !is_meant_as_json(answer)
}

/// The provider's own words in a refusal, under OAuth's name for them or a framework's.
pub(crate) fn explanation(fields: &Fields) -> Option<&str> {
    let nested = fields.object.get("error").and_then(Value::as_object);
    let object = nested.unwrap_or(&fields.object);
    let names = ["error_description", "message", "msg", "detail"];
    names.into_iter().find_map(|name| object.get(name)?.as_str())
}

/// The OAuth error. Anything but a string under that name is a framework's own.
pub(crate) fn error_code(fields: &Fields) -> Option<&str> {
    fields.object.get("error")?.as_str()
}
