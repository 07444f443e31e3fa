//! Tells whether two JSON texts hold the same value, without rounding a number to find out.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The nesting at which serde_json gives up. A deeper text stands for itself.
const DEEPEST: usize = 127;

/// A text that is equal for equal JSON values, whatever their key order, escapes and white space,
/// and however a number is spelt. Sealed state depends on it, so it must never change.
///
/// ```
/// use compere_schema::canonical;
///
/// assert_eq!(canonical(r#"{"a":30.0,"b":1e2}"#), canonical(r#"{ "b": 100, "a": 30 }"#));
/// assert_ne!(canonical("100000000000000000000001"), canonical("100000000000000000000002"));
/// ```
pub fn canonical(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    match serde_json::from_str(json).and_then(|value| write(&mut text, value, 0)) {
        Ok(()) => text,
        Err(_) => json.to_owned(),
    }
}

/// Writes each number as the string `n…`, since as a float two long ones could be equal. Each real
/// string becomes `s…`, so that none can pass for a number.
fn write(out: &mut String, value: &RawValue, depth: usize) -> serde_json::Result<()> {
    let json = value.get();
    match json.as_bytes()[0] {
        b'{' | b'[' if depth >= DEEPEST => return Err(Error::custom("it is too deep")),
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            out.push('{');
            for (index, (key, member)) in members.into_iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_string(out, &key)?;
                out.push(':');
                write(out, member, depth + 1)?;
            }
            out.push('}');
        }
        b'[' => serde_json::Deserializer::from_str(json).deserialize_seq(Items { out, depth })?,
        b'"' => write_string(out, &serde_json::from_str::<String>(json)?)?,
        b't' | b'f' | b'n' => out.push_str(json),
        _ => out.extend(["\"n", plain(json).as_deref().unwrap_or(json), "\""]),
    }
    Ok(())
}

fn write_string(out: &mut String, text: &str) -> serde_json::Result<()> {
    out.extend(["\"s", &serde_json::to_string(text)?[1..]]);
    Ok(())
}

/// Writes an array's items as they are read, so that no list of them is made.
struct Items<'a> {
    out: &'a mut String,
    depth: usize,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push('[');
        let mut separator = "";
        while let Some(item) = items.next_element()? {
            self.out.push_str(std::mem::replace(&mut separator, ","));
            write(self.out, item, self.depth + 1).map_err(Error::custom)?;
        }
        self.out.push(']');
        Ok(())
    }
}

/// `number` as its significant digits and a power of ten, unless that power is out of range.
fn plain(number: &str) -> Option<String> {
    let Decimal { sign, digits, power } = Decimal::read(number)?;
    Some(if digits.is_empty() { "0".into() } else { format!("{sign}{digits}e{power}") })
}

/// A number's exact value: its digits, times ten to the power.
pub(crate) struct Decimal {
    sign: &'static str,
    /// With no zero at either end, so zero itself has none.
    pub(crate) digits: String,
    pub(crate) power: i128,
}

impl Decimal {
    /// `None` if the power is out of range.
    pub(crate) fn read(number: &str) -> Option<Self> {
        let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let sign = if mantissa.starts_with('-') { "-" } else { "" };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches(['-', '0']);
        let significant = digits.trim_end_matches('0');
        if significant.is_empty() {
            return Some(Self { sign, digits: String::new(), power: 0 });
        }
        let zeros = (digits.len() - significant.len()) as i128;
        let power = i128::from(power.parse::<i64>().ok()?) + zeros - fraction.len() as i128;
        Some(Self { sign, digits: significant.into(), power })
    }
}
