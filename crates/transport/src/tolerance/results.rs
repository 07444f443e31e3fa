//! Reads a result that has an odd part, by converting that part or leaving it out.
//!
//! A result that is right is decoded once, and costs nothing more. Repairs work on the text, since a
//! number that is out of range cannot even become a `Value`.

use compere_types::{
    CallToolResult, Content, JsonObject, RawJson, RawObject, TreeLimit, describe_json_error,
};
use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment};

use super::Quirk;

/// Each repair reads the whole text again, so all of them together may read this many bytes.
const MOST_WORK: usize = 64 << 20;
const MOST_REPAIRS: usize = 128;
/// What a caller asked for. To leave it out would make an unreadable result look like an empty one.
const PAYLOAD: [&str; 5] = ["blob", "content", "contents", "messages", "text"];

/// Decodes one of the protocol's results, or an item of a list, within `limit`.
///
/// # Errors
/// If a part that is required, or the text or data that was asked for, cannot be read.
pub fn decode<T: DeserializeOwned>(json: &RawJson, limit: TreeLimit) -> serde_json::Result<T> {
    limit.check(json.as_str())?;
    json.decode().or_else(|error| repair(json, MOST_WORK).ok_or(error))
}

/// Reads the result of a tool, which has run. A block that cannot be repaired is kept as
/// [`Content::Other`].
///
/// # Errors
/// If the result is past its [`TreeLimit`].
pub fn tool_result(mut members: RawObject) -> serde_json::Result<CallToolResult> {
    if let Ok(result) = CallToolResult::read(members.clone()) {
        return Ok(result);
    }
    let structured = members.remove("structuredContent");
    TreeLimit::RESULT.check(members.to_json().as_str())?;
    let content = members.remove("content").filter(|content| !content.is_null());
    if let Some(flag) = members.get("isError").filter(|flag| flag.decode::<bool>().is_err()) {
        Quirk::WrongType.report(format_args!("isError is {flag}"));
        // Whatever does not plainly say "no" must not pass for a success.
        let has_failed = !matches!(flag.as_str(), "0" | "\"false\"" | "\"False\"" | "\"\"");
        members.insert("isError", RawJson::encode(&has_failed)?);
    }
    let mut result: CallToolResult = decode(&members.to_json(), TreeLimit::RESULT)?;
    result.structured_content = structured.map(|json| json.detached());
    let blocks = match content {
        Some(list) if list.as_str().starts_with('[') => list.elements()?,
        Some(single) => {
            Quirk::WrongType.report("content is not a list");
            vec![single]
        }
        None => Vec::new(),
    };
    let work_for_each = MOST_WORK / blocks.len().max(1);
    result.content = blocks.iter().filter_map(|json| block(json, work_for_each)).collect();
    Ok(result)
}

fn block(json: &RawJson, work: usize) -> Option<Content> {
    let error = match json.decode() {
        Ok(block) => return Some(block),
        Err(error) => error,
    };
    if let Some(text) = json.to_str() {
        Quirk::WrongType.report("a block of content is a string");
        return Some(Content::text(text));
    }
    repair(json, work).or_else(|| {
        Quirk::PartLeftOut.report(format_args!("a block: {}", describe_json_error(&error)));
        json.decode::<JsonObject>().ok().map(Content::Other)
    })
}

/// Changes `json` until it decodes, and then reports what was changed.
fn repair<T: DeserializeOwned>(json: &RawJson, work: usize) -> Option<T> {
    let mut changes = Vec::new();
    let mut json = json.clone();
    if let Some(whole) = without_half_characters(json.as_str()) {
        changes.push((Quirk::NotUnicode, "half of a surrogate pair".to_owned()));
        json = RawJson::trusted(whole);
    }
    // The path that was last converted. If it fails again, it is left out.
    let mut converted = None;
    for _ in 0..(work / json.as_str().len().max(1)).clamp(3, MOST_REPAIRS) {
        let mut text = serde_json::Deserializer::from_str(json.as_str());
        let path = match serde_path_to_error::deserialize(&mut text) {
            Ok(value) => {
                for (quirk, detail) in changes {
                    quirk.report(detail);
                }
                return Some(value);
            }
            Err(error) => error.path().clone(),
        };
        let place = path.to_string();
        let steps: Vec<_> = path.iter().collect();
        let was_converted = converted.as_ref() == Some(&place);
        if let Some(reordered) = edit(&json, &steps, &with_tag_first) {
            json = reordered;
        } else if let Some(next) = edit(&json, &steps, &as_other_type).filter(|_| !was_converted) {
            json = next;
            changes.push((Quirk::WrongType, place.clone()));
            converted = Some(place);
        } else {
            json = without(&json, &path)?;
            changes.retain(|(_, earlier)| !was_converted || *earlier != place);
            changes.push((Quirk::PartLeftOut, place));
            converted = None;
        }
    }
    None
}

