//! The shape of transport that pipes have: whole messages, both ways.

use bytes::Bytes;
use compere_types::jsonrpc::{Limits, Outline, Packet};

use crate::Error;
use crate::heavy::off_runtime_if_heavy;

/// A two-way pipe of JSON texts.
///
/// A driver has at most one `send` and one `receive` under way, at the same time.
pub trait Duplex: Send + Sync + 'static {
    /// Sends `messages` in order, and flushes. None holds a line break.
    fn send(&self, messages: &[String]) -> impl Future<Output = Result<(), Error>> + Send;

    /// Receives the next message, keeping at most `limit` bytes of it. `None` is a clean end.
    fn receive(&self, limit: usize) -> impl Future<Output = Result<Option<Frame>, Error>> + Send;

    /// Tells the peer that nothing more will be sent, and releases it, within a bounded time.
    fn close(&self) -> impl Future<Output = ()> + Send;
}

/// One received message, not yet read.
#[derive(Debug)]
pub enum Frame {
    /// All of it.
    Whole(Bytes),
    /// It was past the limit. The outline says which call must fail.
    TooLarge(Outline),
}

impl Frame {
    /// As [`parse`](Self::parse), but a large message is read off the async workers.
    pub async fn read(self, limits: Limits) -> Packet {
        off_runtime_if_heavy(self.size(), move || self.parse(&limits)).await
    }

    /// How many bytes of the message were kept.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::TooLarge(_) => 0,
        }
    }

    /// Reads the message.
    pub fn parse(self, limits: &Limits) -> Packet {
        match self {
            Self::Whole(bytes) => Packet::parse(bytes, limits),
            Self::TooLarge(outline) => Packet::One(Err(outline.refuse(limits.too_large()))),
        }
    }
}

/// Rewrites JSON text so that no reader sees a line break in it. The value stays the same.
///
/// CR and LF can only be white space between tokens. U+0085, U+2028 and U+2029, at which some hosts
/// split lines, can only be inside strings.
///
/// ```
/// assert_eq!(compere_transport::single_line("[\n\"\u{2028}\"]".into()), r#"[ "\u2028"]"#);
/// ```
pub fn single_line(json: String) -> String {
    let bytes = json.as_bytes();
    // The three Unicode breaks end in these bytes.
    let suspect = memchr::memchr2(b'\n', b'\r', bytes).or(memchr::memchr3(0x85, 0xA8, 0xA9, bytes));
    if suspect.is_none() {
        return json;
    }
    let mut line = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\n' | '\r' => line.push(' '),
            '\u{85}' => line.push_str("\\u0085"),
            '\u{2028}' => line.push_str("\\u2028"),
            '\u{2029}' => line.push_str("\\u2029"),
            other => line.push(other),
        }
    }
    line
}
