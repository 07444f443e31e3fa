//! Finds the parts of a JSON text by their offsets. The text has been parsed before, so nothing here
//! checks its grammar, and a text that breaks it only fails to fit.

use std::borrow::Cow;

/// Keys and most strings end within this many bytes, where a loop is quicker than a search.
const SHORT: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Text<'a>(pub(super) &'a str);

impl<'a> Text<'a> {
    /// The byte at `at`, or zero past the end.
    pub(super) fn byte(self, at: usize) -> u8 {
        self.0.as_bytes().get(at).copied().unwrap_or(0)
    }

    pub(super) fn slice(self, start: usize, end: usize) -> &'a str {
        self.0.get(start..end).unwrap_or_default()
    }

    pub(super) fn after_space(self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    /// The start of what follows the bracket, comma or colon that comes next.
    pub(super) fn after_mark(self, at: usize) -> usize {
        self.after_space(self.after_space(at) + 1)
    }

    /// The start of the next item or key after a value that ends at `end`, or of the closing bracket.
    pub(super) fn after_item(self, end: usize) -> usize {
        let next = self.after_space(end);
        if self.byte(next) == b',' { self.after_space(next + 1) } else { next }
    }

    pub(super) fn is_closing(self, at: usize) -> bool {
        matches!(self.byte(at), b'}' | b']' | 0)
    }

    /// The end of the value that starts at `at`, which is always further on.
    pub(super) fn end_of(self, mut at: usize) -> usize {
        let mut depth = 0_usize;
        loop {
            match self.byte(at) {
                b'"' => at = self.end_of_string(at),
                b'{' | b'[' => {
                    depth += 1;
                    at += 1;
                }
                b'}' | b']' => {
                    depth = depth.saturating_sub(1);
                    at += 1;
                }
                0 => return at + 1,
                _ if depth == 0 => return self.end_of_word(at),
                _ => at += 1,
            }
            if depth == 0 {
                return at;
            }
        }
    }

    /// The end of a number, `true`, `false` or `null`.
    pub(super) fn end_of_word(self, start: usize) -> usize {
        let mut at = start + 1;
        while !matches!(self.byte(at), b',' | b'}' | b']' | b' ' | b'\n' | b'\r' | b'\t' | 0) {
            at += 1;
        }
        at
    }

    pub(super) fn end_of_string(self, start: usize) -> usize {
        if let Some(end) = self.end_of_short_plain_string(start) {
            return end;
        }
        let rest = self.0.as_bytes().get(start + 1..).unwrap_or_default();
        let is_unescaped = |&quote: &usize| {
            rest[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
        };
        start + 2 + memchr::memchr_iter(b'"', rest).find(is_unescaped).unwrap_or(rest.len())
    }

    /// The string that starts at `start`, and its end. `None` if it is not Unicode.
    pub(super) fn string(self, start: usize) -> Option<(Cow<'a, str>, usize)> {
        if let Some(end) = self.end_of_short_plain_string(start) {
            return Some((self.slice(start + 1, end - 1).into(), end));
        }
        let end = self.end_of_string(start);
        let inside = self.slice(start + 1, end - 1);
        if !inside.contains('\\') {
            return Some((inside.into(), end));
        }
        Some((serde_json::from_str::<String>(self.slice(start, end)).ok()?.into(), end))
    }

    fn end_of_short_plain_string(self, start: usize) -> Option<usize> {
        let rest = self.0.as_bytes().get(start + 1..)?;
        let length = rest.iter().take(SHORT).position(|byte| matches!(byte, b'"' | b'\\'))?;
        (rest[length] == b'"').then_some(start + length + 2)
    }
}