/// A union is read in place, so that an error has a path into it, only if its tag comes first.
fn with_tag_first(json: &RawJson) -> Option<RawJson> {
    let mut members = json.members().ok()?;
    if members.iter().next()?.0 == "type" {
        return None;
    }
    let tag = members.remove("type")?;
    let rest = members.iter().map(|(key, value)| (key, value.clone()));
    Some(RawObject::from_iter([("type", tag)].into_iter().chain(rest)).to_json())
}

/// The same value in the other form in which servers write it: a number in quotes or without them,
/// `"true"`, and PHP's `[]` for `{}`.
fn as_other_type(json: &RawJson) -> Option<RawJson> {
    let is_number = |text: &str| serde_json::from_str::<f64>(text).is_ok();
    match json.to_str() {
        Some(text) if text == "true" || text == "false" || is_number(&text) => {
            Some(RawJson::trusted(text.trim().into()))
        }
        None if is_number(json.as_str()) => Some(json.as_str().into()),
        None if json.is_empty_array() => Some(RawJson::empty_object()),
        _ => None,
    }
}

/// `json` without the part at `path`, if it can do without that.
fn without(json: &RawJson, path: &Path) -> Option<RawJson> {
    let steps: Vec<_> = path.iter().collect();
    let last_key = steps.iter().rev().find_map(|step| match step {
        Segment::Map { key } => Some(key.as_str()),
        _ => None,
    });
    if last_key.is_some_and(|key| PAYLOAD.contains(&key)) {
        return None;
    }
    let (last, parents) = steps.split_last()?;
    edit(json, parents, &|parent| match last {
        Segment::Map { key } => {
            let mut members = parent.members().ok()?;
            members.remove(key)?;
            Some(members.to_json())
        }
        Segment::Seq { index } => {
            let elements = parent.elements().ok()?.into_iter().enumerate();
            Some(elements.filter(|(place, _)| place != index).map(|(_, it)| it).collect())
        }
        _ => None,
    })
}

/// `json`, with what `change` makes of the part at `steps`.
fn edit(
    json: &RawJson,
    steps: &[&Segment],
    change: &dyn Fn(&RawJson) -> Option<RawJson>,
) -> Option<RawJson> {
    match steps {
        [] => change(json),
        [Segment::Map { key }, rest @ ..] => {
            let mut members = json.members().ok()?;
            let changed = edit(members.get(key)?, rest, change)?;
            members.insert(key.clone(), changed);
            Some(members.to_json())
        }
        [Segment::Seq { index }, rest @ ..] => {
            let mut elements = json.elements().ok()?;
            let element = elements.get_mut(*index)?;
            *element = edit(element, rest, change)?;
            Some(elements.into_iter().collect())
        }
        _ => None,
    }
}

/// `json` with U+FFFD for each escape that is half of a surrogate pair, if it has any. JavaScript's
/// `slice` leaves one when it cuts an emoji in two.
fn without_half_characters(json: &str) -> Option<String> {
    let unit_at = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::new();
    let mut has_any = false;
    let mut rest = json;
    while let Some(start) = rest.find('\\') {
        mended.push_str(&rest[..start]);
        rest = &rest[start..];
        let next_unit = rest.get(6..).and_then(unit_at);
        let (length, is_whole) = match (unit_at(rest), next_unit) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, true),
            (Some(0xD800..=0xDFFF), _) => (6, false),
            _ => (2, true),
        };
        let (escape, after) = rest.split_at_checked(length)?;
        mended.push_str(if is_whole { escape } else { "\\ufffd" });
        has_any |= !is_whole;
        rest = after;
    }
    has_any.then(|| mended + rest)
}
