//! The macros that give every protocol type the same shape, and the serde helpers that they share.

use serde::{Deserialize, Deserializer};

/// Declares a protocol struct: camelCase names, unset fields omitted, `_meta` and unknown fields
/// kept, a constructor for the required fields and a setter for each optional one.
///
/// A parameter is `impl Into<T>` unless the field says `as T`, which lets integer literals infer.
macro_rules! wire {
    (@param $ty:ty) => { impl Into<$ty> };
    (@param $ty:ty, $exact:ty) => { $exact };
    (@default $name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
    (@default $name:ident $($required:ident)+) => {};
    ($(
        $(#[$attr:meta])*
        pub struct $name:ident {
            $($(#[$required_attr:meta])* $required:ident: $required_ty:ty $(as $required_exact:ty)?,)*
        } $(optional {
            $(#[doc = $doc:literal] $(#[$optional_attr:meta])* $optional:ident: $optional_ty:ty $(as $optional_exact:ty)?,)*
        })?
    )*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$attr])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$required_attr])* pub $required: $required_ty,)*
            $($(
                #[doc = $doc]
                $(#[$optional_attr])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_ty>,
            )*)?
            /// The `_meta` object.
            #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
            pub meta: Option<$crate::JsonObject>,
            /// Fields that this release does not know.
            #[serde(flatten)]
            pub extra: $crate::JsonObject,
        }

        impl $name {
            /// Makes one from its required fields.
            pub fn new($($required: wire!(@param $required_ty $(, $required_exact)?)),*) -> Self {
                Self {
                    $($required: $required.into(),)*
                    $($($optional: None,)*)?
                    meta: None,
                    extra: $crate::JsonObject::new(),
                }
            }

            $($(
                #[doc = $doc]
                #[must_use]
                pub fn $optional(mut self, value: wire!(@param $optional_ty $(, $optional_exact)?)) -> Self {
                    self.$optional = Some(value.into());
                    self
                }
            )*)?

            /// Adds a key to `_meta`.
            #[must_use]
            pub fn meta(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
                self.meta.get_or_insert_default().insert(key.into(), value.into());
                self
            }
        }

        wire!(@default $name $($required)*);
    )*};
}

/// Declares a union told apart by `type`, with an `Other` variant that keeps unknown kinds.
///
/// serde's own tagged enums cannot keep unknown kinds, and lose floats when another crate turns on
/// serde_json's `arbitrary_precision`.
macro_rules! tagged {
    (
        $(#[$attr:meta])*
        pub enum $name:ident {
            $($(#[$variant_attr:meta])* $variant:ident($ty:ty) = $tag:literal,)*
        }
    ) => {
        $(#[$attr])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attr])* #[serde(rename = $tag)] $variant($ty),)*
            /// A kind that this release does not know, with its `type` field.
            #[serde(untagged)]
            Other($crate::JsonObject),
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut object = $crate::JsonObject::deserialize(deserializer)?;
                match object.get("type").and_then(serde_json::Value::as_str) {
                    $(Some($tag) => {
                        object.remove("type");
                        serde_json::from_value(object.into())
                            .map(Self::$variant)
                            .map_err(serde::de::Error::custom)
                    })*
                    _ => Ok(Self::Other(object)),
                }
            }
        }

        $(impl From<$ty> for $name {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

/// Reads a field whose `null` is a value, not an absence.
pub(crate) fn keep_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Reads `null` as the empty value.
pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads any number as a count. The specification reads a negative `ttlMs` as 0.
pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let number = Option::<serde_json::Number>::deserialize(deserializer)?;
    Ok(number.and_then(|number| number.as_u64().or(number.as_f64().map(|float| float as u64))))
}
