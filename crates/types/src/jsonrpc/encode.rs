//! Writes envelopes around parts that are already text.

use std::fmt::Write;

use bytes::Bytes;

use super::{Message, Params, Request, RequestId, Response};
use crate::RawJson;
use crate::raw::write_string;

/// Room for the envelope's own keys, an id and a method.
const ENVELOPE: usize = 96;
const RESULT: &str = r#","result":"#;

impl Message {
    /// The message as JSON text. Parts that a peer or a handler gave as text may hold line breaks.
    pub fn encode(&self) -> String {
        match self {
            Self::Request(request) => call(Some(&request.id), &request.method, &request.params),
            Self::Notification(notification) => {
                call(None, &notification.method, &notification.params)
            }
            Self::Response(response) => response.encode(),
        }
    }
}

impl Response {
    /// The response as JSON text.
    pub fn encode(&self) -> String {
        let error;
        let (key, body) = match &self.outcome {
            Ok(result) => (RESULT, result),
            Err(object) => {
                error = RawJson::encode(object).expect("an error always serialises");
                (r#","error":"#, &error)
            }
        };
        let mut out = open(self.id.as_ref(), body.as_str().len());
        out.extend([key, body.as_str(), "}"]);
        out
    }

    /// The responses to a batch, as one JSON array.
    pub fn encode_batch(responses: &[Self]) -> String {
        format!("[{}]", responses.iter().map(Self::encode).collect::<Vec<_>>().join(","))
    }
}

/// The text of `response` in pieces, if its result is so large that it had better not be copied.
pub fn encode_in_pieces(response: &Response) -> Option<[Bytes; 3]> {
    let result = response.outcome.as_ref().ok().filter(|it| it.as_str().len() > 16 << 10)?;
    let start = open(response.id.as_ref(), 0) + RESULT;
    Some([start.into(), result.to_bytes(), "}".into()])
}

impl Request {
    pub(super) fn size(&self) -> usize {
        let id = if let RequestId::String(id) = &self.id { id.len() } else { 0 };
        id + self.method.len() + self.params.text_len()
    }
}

impl Params {
    /// About how many bytes their text has.
    pub fn text_len(&self) -> usize {
        self.fields.text_len() + self.meta.text_len() + r#","_meta":"#.len()
    }

    pub(super) fn write(&self, out: &mut String) {
        self.fields.write(out);
        if !self.meta.is_empty() {
            out.pop();
            out.push_str(if self.fields.is_empty() { r#""_meta":"# } else { r#","_meta":"# });
            self.meta.write(out);
            out.push('}');
        }
    }
}

fn open(id: Option<&RequestId>, body_len: usize) -> String {
    let mut out = String::with_capacity(ENVELOPE + body_len);
    out.push_str(r#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        out.push_str(r#","id":"#);
        match id {
            RequestId::Number(number) => write!(out, "{number}").expect("a string takes any text"),
            RequestId::String(text) => write_string(&mut out, text),
        }
    }
    out
}

fn call(id: Option<&RequestId>, method: &str, params: &Params) -> String {
    let mut out = open(id, params.text_len());
    out.push_str(r#","method":"#);
    write_string(&mut out, method);
    if !(params.fields.is_empty() && params.meta.is_empty()) {
        out.push_str(r#","params":"#);
        params.write(&mut out);
    }
    out.push('}');
    out
}
