//! Lets the validator walk a large text of many small parts where it lies.
//!
//! The usual index takes 32 bytes for each part, which is sixteen times the text of `[0,0,…]`. This one
//! has only where each array and object ends.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use compere_types::TreeLimit;
use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, cmp};
use serde_json::{Number, Value};

use crate::Violation;

/// Whether the usual index of `json` would be large, and larger than a few times the text.
pub(crate) fn is_dense(json: &str) -> bool {
    let count = |mark| memchr::memchr_iter(mark, json.as_bytes()).count();
    json.len() > 128 << 10 && count(b',') + count(b'[') + count(b'{') > json.len() / 32
}

#[derive(Debug)]
pub(crate) struct Dense;

impl Json for Dense {
    type Node<'a> = Part<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, act: impl FnOnce(Part<'_>) -> T) -> T {
        let text = Value::from(string).to_string();
        act(Document { text: &text, containers: Vec::new() }.root())
    }
}

pub(crate) struct Document<'a> {
    text: &'a str,
    /// The start and the end of each array and object, by its start.
    containers: Vec<(u32, u32)>,
}

impl<'a> Document<'a> {
    /// `text` is JSON. A repeated key is refused, since a decoder would see only one of its values.
    pub(crate) fn new(text: &'a str) -> Result<Self, Violation> {
        if u32::try_from(text.len()).is_err() {
            return Err(Violation("expected less than 4 GiB".into()));
        }
        let (mut containers, mut open, mut at) = (Vec::new(), Vec::new(), 0);
        while let Some(byte) = text.as_bytes().get(at) {
            match byte {
                b'"' => at = end_of_string(text, at) - 1,
                b'[' | b'{' => {
                    open.push(containers.len());
                    containers.push((at as u32, text.len() as u32));
                }
                b']' | b'}' => {
                    if let Some(index) = open.pop() {
                        containers[index].1 = at as u32 + 1;
                    }
                }
                _ => {}
            }
            at += 1;
        }
        containers.shrink_to_fit();
        let document = Self { text, containers };
        let hasher = RandomState::new();
        let parts = document.containers.iter().map(|(start, _)| document.part_at(*start as usize));
        for object in parts.filter_map(|part| part.as_object()) {
            if !are_distinct(object.members().map(|(key, _)| hasher.hash_one(key))) {
                return Err(Violation("an object has the same key twice".into()));
            }
        }
        Ok(document)
    }

    pub(crate) fn root(&self) -> Part<'_> {
        self.part_at(self.text.len() - self.text.trim_start().len())
    }

    fn part_at(&self, start: usize) -> Part<'_> {
        let rest = self.text.get(start..).unwrap_or_default();
        let end = match rest.bytes().next() {
            Some(b'"') => end_of_string(self.text, start),
            Some(b'[' | b'{') => {
                let index = self.containers.partition_point(|(at, _)| (*at as usize) < start);
                self.containers.get(index).map_or(self.text.len(), |(_, end)| *end as usize)
            }
            _ => start + rest.find([',', ']', '}', ' ', '\t', '\r', '\n']).unwrap_or(rest.len()),
        };
        Part { document: self, start, text: self.text.get(start..end).unwrap_or_default() }
    }
}

fn end_of_string(text: &str, start: usize) -> usize {
    let mut at = start + 1;
    while let Some(byte) = text.as_bytes().get(at) {
        at += if *byte == b'\\' { 2 } else { 1 };
        if *byte == b'"' {
            break;
        }
    }
    at
}

/// The hashes have a random key and 64 bits, so two that are equal are of equal things.
fn are_distinct(hashes: impl Iterator<Item = u64>) -> bool {
    let mut seen = std::collections::HashSet::new();
    hashes.into_iter().all(|hash| seen.insert(hash))
}

