//! A field that can be left out, cleared or set.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::marks;

/// An argument of an update: absent to leave a value as it is, `null` to clear it, or the new value.
///
/// It needs no attribute, as a parameter or as a field. `Option<Option<T>>` does the same, except
/// inside `#[serde(flatten)]` or a tagged enum, where serde hides a field's type.
///
/// ```
/// use compere_schema::Patch;
///
/// #[derive(serde::Deserialize)]
/// struct Update {
///     due: Patch<String>,
/// }
///
/// let mut due = Some("Friday".to_owned());
/// serde_json::from_str::<Update>("{}")?.due.apply_to(&mut due);
/// assert!(due.is_some());
/// serde_json::from_str::<Update>(r#"{"due":null}"#)?.due.apply_to(&mut due);
/// assert!(due.is_none());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Patch<T> {
    /// The key was left out.
    #[default]
    Absent,
    /// The key was `null`.
    Null,
    /// The key had this value.
    Set(T),
}

impl<T> Patch<T> {
    /// Whether the key was left out. To write such a field, give this to `skip_serializing_if`.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Leaves `value` as it is, clears it, or sets it.
    pub fn apply_to(self, value: &mut Option<T>) {
        match self {
            Self::Absent => {}
            Self::Null => *value = None,
            Self::Set(new) => *value = Some(new),
        }
    }

    /// The value, if one is set.
    pub fn into_value(self) -> Option<T> {
        match self {
            Self::Absent | Self::Null => None,
            Self::Set(value) => Some(value),
        }
    }

    /// Changes the value, if one is set.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Patch<U> {
        match self {
            Self::Absent => Patch::Absent,
            Self::Null => Patch::Null,
            Self::Set(value) => Patch::Set(change(value)),
        }
    }
}

impl<T: Serialize> Serialize for Patch<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Absent => Err(serde::ser::Error::custom(
                "an absent `Patch` would be read back as a null. Mark the field \
                 `#[serde(skip_serializing_if = \"Patch::is_absent\")]`",
            )),
            Self::Null => serializer.serialize_none(),
            Self::Set(value) => serializer.serialize_some(value),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    // For a missing field, serde answers a request for an option with `null`, and any other request
    // with an error that no visitor has seen. So this asks for a newtype.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let was_there = Cell::new(false);
        let read =
            deserializer.deserialize_newtype_struct("Patch", Present(&was_there, PhantomData));
        if read.is_err() && !was_there.get() { Ok(Self::Absent) } else { read }
    }
}

/// Reads a value, and notes that there was one.
struct Present<'a, T>(&'a Cell<bool>, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Present<'_, T> {
    type Value = Patch<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A format that has no newtypes has offered a value of another kind.
        self.0.set(true);
        f.write_str("a value or null")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Patch<T>, D::Error> {
        self.0.set(true);
        Ok(Option::deserialize(inner)?.map_or(Patch::Null, Patch::Set))
    }
}

impl<T: JsonSchema> JsonSchema for Patch<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Patch_of_{}", T::schema_name()).into()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("Patch<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<Option<T>>();
        if generator.contract().is_deserialize() {
            schema.insert(marks::KEEPS_NULL.into(), true.into());
        }
        schema
    }
}
