//! Has `null` reach an `Option<Option<T>>` as `Some(None)`. serde by itself reads it as `None`, which
//! is what it gives for a field that is absent. It also refuses a number that is too large for an `f32`.

use std::any::type_name;
use std::fmt;

use serde::de::value::UnitDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

/// What is inside the type called `name`, if that is an `Option`.
fn inside_option(name: &str) -> Option<&str> {
    name.strip_prefix(type_name::<Option<()>>().trim_end_matches("()>"))
}

/// Whether the type called `name` is an `Option`, and not of another.
pub(crate) fn is_single_option(name: &str) -> bool {
    inside_option(name).is_some_and(|inner| inside_option(inner).is_none())
}

/// Wraps a deserializer, and each part of serde's machinery that passes between it and a type.
pub(crate) struct KeepNull<T>(pub(crate) T);

macro_rules! forward_requests {
    ($($method:ident($($argument:ident: $ty:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $ty,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($argument,)* KeepNull(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for KeepNull<D> {
    type Error = D::Error;

    forward_requests! {
        deserialize_any() deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32()
        deserialize_i64() deserialize_i128() deserialize_u8() deserialize_u16() deserialize_u32()
        deserialize_u64() deserialize_u128() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! forward_values {
    ($($method:ident($($value:ident: $ty:ty)?))*) => {$(
        fn $method<E: Error>(self $(, $value: $ty)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    )*};
}

macro_rules! forward_parts {
    ($($method:ident($access:ident))*) => {$(
        fn $method<A: $access<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            self.0.$method(KeepNull(access))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for KeepNull<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        if inside_option(type_name::<V::Value>()).and_then(inside_option).is_some() {
            return self.0.visit_some(UnitDeserializer::new());
        }
        self.0.visit_none()
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<V::Value, E> {
        // serde would give infinity.
        if type_name::<V::Value>() == type_name::<f32>() && (value as f32).is_infinite() {
            return Err(E::custom(format_args!(
                "expected a number within ±{:e}, got {value:e}",
                f32::MAX
            )));
        }
        self.0.visit_f64(value)
    }

    // serde_json calls no others. The rest are passed to these by default.
    forward_values! {
        visit_unit() visit_bool(value: bool) visit_i64(value: i64) visit_i128(value: i128)
        visit_u64(value: u64) visit_u128(value: u128) visit_str(value: &str)
        visit_borrowed_str(value: &'de str) visit_string(value: String) visit_bytes(value: &[u8])
    }

    forward_parts! {
        visit_some(Deserializer) visit_newtype_struct(Deserializer) visit_seq(SeqAccess)
        visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for KeepNull<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(KeepNull(deserializer))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for KeepNull<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(KeepNull(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for KeepNull<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(KeepNull(seed))
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for KeepNull<A> {
    type Error = A::Error;
    type Variant = KeepNull<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, variant) = self.0.variant_seed(seed)?;
        Ok((name, KeepNull(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for KeepNull<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(KeepNull(seed))
    }

    forward_requests! {
        tuple_variant(length: usize)
        struct_variant(fields: &'static [&'static str])
    }
}
