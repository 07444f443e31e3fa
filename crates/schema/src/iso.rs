//! The types of the `time` crate, which have no schema of their own, as ISO 8601 text.

use std::borrow::Cow;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use time::format_description::well_known::{Iso8601, Rfc3339};
use time::macros::format_description;
use time::{Date, OffsetDateTime, PrimitiveDateTime, Time, UtcDateTime};

use crate::Patch;
use crate::parameter::{Parameter, Sent};

/// A `Date`, `Time`, `PrimitiveDateTime`, `OffsetDateTime` or `UtcDateTime` of the `time` crate, as a
/// field of a struct. A handler's plain parameter needs no such wrapper.
///
/// ```
/// use compere_schema::Iso;
///
/// let Iso(day): Iso<time::Date> = serde_json::from_str(r#""2026-03-01""#)?;
/// assert_eq!(day.month(), time::Month::March);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Iso<T>(pub T);

impl<T> Deref for Iso<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

macro_rules! as_text {
    ($($ty:ident: $format:literal, writes $writes:expr;)*) => {$(
        impl Serialize for Iso<$ty> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0.format($writes).map_err(ser::Error::custom)?)
            }
        }

        impl<'de> Deserialize<'de> for Iso<$ty> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                $ty::parse(&text, &Iso8601::PARSING).map(Self).map_err(de::Error::custom)
            }
        }

        impl JsonSchema for Iso<$ty> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($ty).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "format": $format })
            }
        }

        impl Sent<true> for $ty {
            type As = Iso<Self>;

            fn from_sent(sent: Iso<Self>) -> Self {
                sent.0
            }
        }
    )*};
}

as_text! {
    Date: "date", writes &Iso8601::DATE;
    Time: "partial-time", writes format_description!("[hour]:[minute]:[second].[subsecond]");
    PrimitiveDateTime: "partial-date-time", writes &Iso8601::DATE_TIME;
    OffsetDateTime: "date-time", writes &Rfc3339;
    UtcDateTime: "date-time", writes &Rfc3339;
}

impl<T: Sent<true>> Parameter<T> {
    /// Takes the place of the constant of `NotWrapped`.
    pub const IS_WRAPPED: bool = true;
}

impl<T: Sent<true>> Sent<true> for Option<T> {
    type As = Option<T::As>;

    fn from_sent(sent: Self::As) -> Self {
        sent.map(T::from_sent)
    }
}

impl<T: Sent<true>> Sent<true> for Patch<T> {
    type As = Patch<T::As>;

    fn from_sent(sent: Self::As) -> Self {
        sent.map(T::from_sent)
    }
}

impl<T: Sent<true>> Sent<true> for Vec<T> {
    type As = Vec<T::As>;

    fn from_sent(sent: Self::As) -> Self {
        sent.into_iter().map(T::from_sent).collect()
    }
}
