//! The HTTP headers that repeat parts of a request, as both sides must read them.
//!
//! ```
//! use compere_types::headers::{decode_value, encode_value};
//!
//! assert_eq!(encode_value("us-west1"), "us-west1");
//! assert_eq!(encode_value("two\nlines"), "=?base64?dHdvCmxpbmVz?=");
//! assert_eq!(decode_value(b"=?base64?dHdvCmxpbmVz?=").unwrap(), "two\nlines");
//! ```

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{JsonObject, RawJson};

/// Names the revision.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// Repeats the method.
pub const METHOD: &str = "mcp-method";
/// Repeats the name of the tool or prompt, or the URI of the resource.
pub const NAME: &str = "mcp-name";
/// Names a legacy session.
pub const SESSION_ID: &str = "mcp-session-id";
/// Names the last event that a legacy client saw.
pub const LAST_EVENT_ID: &str = "last-event-id";

const ANNOTATION: &str = "x-mcp-header";
const OPEN: &str = "=?base64?";
const CLOSE: &str = "?=";
/// Servers take about a hundred headers in all.
const MOST_MARKS: usize = 64;
const LONGEST_MARK: usize = 1024;
/// The largest integer that JavaScript holds exactly.
const LARGEST_SAFE: f64 = 9_007_199_254_740_991.0;

/// Makes any text safe as a header value.
pub fn encode_value(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with(OPEN) && text.ends_with(CLOSE));
    if is_plain {
        text.into()
    } else {
        [OPEN, &BASE64_STANDARD.encode(text), CLOSE].concat().into()
    }
}

/// The text that a header value stands for, unless it has bad characters or bad Base64.
pub fn decode_value(value: &[u8]) -> Option<Cow<'_, str>> {
    if !value.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t')) {
        return None;
    }
    let text = str::from_utf8(value).ok()?.trim();
    match text.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(text.into()),
    }
}

/// An argument that a tool's schema marks with `x-mcp-header`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MirroredParam {
    header: String,
    path: Vec<String>,
}

impl MirroredParam {
    /// The marked arguments of an input schema, or the rule that a mark breaks.
    pub fn all_in(schema: &JsonObject) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        collect(schema, Some(&mut Vec::new()), &mut found)?;
        found.sort_by(|a, b| a.header.cmp(&b.header));
        match found.windows(2).find(|pair| pair[0].header == pair[1].header) {
            Some(pair) => Err(format!("two arguments have the header {}", pair[0].header)),
            None => Ok(found),
        }
    }

    /// The header's name, in lower case.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// The text that the header must stand for, or `None` if it must be absent.
    pub fn expected(&self, arguments: &RawJson) -> Option<String> {
        match self.argument(arguments)? {
            Value::String(text) => Some(text),
            Value::Number(number) => Some(match whole(number.as_f64()?) {
                Some(integer) => integer.to_string(),
                None => number.to_string(),
            }),
            Value::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    /// Whether the decoded `header` agrees with `arguments`. Integers compare as numbers.
    pub fn agrees(&self, header: Option<&str>, arguments: &RawJson) -> bool {
        let expected = self.expected(arguments);
        let as_integer = || Some(whole(header?.parse().ok()?)?.to_string());
        expected.as_deref() == header
            || matches!(self.argument(arguments), Some(Value::Number(_)))
                && as_integer() == expected
    }

    fn argument(&self, arguments: &RawJson) -> Option<Value> {
        let step = |value: RawJson, key: &String| {
            // A server unpacks an object that came inside a string, so a header must cover that too.
            let object = value.to_str().map_or(value.clone(), |text| RawJson::trusted(text.into()));
            object.members().ok()?.get(key).cloned()
        };
        let argument = self.path.iter().try_fold(arguments.clone(), step)?;
        crate::TreeLimit::REQUEST.check(argument.as_str()).ok()?;
        crate::read_untrusted(argument.as_str().as_bytes()).ok()
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() <= LARGEST_SAFE).then_some(number as i64)
}

/// `path` is `None` once the way from the root has passed through anything but `properties`.
fn collect<'a>(
    schema: &'a JsonObject,
    mut path: Option<&mut Vec<&'a str>>,
    found: &mut Vec<MirroredParam>,
) -> Result<(), String> {
    if let Some(mark) = schema.get(ANNOTATION) {
        if found.len() == MOST_MARKS {
            return Err(format!("more than {MOST_MARKS} arguments have {ANNOTATION}"));
        }
        found.push(marked(schema, mark, path.as_deref().map(Vec::as_slice))?);
    }
    for (keyword, value) in schema {
        let children: Vec<(Option<&String>, &Value)> = match (keyword.as_str(), value) {
            ("const" | "default" | "enum" | "examples", _) => continue,
            ("properties", Value::Object(map)) => map.iter().map(|(k, v)| (Some(k), v)).collect(),
            (
                "$defs" | "definitions" | "patternProperties" | "dependentSchemas",
                Value::Object(map),
            ) => map.values().map(|child| (None, child)).collect(),
            (_, Value::Array(list)) => list.iter().map(|child| (None, child)).collect(),
            _ => vec![(None, value)],
        };
        for (key, child) in children {
            let Some(child) = child.as_object() else { continue };
            match path.as_deref_mut().zip(key) {
                Some((path, key)) => {
                    path.push(key);
                    collect(child, Some(path), found)?;
                    path.pop();
                }
                None => collect(child, None, found)?,
            }
        }
    }
    Ok(())
}

fn marked(
    schema: &JsonObject,
    mark: &Value,
    path: Option<&[&str]>,
) -> Result<MirroredParam, String> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let Some(name) = mark.as_str().filter(|name| !name.is_empty() && name.bytes().all(is_token))
    else {
        return Err(format!("{ANNOTATION} {mark} is not a valid header name"));
    };
    let Some(path) = path.filter(|path| !path.is_empty()) else {
        return Err(format!("{ANNOTATION} {mark} must be reached through `properties` alone"));
    };
    if name.len() + path.iter().map(|key| key.len()).sum::<usize>() > LONGEST_MARK {
        return Err(format!("an {ANNOTATION} and its path have more than {LONGEST_MARK} bytes"));
    }
    let is_primitive =
        |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    let fits = match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().all(|kind| is_primitive(kind) || kind == "null"),
        kind => kind.is_some_and(is_primitive),
    };
    if !fits {
        return Err(format!("{ANNOTATION} {mark} must be on a string, an integer or a boolean"));
    }
    let header = format!("mcp-param-{}", name.to_ascii_lowercase());
    Ok(MirroredParam { header, path: path.iter().map(|&key| key.into()).collect() })
}
