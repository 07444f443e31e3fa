//! Reads a usual message in one pass, which also checks its grammar, its nesting and its keys.
//!
//! It gives up at anything that is wrong or rare: a batch, an error, a key with an escape. `parse.rs`
//! then reads the text with serde, and words any refusal. So this must take only what that takes, and
//! read it alike, which the tests check.

use bytestring::ByteString;

use super::parse::Envelope;
use super::{Limits, Message, Params, last_meta};
use crate::raw::MOST_KEYS;
use crate::reserved::RESERVED_KEYS;
use crate::{RawJson, RawObject};

/// This recurses, and a limit on nesting may be set to anything.
const DEEPEST: usize = 128;
/// After this many words of eight bytes, a string is long enough for a search to pay.
const SHORT_WORDS: usize = 8;

pub(super) fn message(source: &ByteString, limits: &Limits) -> Option<Message> {
    let levels_left = limits.max_nesting.min(DEEPEST);
    let mut scanner = Scanner { source, bytes: source.as_bytes(), at: 0, levels_left };
    let mut envelope = Envelope::default();
    scanner.object(|scanner, key| {
        match key {
            "jsonrpc" => envelope.is_version_2 = scanner.plain_string()? == "2.0",
            "id" => envelope.id = Some(scanner.value()?),
            "method" => envelope.method = Some(crate::methods::intern(scanner.plain_string()?)),
            "params" => envelope.params = scanner.params()?,
            "result" => envelope.result = Some(scanner.raw()?),
            _ => return None,
        }
        Some(())
    })?;
    if scanner.peek().is_some() {
        return None;
    }
    envelope.into_message().ok()
}

struct Scanner<'a> {
    source: &'a ByteString,
    bytes: &'a [u8],
    at: usize,
    levels_left: usize,
}

impl<'a> Scanner<'a> {
    fn params(&mut self) -> Option<Params> {
        let mut params = Params::default();
        self.object(|scanner, key| {
            if key != "_meta" {
                return scanner.member(key, &mut params.fields);
            }
            params.meta = scanner.meta()?;
            Some(())
        })?;
        Some(params)
    }

    fn meta(&mut self) -> Option<RawObject> {
        self.peek()?;
        let start = self.at;
        if let Some((members, length)) = last_meta::recall(&self.bytes[start..], self.levels_left) {
            self.at += length;
            return Some(members);
        }
        let mut members = RawObject::default();
        self.object(|scanner, key| scanner.member(key, &mut members))?;
        last_meta::offer(self.source.get(start..self.at)?, &members, self.levels_left);
        Some(members)
    }

    fn member(&mut self, key: &str, object: &mut RawObject) -> Option<()> {
        // These need no share in the buffer, which costs two atomic operations.
        let key = match key {
            "name" => ByteString::from_static("name"),
            "arguments" => ByteString::from_static("arguments"),
            other => self.source.slice_ref(other),
        };
        object.0.push((key, self.raw()?));
        (object.0.len() <= MOST_KEYS).then_some(())
    }

    fn raw(&mut self) -> Option<RawJson> {
        Some(match self.value()? {
            "{}" => RawJson::empty_object(),
            text => RawJson::within(self.source, text),
        })
    }

