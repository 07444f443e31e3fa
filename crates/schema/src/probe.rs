//! Asks a type's `Deserialize` what its schema does not say: its aliases, and the types of its fields.
//!
//! The probe feeds the type one key at each level of a path, notes what the type asks for at the
//! last, and then fails.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::value::{Error, StrDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

/// One step from a value to a part of it.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// To a field, the value of a map, or the content of a variant.
    Key(&'a str),
    /// To an item of a list.
    Item,
}

/// What the type at the end of a path said of the last key.
#[derive(Default)]
pub(crate) struct Finding {
    /// The names of all its fields or variants, with their aliases. Where serde keeps the input for
    /// later, as for `flatten` or a tagged enum, there are none.
    pub(crate) names: &'static [&'static str],
    /// The same for all the names of one field or variant.
    pub(crate) identity: Option<u64>,
    /// The name of the type that the key's value is read as.
    pub(crate) value_type: &'static str,
}

pub(crate) fn probe<T: DeserializeOwned>(path: &[Step<'_>]) -> Finding {
    let finding = RefCell::default();
    let _ = T::deserialize(Probe { path, finding: &finding });
    finding.into_inner()
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [Step<'a>],
    finding: &'a RefCell<Finding>,
}

fn stop<T>() -> Result<T, Error> {
    Err(de::Error::custom("the probe has ended"))
}

impl Probe<'_> {
    fn note(self, write: impl FnOnce(&mut Finding)) {
        if self.path.len() == 1 {
            write(&mut self.finding.borrow_mut());
        }
    }

    fn key<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let Some(Step::Key(name)) = self.path.first() else { return stop() };
        let key = seed.deserialize(StrDeserializer::new(name))?;
        let mut hasher = DefaultHasher::new();
        std::mem::discriminant(&key).hash(&mut hasher);
        self.note(|finding| finding.identity = Some(hasher.finish()));
        Ok(key)
    }

    fn value<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.note(|finding| finding.value_type = std::any::type_name::<S::Value>());
        seed.deserialize(self.further()?)
    }

    fn further(self) -> Result<Self, Error> {
        match self.path {
            [_, path @ ..] if !path.is_empty() => Ok(Self { path, ..self }),
            _ => stop(),
        }
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.path.first() {
            Some(Step::Key(_)) => visitor.visit_map(self),
            Some(Step::Item) => visitor.visit_seq(self),
            None => stop(),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(|finding| finding.names = fields);
        visitor.visit_map(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(|finding| finding.names = variants);
        visitor.visit_enum(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}

// Every value ends in an error, so no type asks for a second key or item.
impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.key(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value(seed).and_then(|_| stop())
    }
}

impl<'de> SeqAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.value(seed).and_then(|_| stop())
    }
}

impl<'de> EnumAccess<'de> for Probe<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((self.key(seed)?, self))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        stop()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.value(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Error> {
        stop()
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.further()?.deserialize_struct("", fields, visitor)
    }
}
