//! Finds out whose message it was when the message itself cannot be read.
//!
//! Some SDKs write the id last, after a body that may be too large to keep, so this works on a
//! stream of chunks in constant memory.

use super::{Malformed, RequestId};
use crate::ErrorObject;

/// No more than this is kept of one top-level member.
const LONGEST_MEMBER: usize = 512;

/// The top level of a message that is too large, too deep or broken.
#[derive(Debug, Default)]
pub struct Outline {
    /// Text that does not start with a brace is no message, even if it quotes one, as a log may.
    first: Option<u8>,
    position: Position,
    member: Vec<u8>,
    id: Option<RequestId>,
    has_id: bool,
    has_method: bool,
    has_outcome: bool,
}

impl Outline {
    /// The outline of a whole message.
    pub fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(bytes);
        outline
    }

    /// Reads the next chunk.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.first = self.first.or_else(|| bytes.iter().copied().find(u8::is_ascii_graphic));
        if self.first != Some(b'{') {
            return;
        }
        for &byte in bytes {
            let at_top = self.position.depth == 1;
            let is_structure = self.position.advance(byte);
            if at_top && is_structure && matches!(byte, b',' | b'}') {
                self.end_member();
            } else if at_top && self.member.len() < LONGEST_MEMBER {
                self.member.push(byte);
            }
        }
    }

    /// Ends the outline with the reason that the message was refused.
    pub fn refuse(mut self, error: ErrorObject) -> Malformed {
        self.end_member();
        let is_response = self.has_outcome && !self.has_method;
        let is_notification = self.has_method && !self.has_id && self.position.depth == 0;
        let may_be_response = is_response || self.has_id && !self.has_method;
        Malformed { id: self.id, error, is_response, may_be_response, is_notification }
    }

    fn end_member(&mut self) {
        let member = std::mem::take(&mut self.member);
        let text = String::from_utf8_lossy(&member);
        let Some((key, value)) = text.split_once(':') else { return };
        match key.trim() {
            r#""id""# => {
                self.has_id = true;
                self.id = RequestId::from_text(value.trim());
            }
            r#""method""# => self.has_method = true,
            r#""result""# | r#""error""# => self.has_outcome = true,
            _ => {}
        }
    }
}

/// Where a scan of JSON text stands.
#[derive(Debug, Default)]
struct Position {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Position {
    /// Steps over `byte`, and says whether it was outside any string.
    fn advance(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return false;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        true
    }
}

/// Whether arrays and objects nest more than `limit` deep.
pub(super) fn nests_deeper(bytes: &[u8], limit: usize) -> bool {
    // Most messages have too few brackets to matter, and counting them is far quicker than a scan.
    let count = |bracket| memchr::memchr_iter(bracket, bytes).count();
    if bytes.len() / 2 <= limit || count(b'{') + count(b'[') <= limit {
        return false;
    }
    structure(bytes).any(|(_, depth)| depth > limit)
}

/// Each byte that is outside any string, with the depth of nesting after it.
pub(crate) fn structure(bytes: &[u8]) -> impl Iterator<Item = (u8, usize)> {
    let mut position = Position::default();
    bytes.iter().filter_map(move |&byte| position.advance(byte).then_some((byte, position.depth)))
}
