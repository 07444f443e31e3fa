//! Keeps a peer from using the keys by which serde_json talks to itself.
//!
//! `Value` reads `{"$serde_json::private::RawValue": "TEXT"}` as the JSON in TEXT, with a fresh limit
//! on nesting. So a value could pass validation as one thing and be read as another, and a shallow
//! message could overflow the stack.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::{DeserializeOwned, Error};

use crate::raw::Text;

/// The start of every key that JSON from a peer may not have.
pub const RESERVED_KEYS: &str = "$serde_json::private::";

/// Deserialises JSON that came from a peer, but not as part of a message, which is checked as a whole.
///
/// # Errors
/// As `serde_json::from_slice`, and if a key starts with `$serde_json::private::`.
pub fn read_untrusted<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    check(json)?;
    serde_json::from_slice(json)
}

pub(crate) fn check(json: &[u8]) -> serde_json::Result<()> {
    static ESCAPED: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u0024"));
    if memchr::memchr2(b'$', b'\\', json).is_none() {
        return Ok(());
    }
    let is_reserved = |dollar: usize| {
        // After a backslash, a quote is inside a string.
        let [.., before, b'"'] = json[..dollar] else { return false };
        let string = &json[dollar - 1..];
        let mut strings = serde_json::Deserializer::from_slice(string).into_iter::<Text<'_>>();
        before != b'\\'
            && matches!(strings.next(), Some(Ok(key)) if key.0.starts_with(RESERVED_KEYS))
            && string[strings.byte_offset()..].trim_ascii_start().starts_with(b":")
    };
    if memchr::memchr_iter(b'$', json).chain(ESCAPED.find_iter(json)).any(is_reserved) {
        return Err(Error::custom(format!("a key may not start with `{RESERVED_KEYS}`")));
    }
    Ok(())
}
