//! JSON that stays text, so that a message is read once and its parts share one buffer.

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
use serde::de::{DeserializeSeed, Expected, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::TreeLimit;

/// One well-formed JSON value, as text. Cloning it copies no bytes.
///
/// ```
/// use compere_types::RawJson;
///
/// let raw = RawJson::encode(&[1, 2])?;
/// assert_eq!(raw.as_str(), "[1,2]");
/// assert_eq!(raw.decode::<Vec<u8>>()?, [1, 2]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct RawJson(ByteString);

impl RawJson {
    /// `{}`.
    pub const fn empty_object() -> Self {
        Self(ByteString::from_static("{}"))
    }

    /// Serialises `value`.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(Self::trusted)
    }

    /// Takes text that the caller has built from well-formed parts, without reading it again.
    pub fn trusted(text: String) -> Self {
        Self(text.into())
    }

    /// `value` is a part of `source`, and one well-formed value.
    pub(crate) fn within(source: &ByteString, value: &str) -> Self {
        Self(source.slice_ref(value))
    }

    /// Deserialises the text. For a peer's, see [`decode_within`](Self::decode_within).
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn to_bytes(&self) -> bytes::Bytes {
        self.0.as_bytes().clone()
    }

    /// The string that this holds, if it is one.
    pub fn to_str(&self) -> Option<Cow<'_, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { self.decode().ok().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether this is `[]`, which PHP writes for `{}` too.
    pub fn is_empty_array(&self) -> bool {
        self.0.strip_prefix('[').is_some_and(|rest| rest.trim_start() == "]")
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    /// Splits an object into its members, which stay text.
    pub fn members(&self) -> serde_json::Result<RawObject> {
        Members(&self.0).deserialize(&mut serde_json::Deserializer::from_str(&self.0))
    }

    /// Splits an array into its elements, which stay text.
    pub fn elements(&self) -> serde_json::Result<Vec<Self>> {
        let elements: Vec<&RawValue> = self.decode_within(TreeLimit::LIST)?;
        Ok(elements.into_iter().map(|element| Self::within(&self.0, element.get())).collect())
    }

    /// A copy that does not keep the message that this came from in memory.
    #[must_use]
    pub fn detached(&self) -> Self {
        Self::trusted(self.as_str().to_owned())
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        Self::encode(value).expect("a `Value` always serialises")
    }
}

impl From<Value> for RawJson {
    fn from(value: Value) -> Self {
        Self::from(&value)
    }
}

impl From<&str> for RawJson {
    /// Makes a JSON string.
    fn from(text: &str) -> Self {
        Self::encode(text).expect("a string always serialises")
    }
}

impl FromIterator<Self> for RawJson {
    /// Makes a JSON array.
    fn from_iter<I: IntoIterator<Item = Self>>(elements: I) -> Self {
        let mut text = String::from('[');
        for (index, element) in elements.into_iter().enumerate() {
            text.extend([if index > 0 { "," } else { "" }, element.as_str()]);
        }
        Self::trusted(text + "]")
    }
}

impl PartialEq<Value> for RawJson {
    fn eq(&self, other: &Value) -> bool {
        self.decode::<Value>().is_ok_and(|value| value == *other)
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.decode::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    // Through `Value`, because `RawValue` cannot be read inside a user's tagged or flattened type.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

/// A JSON object whose values are still text. Of a repeated key, the last value counts.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RawObject(pub(crate) Vec<(ByteString, RawJson)>);

impl RawObject {
    /// The value of `key`. `null` reads as unset.
    pub fn get(&self, key: &str) -> Option<&RawJson> {
        let (_, value) = self.0.iter().rfind(|(name, _)| *name == *key)?;
        (!value.is_null()).then_some(value)
    }

    /// The value of `key`, if it is a string.
    pub fn get_str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.to_str()
    }

    /// Deserialises the value of `key`, if there is one.
    pub fn decode_key<'a, T: Deserialize<'a>>(
        &'a self,
        key: &str,
    ) -> serde_json::Result<Option<T>> {
        self.get(key).map(|value| value.decode_within(TreeLimit::REQUEST)).transpose()
    }

    /// Sets `key`. A key that is already there keeps its place.
    pub fn insert(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<RawJson>) {
        let key = match key.into() {
            Cow::Borrowed(key) => ByteString::from_static(key),
            Cow::Owned(key) => key.into(),
        };
        match self.0.iter().position(|(name, _)| *name == key) {
            Some(place) => {
                self.remove(&key);
                self.0.insert(place, (key, value.into()));
            }
            None => self.0.push((key, value.into())),
        }
    }

    /// Sets every key that `other` has.
    pub fn merge(&mut self, other: &Self) {
        self.0.retain(|(key, _)| other.0.iter().all(|(name, _)| name != key));
        self.0.extend_from_slice(&other.0);
    }

    /// Takes `key` out, and gives its value even if that is `null`.
    pub fn remove(&mut self, key: &str) -> Option<RawJson> {
        self.0.extract_if(.., |(name, _)| *name == *key).last().map(|(_, value)| value)
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawJson)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Joins the members into one text.
    pub fn to_json(&self) -> RawJson {
        let mut text = String::with_capacity(self.text_len());
        self.write(&mut text);
        RawJson::trusted(text)
    }

    /// About how many bytes its text has.
    pub fn text_len(&self) -> usize {
        2 + self.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>()
    }

    pub(crate) fn write(&self, out: &mut String) {
        out.push('{');
        for (index, (key, value)) in self.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            write_string(out, key);
            out.push(':');
            out.push_str(value.as_str());
        }
        out.push('}');
    }
}

impl<'a> FromIterator<(&'a str, RawJson)> for RawObject {
    fn from_iter<I: IntoIterator<Item = (&'a str, RawJson)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl fmt::Debug for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Of an object that is split. Each takes 64 bytes, however short it is.
pub(crate) const MOST_KEYS: usize = 16_384;

/// Refuses one more key for an object that is being split, and has `count` so far.
pub(crate) fn check_width<E: serde::de::Error>(count: usize) -> Result<(), E> {
    if count < MOST_KEYS {
        return Ok(());
    }
    Err(E::custom(format!("an object has more than {MOST_KEYS} keys")))
}

/// Appends `text` as a JSON string.
pub(crate) fn write_string(out: &mut String, text: &str) {
    out.push('"');
    out.extend(json_escape::escape_str(text));
    out.push('"');
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

impl Text<'_> {
    pub(crate) fn within(self, source: &ByteString) -> ByteString {
        match self.0 {
            Cow::Borrowed(text) => source.slice_ref(text),
            Cow::Owned(text) => text.into(),
        }
    }
}

/// Passes an empty array, which is how PHP writes an empty object.
pub(crate) fn expect_empty<'de, A: SeqAccess<'de>>(
    mut items: A,
    expected: &dyn Expected,
) -> Result<(), A::Error> {
    match items.next_element::<IgnoredAny>()? {
        None => Ok(()),
        Some(_) => Err(serde::de::Error::invalid_type(Unexpected::Seq, expected)),
    }
}

/// Reads an object out of the text that it holds. `null` and `[]` read as an empty one.
pub(crate) struct Members<'a>(pub(crate) &'a ByteString);

impl<'de> DeserializeSeed<'de> for Members<'de> {
    type Value = RawObject;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<RawObject, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = RawObject;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_none<E>(self) -> Result<RawObject, E> {
        Ok(RawObject::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<RawObject, D::Error> {
        // serde_json takes an object or an array for a struct, and nothing else.
        deserializer.deserialize_struct("", &[], self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<RawObject, A::Error> {
        expect_empty(items, &self).map(|()| RawObject::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawObject, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<Text<'de>, &RawValue>()? {
            check_width(members.len())?;
            members.push((key.within(self.0), RawJson::within(self.0, value.get())));
        }
        Ok(RawObject(members))
    }
}

/// Words a decoding error for the peer that caused it.
pub fn describe_json_error(error: &serde_json::Error) -> String {
    let text = error.to_string();
    if text.contains("surrogate") || text.contains("end of hex escape") {
        return format!(
            "a string holds half of a surrogate pair, such as an emoji cut in two; \
             send whole characters ({text})"
        );
    }
    crate::excerpt(&text).into_owned()
}
