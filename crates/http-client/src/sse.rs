//! Server-sent events, parsed as bytes by the standard, with a bound on one event.

use std::collections::VecDeque;
use std::time::Duration;

use compere_transport::Frame;
use compere_types::jsonrpc::Outline;

const DATA: &[u8] = b"data:";
const BOM: &[u8] = "\u{feff}".as_bytes();
/// Room in a line for a field's name.
const SLACK: usize = 16;

/// An event that has data.
#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) kind: Vec<u8>,
    pub(crate) data: Frame,
}

#[derive(Debug, Default)]
pub(crate) struct Parser {
    limit: usize,
    line: Vec<u8>,
    /// The rest of an overlong line is being skipped, and whether it is data.
    skipping: Option<bool>,
    after_cr: bool,
    is_past_first_line: bool,
    kind: Vec<u8>,
    data: Vec<u8>,
    overlong: Option<Outline>,
    id: Option<Vec<u8>>,
    ready: VecDeque<Event>,
    /// The id of the last whole event.
    pub(crate) last_id: Option<Vec<u8>>,
    pub(crate) retry: Option<Duration>,
}

impl Parser {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Starts on a new connection, and keeps what carries over.
    pub(crate) fn reconnect(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.limit) };
    }

    /// Whether the event that is being read is already past the limit.
    pub(crate) fn is_overlong(&self) -> bool {
        self.overlong.is_some()
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.ready.pop_front()
    }

    /// At the end of a connection, the data of an event that was begun. Its id does not count.
    pub(crate) fn take_unended(&mut self) -> Option<Frame> {
        if self.line.starts_with(DATA) {
            self.end_line();
        }
        let data = std::mem::take(&mut self.data);
        (!data.is_empty()).then(|| Frame::Whole(data.into()))
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        while let [first, rest @ ..] = bytes {
            if std::mem::take(&mut self.after_cr) && *first == b'\n' {
                bytes = rest;
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            self.extend_line(&bytes[..end.unwrap_or(bytes.len())]);
            let Some(end) = end else { break };
            self.after_cr = bytes[end] == b'\r';
            self.end_line();
            bytes = &bytes[end + 1..];
        }
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        match self.skipping {
            Some(true) => self.extend_data(bytes),
            Some(false) => {}
            None => {
                self.line.extend_from_slice(bytes);
                if self.line.len() > self.limit.saturating_add(SLACK) {
                    let line = self.take_line();
                    let data = line.strip_prefix(DATA);
                    self.skipping = Some(data.is_some());
                    self.extend_data(data.unwrap_or_default());
                }
            }
        }
    }

    fn take_line(&mut self) -> Vec<u8> {
        let mut line = std::mem::take(&mut self.line);
        if !std::mem::replace(&mut self.is_past_first_line, true) && line.starts_with(BOM) {
            line.drain(..BOM.len());
        }
        line
    }

    fn extend_data(&mut self, bytes: &[u8]) {
        if self.overlong.is_none() && self.data.len() + bytes.len() <= self.limit {
            return self.data.extend_from_slice(bytes);
        }
        let outline = self.overlong.get_or_insert_default();
        outline.feed(&std::mem::take(&mut self.data));
        outline.feed(bytes);
    }

    fn end_line(&mut self) {
        if self.skipping.take().is_some() {
            return;
        }
        let line = self.take_line();
        if line.is_empty() {
            return self.dispatch();
        }
        let (name, value) = line.split_at(memchr::memchr(b':', &line).unwrap_or(line.len()));
        let value = value.strip_prefix(b":").unwrap_or(value);
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" => {
                if !self.data.is_empty() {
                    self.extend_data(b"\n");
                }
                self.extend_data(value);
            }
            b"event" => self.kind = value.to_vec(),
            b"id" if !value.contains(&0) => self.id = Some(value.to_vec()),
            b"retry" => {
                let millis = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
    }

    fn dispatch(&mut self) {
        if let Some(id) = self.id.take() {
            self.last_id = Some(id).filter(|id| !id.is_empty());
        }
        let kind = std::mem::take(&mut self.kind);
        let data = std::mem::take(&mut self.data);
        match self.overlong.take() {
            Some(outline) => self.ready.push_back(Event { kind, data: Frame::TooLarge(outline) }),
            None if data.trim_ascii().is_empty() => {}
            None => self.ready.push_back(Event { kind, data: Frame::Whole(data.into()) }),
        }
    }
}

impl Event {
    /// The URL to post to, if this is the event with which HTTP+SSE names that.
    pub(crate) fn endpoint(&self) -> Option<String> {
        match (self.kind.as_slice(), &self.data) {
            (b"endpoint", Frame::Whole(target)) => {
                Some(String::from_utf8_lossy(target).into_owned())
            }
            _ => None,
        }
    }

    /// Events of other kinds are not MCP's.
    pub(crate) fn is_message(&self) -> bool {
        self.kind.is_empty() || self.kind == b"message"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each event as `kind|data`, then the last id.
    fn parse(bytes: &[u8], chunk: usize, limit: usize) -> Vec<String> {
        let mut parser = Parser::new(limit);
        bytes.chunks(chunk).for_each(|chunk| parser.feed(chunk));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut seen: Vec<_> = std::iter::from_fn(|| parser.pop())
            .map(|event| match event.data {
                Frame::Whole(data) => format!("{}|{}", text(&event.kind), text(&data)),
                Frame::TooLarge(outline) => {
                    let id = outline.refuse(compere_types::ErrorObject::internal("")).id;
                    format!("too large {}", id.map(|id| id.to_string()).unwrap_or_default())
                }
            })
            .collect();
        seen.extend(parser.last_id.map(|id| format!("id {}", text(&id))));
        seen
    }

    #[test]
    fn events_read_the_same_however_they_are_split() {
        let cases: [(&str, &[&str]); 9] = [
            ("data: a\n\n", &["|a"]),
            ("\u{feff}data:é\r\n\r\n", &["|é"]),
            ("data: a\rdata: b\r\r", &["|a\nb"]),
            (": comment\n\nevent: ping\ndata: x\n\n", &["ping|x"]),
            ("id: 1\ndata: \n\n", &["id 1"]),
            ("id: 1\n\nid: 2\ndata: cut off", &["id 1"]),
            ("unknown: 1\ndata:  two spaces\n\n", &["| two spaces"]),
            (
                "data: {\"result\":\"0123456789012345678901234567890123456789\",\"id\":7}\n\ndata: b\n\n",
                &["too large 7", "|b"],
            ),
            (
                ": 0123456789012345678901234567890123456789012345678901234567890\ndata: b\n\n",
                &["|b"],
            ),
        ];
        for (stream, expected) in cases {
            for chunk in [1, 2, 3, 1000] {
                assert_eq!(parse(stream.as_bytes(), chunk, 20), expected, "{stream:?} by {chunk}");
            }
        }
    }
}
