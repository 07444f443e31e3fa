//! Reads the messages of a server that gets their bytes or their ids slightly wrong.

use compere_types::jsonrpc::{Limits, Packet};
use compere_types::{RawJson, RequestId};
use serde_json::value::RawValue;

use super::Quirk;
use crate::Frame;
use crate::heavy::off_runtime_if_heavy;

/// JSON-RPC's code for an error of a server's own kind.
const SERVER_ERROR: i64 = -32000;
/// What Python's `json` writes for a float that JSON does not have.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// As [`Frame::read`], but an answer that is only slightly wrong is repaired. A tool that prints a file
/// in another encoding has run all the same.
pub async fn read_frame(frame: Frame, limits: Limits) -> Packet {
    let Frame::Whole(bytes) = frame else { return frame.parse(&limits) };
    off_runtime_if_heavy(bytes.len(), move || {
        let mut malformed = match Packet::parse(bytes.clone(), &limits) {
            Packet::One(Err(malformed)) => malformed,
            packet => return packet,
        };
        let mut changes = Vec::new();
        if let Err(error) = str::from_utf8(&bytes) {
            changes.push((Quirk::NotUnicode, error.to_string()));
        }
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if malformed.may_be_response {
            text = as_valid_json(text, &mut changes);
            match as_response(&text, &mut changes) {
                Envelope::Repaired(repaired) => text = repaired,
                Envelope::Unchanged => {}
                Envelope::OfAnotherKind => {
                    malformed.id = None;
                    malformed.may_be_response = false;
                    return Packet::One(Err(malformed));
                }
            }
        }
        if changes.is_empty() {
            return Packet::One(Err(malformed));
        }
        let repaired = Packet::parse(text.into(), &limits);
        if !matches!(repaired, Packet::One(Err(_))) {
            for (quirk, detail) in changes {
                quirk.report(detail);
            }
        }
        repaired
    })
    .await
}

/// `text` with null for each float that is no number, and with escapes for tabs and line ends in strings.
fn as_valid_json(text: String, changes: &mut Vec<(Quirk, String)>) -> String {
    let mut valid = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut rest = text.as_str();
    while let Some(character) = rest.chars().next() {
        if !is_in_string
            && let Some(after) = NOT_NUMBERS.iter().find_map(|it| rest.strip_prefix(it))
        {
            valid += "null";
            rest = after;
            continue;
        }
        match character {
            '\t' | '\r' | '\n' if is_in_string => valid.extend(character.escape_default()),
            _ => valid.push(character),
        }
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = is_in_string && character == '\\' && !is_escaped;
        rest = &rest[character.len_utf8()..];
    }
    if valid != text {
        changes
            .push((Quirk::NotJsonRpc, "NaN, Infinity, or a tab or a line end in a string".into()));
    }
    valid
}

enum Envelope {
    Unchanged,
    Repaired(String),
    /// Such as a line of a structured log, which happens to have an `id`.
    OfAnotherKind,
}

fn as_response(text: &str, changes: &mut Vec<(Quirk, String)>) -> Envelope {
    let json =
        serde_json::from_str::<&RawValue>(text).map(|json| RawJson::trusted(json.get().into()));
    let Ok(mut members) = json.and_then(|json| json.members()) else { return Envelope::Unchanged };
    let changes_before = changes.len();
    if members.get("jsonrpc").is_none() {
        if members.iter().any(|(key, _)| !["id", "result", "error"].contains(&key)) {
            // It is refused if it may be the answer, so that its call does not wait for another.
            let may_be_the_answer = members.get("result").is_some_and(RawJson::is_object);
            return if may_be_the_answer { Envelope::Unchanged } else { Envelope::OfAnotherKind };
        }
        members.insert("jsonrpc", "2.0");
        changes.push((Quirk::NotJsonRpc, "it has no `jsonrpc`".into()));
    }
    if let Some(Ok(mut error)) = members.get("error").map(RawJson::members)
        && error.get("code").is_none_or(|code| code.to_str().is_some())
    {
        let code = error.get_str("code").and_then(|text| text.parse().ok());
        error.insert("code", serde_json::Value::from(code.unwrap_or(SERVER_ERROR)));
        members.insert("error", error.to_json());
        changes.push((Quirk::NotJsonRpc, "an error's `code` is not a number".into()));
    }
    if changes.len() == changes_before {
        return Envelope::Unchanged;
    }
    Envelope::Repaired(members.to_json().as_str().into())
}

/// Whether `id` is one that a server has put on an error for want of the real one, as the Python SDK's
/// `"server-error"` is. Ask only where the error can be about just one call.
pub fn is_made_up(id: &RequestId) -> bool {
    let is_made_up = matches!(id, RequestId::String(text) if text.parse::<u64>().is_err());
    if is_made_up {
        Quirk::IdChanged.report(format_args!("an error has the id {id}"));
    }
    is_made_up
}

/// The id that a client sent, if `id` is that whole number as a string or with a fraction: `"2"`, `2.0`.
/// Ask only when no open call has `id` itself.
pub fn id_as_sent(id: &RequestId) -> Option<RequestId> {
    let number: u64 = match id {
        RequestId::String(text) => text.parse().ok()?,
        RequestId::Number(number) => number.to_string().strip_suffix(".0")?.parse().ok()?,
    };
    Quirk::IdChanged.report(format_args!("{number} came back as {id}"));
    Some(number.into())
}