/// A whole number hashes as an integer however it is written, so `1` and `1.0` are equal and no digit
/// of a long one is lost.
fn hash_number(text: &str, hasher: &RandomState) -> u64 {
    if let Ok(integer) = text.parse::<i128>() {
        return hasher.hash_one(integer);
    }
    let float = text.parse::<f64>().unwrap_or_default();
    if float.fract() == 0.0 && float.abs() < 1e38 {
        hasher.hash_one(float as i128)
    } else {
        hasher.hash_one(("float", float.to_bits()))
    }
}

/// One value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    document: &'a Document<'a>,
    start: usize,
    text: &'a str,
}

impl<'a> Part<'a> {
    fn children(self) -> Children<'a> {
        Children { document: self.document, at: self.start + 1 }
    }

    fn to_tree(self) -> Option<Value> {
        TreeLimit::REQUEST.check(self.text).ok()?;
        serde_json::from_str(self.text).ok()
    }

    /// The same for values that JSON Schema counts as equal.
    fn hash(self, hasher: &RandomState) -> u64 {
        match self.json_type() {
            JsonType::Object => {
                let hash = |(key, value): (_, Self)| hasher.hash_one((key, value.hash(hasher)));
                self.members().map(hash).fold(1, u64::wrapping_add)
            }
            JsonType::Array => {
                self.children().fold(2, |hash, item| hasher.hash_one((hash, item.hash(hasher))))
            }
            JsonType::String => hasher.hash_one(self.as_string()),
            JsonType::Number => hash_number(self.text, hasher),
            _ => hasher.hash_one(self.text),
        }
    }
}

impl<'a> Node<'a, Dense> for Part<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    fn as_object(&self) -> Option<Self> {
        self.text.starts_with('{').then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        self.text.starts_with('[').then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let inside = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') {
            serde_json::from_str(self.text).ok().map(Cow::Owned)
        } else {
            Some(inside.into())
        }
    }

    fn as_number(&self) -> Option<Number> {
        (self.json_type() == JsonType::Number).then(|| self.text.parse().ok())?
    }

    fn as_boolean(&self) -> Option<bool> {
        self.text.parse().ok()
    }

    fn is_null(&self) -> bool {
        self.text == "null"
    }

    fn json_type(&self) -> JsonType {
        match self.text.bytes().next() {
            Some(b'{') => JsonType::Object,
            Some(b'[') => JsonType::Array,
            Some(b'"') => JsonType::String,
            Some(b't' | b'f') => JsonType::Boolean,
            Some(b'n') => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        let is_container = matches!(self.json_type(), JsonType::Object | JsonType::Array);
        is_container == (expected.is_object() || expected.is_array())
            && self.to_tree().is_some_and(|value| cmp::equal(&value, expected))
    }

    /// Only errors use this, and a dense text is not asked for any.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(self.to_tree().unwrap_or_default())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.text.as_ptr().addr()))
    }
}

impl<'a> Object<'a, Dense> for Part<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.children().count() / 2
    }

    fn get(&self, key: &String) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn members(&self) -> Members<'a> {
        Members(self.children())
    }
}

impl<'a> Array<'a, Dense> for Part<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.children().count()
    }

    fn elements(&self) -> Children<'a> {
        self.children()
    }

    fn is_unique(&self) -> bool {
        let hasher = RandomState::new();
        are_distinct(self.children().map(|item| item.hash(&hasher)))
    }
}

/// The items of an array, or the keys and the values of an object in turn.
pub(crate) struct Children<'a> {
    document: &'a Document<'a>,
    at: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Part<'a>;

    fn next(&mut self) -> Option<Part<'a>> {
        let rest = self.document.text.as_bytes().get(self.at..)?;
        let is_between = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b':');
        let child = self.document.part_at(self.at + rest.iter().position(|it| !is_between(it))?);
        self.at = child.start + child.text.len();
        // At the closing bracket there is no text.
        (!child.text.is_empty()).then_some(child)
    }
}

pub(crate) struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Part<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_string().unwrap_or_default(), self.0.next()?))
    }
}
