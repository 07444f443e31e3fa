//! Deserialising, where serde and JSON Schema disagree or serde says too little.

use compere_types::{RawJson, TreeLimit, describe_json_error};
use serde::de::{DeserializeOwned, Deserializer, Error, Visitor};
use serde_json::Value;

use crate::Violation;

/// Deserialises `json`. An error names the path, and `30.0` counts as an integer, as it does in
/// JSON Schema.
pub fn decode<T: DeserializeOwned>(json: &RawJson) -> Result<T, Violation> {
    if let Ok(decoded) = json.decode() {
        return Ok(decoded);
    }
    let Ok(mut value) = json.decode_within::<Value>(TreeLimit::REQUEST) else {
        let mut text = serde_json::Deserializer::from_str(json.as_str());
        return serde_path_to_error::deserialize(&mut text).map_err(violation);
    };
    make_integers(&mut value);
    serde_path_to_error::deserialize(value).map_err(violation)
}

fn violation(error: serde_path_to_error::Error<serde_json::Error>) -> Violation {
    let path = error.path().to_string();
    let reason = describe_json_error(error.inner());
    let path = compere_types::excerpt(&path);
    Violation(if path == "." { reason } else { format!("{path}: {reason}") })
}

fn make_integers(value: &mut Value) {
    /// Past this, a float may not be the integer that was written.
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Number(number) => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT) {
                *number = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(members) => members.values_mut().for_each(make_integers),
        _ => {}
    }
}

/// The names of a struct's fields in the order that it declares them, which a schema's map of
/// properties does not keep. Empty if `T` is not a plain struct.
pub fn field_order<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Spy<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Spy<'_> {
        type Error = serde::de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    let _ = T::deserialize(Spy(&mut fields));
    fields
}