    /// Passes over any value, and gives its text.
    fn value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        self.skip()?;
        self.source.get(start..self.at)
    }

    fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' => self.object(Self::skip_member),
            b'[' => self.list(b']', Self::skip),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            _ => self.number(),
        }
    }

    fn skip_member(&mut self, _: &'a str) -> Option<()> {
        self.skip()
    }

    /// Has `member` read the value of each key.
    #[inline]
    fn object(&mut self, mut member: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        if self.peek()? != b'{' {
            return None;
        }
        self.list(b'}', |scanner| {
            let key = scanner.plain_string()?;
            if key.starts_with('$') && key.starts_with(RESERVED_KEYS) || scanner.take()? != b':' {
                return None;
            }
            member(scanner, key)
        })
    }

    /// Has `item` read each item, from the bracket that comes next to its `closing` one.
    #[inline]
    fn list(&mut self, closing: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.levels_left = self.levels_left.checked_sub(1)?;
        self.at += 1;
        if self.peek()? == closing {
            self.at += 1;
        } else {
            loop {
                item(self)?;
                match self.take()? {
                    b',' => {}
                    mark if mark == closing => break,
                    _ => return None,
                }
            }
        }
        self.levels_left += 1;
        Some(())
    }

    /// A string with no escape in it.
    #[inline]
    fn plain_string(&mut self) -> Option<&'a str> {
        if self.peek()? != b'"' {
            return None;
        }
        let start = self.at + 1;
        let has_escapes = self.string()?;
        if has_escapes { None } else { self.source.get(start..self.at - 1) }
    }

    /// Passes over the string that starts here, and says whether it has escapes.
    #[inline]
    fn string(&mut self) -> Option<bool> {
        self.at += 1;
        for _ in 0..SHORT_WORDS {
            let Some(word) = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) else { break };
            let plain = plain_bytes(*word);
            self.at += plain;
            if plain == word.len() {
                continue;
            }
            if word[plain] != b'"' {
                break;
            }
            self.at += 1;
            return Some(false);
        }
        self.rest_of_string()
    }

    fn rest_of_string(&mut self) -> Option<bool> {
        let rest = self.bytes.get(self.at..)?;
        let mut length = 0;
        let mut has_escapes = false;
        loop {
            length += memchr::memchr2(b'"', b'\\', rest.get(length..)?)?;
            length += match rest[length..] {
                [b'"', ..] => break,
                [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [_, b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
            has_escapes = true;
        }
        self.at += length + 1;
        // The least byte, and not a search for a control, since this has no branch and is vectorised.
        let least = rest[..length].iter().fold(u8::MAX, |least, &byte| least.min(byte));
        (least >= b' ').then_some(has_escapes)
    }

    fn number(&mut self) -> Option<()> {
        self.take_if(b"-");
        if !self.take_if(b"0") {
            self.digits()?;
        }
        if self.take_if(b".") {
            self.digits()?;
        }
        if self.take_if(b"eE") {
            self.take_if(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn digits(&mut self) -> Option<()> {
        let count =
            self.bytes.get(self.at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        let is_there = self.bytes.get(self.at..)?.starts_with(word.as_bytes());
        self.at += word.len();
        is_there.then_some(())
    }

    #[inline]
    fn take_if<const N: usize>(&mut self, any_of: &[u8; N]) -> bool {
        let is_there =
            self.bytes.get(self.at).is_some_and(|byte| any_of.iter().any(|it| it == byte));
        self.at += usize::from(is_there);
        is_there
    }

    /// Takes the next byte that is not white space.
    #[inline]
    fn take(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.at += 1;
        Some(byte)
    }

    /// Goes to the next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            self.at += 1;
        }
    }
}

/// How many bytes `word` starts with that are no quote, backslash or control.
#[inline]
fn plain_bytes(word: [u8; 8]) -> usize {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // This sets the top bit of the first byte that is less than `limit`, and of none before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(each(limit)) & !word;
    let word = u64::from_le_bytes(word);
    // Flipping this bit makes a quote the byte that follows the controls.
    let special = below(word ^ each(2), b' ' + 1) | below(word ^ each(b'\\'), 1);
    (special & each(0x80)).trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use super::super::Packet;
    use super::*;

    const SAMPLES: [&str; 4] = [
        r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"a","arguments":{"b":[1,-0.5e+3,true,false,null,{}]},"_meta":{"k":"v"}}}"#,
        r#" { "id" : "é" , "result" : { "text" : "a\n\u00e9\"\\" , "$ref" : [ [ ] ] } , "jsonrpc" : "2.0" } "#,
        r#"{"jsonrpc":"2.0","method":"m","params":{"text":"0123456789 0123456789 0123456789 0123456789 0123456789 0123456789 é\t."}}"#,
        r#"{"jsonrpc":"2.0","id":1,"id":2,"result":{"$serde_json::private:;RawValue":0},"params":{"_meta":{"a":1},"_meta":{}}}"#,
    ];

    /// Says whether the scanner took `text`.
    fn check(text: String, limits: &Limits) -> bool {
        let text = ByteString::from(text);
        let Some(scanned) = message(&text, limits) else { return false };
        match Packet::parse_with_serde(text.as_bytes(), limits) {
            Packet::One(Ok(parsed)) => assert_eq!(scanned, parsed, "{text}"),
            other => panic!("{text} was taken, and serde gives {other:?}"),
        }
        true
    }

    #[test]
    fn whatever_is_taken_after_any_one_edit_is_read_as_serde_reads_it() {
        let limits = Limits::default();
        for sample in SAMPLES {
            assert!(check(sample.into(), &limits), "{sample}");
            for (at, old) in sample.char_indices() {
                let (before, after) = (&sample[..at], &sample[at + old.len_utf8()..]);
                check(before.into(), &limits);
                check(format!("{before}{after}"), &limits);
                for new in ('\0'..='\x7f').chain(['é']) {
                    check(format!("{before}{new}{after}"), &limits);
                    check(format!("{before}{new}{old}{after}"), &limits);
                }
            }
        }
    }

    #[test]
    fn nesting_is_counted_as_the_limit_counts_it() {
        let taken =
            (0..8).filter(|&most| check(SAMPLES[0].into(), &Limits::default().max_nesting(most)));
        assert!(taken.eq(5..8));
    }
}
