//! Reads a request's headers and body, within the limits.

use std::fmt;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use compere_server::adapter::Envelope;
use compere_types::jsonrpc::Limits;
use compere_types::{ErrorObject, Principal};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use crate::respond::Refusal;

/// A request without its body.
pub(crate) struct Head {
    pub(crate) envelope: Envelope,
    pub(crate) query: Option<String>,
    pub(crate) accepts: Accepts,
}

/// The forms of answer that the client takes. Clients should take both, but many say less.
#[derive(Clone, Copy)]
pub(crate) struct Accepts {
    pub(crate) json: bool,
    pub(crate) events: bool,
}

impl Head {
    pub(crate) fn new(parts: Parts) -> Self {
        let accepts = Accepts::of(parts.headers.get_all(ACCEPT).iter());
        let mut envelope = Envelope::default();
        (envelope.headers, envelope.extensions) = (parts.headers, parts.extensions);
        Self { envelope, query: parts.uri.query().map(Into::into), accepts }
    }

    pub(crate) fn principal(&self) -> Option<&Principal> {
        self.envelope.extensions.get()
    }

    /// The value of an MCP header. A proxy and this server might each believe another of two.
    pub(crate) fn single(&self, name: &str) -> Result<Option<&[u8]>, Refusal> {
        // A request has few headers, so comparing them all is quicker than hashing the name.
        let headers = self.envelope.headers.iter();
        let mut values = headers.filter(|(key, _)| key.as_str().eq_ignore_ascii_case(name));
        match (values.next(), values.next()) {
            (value, None) => Ok(value.map(|(_, value)| value.as_bytes().trim_ascii())),
            _ => Err(Refusal::mismatch(format_args!("{name} is repeated; send it once"))),
        }
    }

    /// [`single`](Self::single), as text. A value that is not text reads as an empty one.
    pub(crate) fn text(&self, name: &str) -> Result<Option<&str>, Refusal> {
        Ok(self.single(name)?.map(|value| str::from_utf8(value).unwrap_or_default()))
    }

    pub(crate) fn check_post(&self) -> Result<(), Refusal> {
        // A web page can post other types to any origin without asking first.
        let kind = self.envelope.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
        if !kind.trim().eq_ignore_ascii_case("application/json") {
            let message = "Unsupported media type: send `Content-Type: application/json`";
            return Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        if !self.accepts.json && !self.accepts.events {
            return Err(Refusal::not_acceptable());
        }
        Ok(())
    }
}

impl Accepts {
    fn of<'a>(values: impl Iterator<Item = &'a HeaderValue>) -> Self {
        // For each form: how exactly the closest range names it, and whether that range allows it.
        let mut values = values.peekable();
        // What the specification has every client send.
        if values.peek().is_some_and(|first| *first == "application/json, text/event-stream") {
            return Self { json: true, events: true };
        }
        let (mut json, mut events, mut is_silent) = ((0, false), (0, false), true);
        for range in values.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','))
        {
            let mut parts = range.split(';').map(str::trim);
            let kind = parts.next().unwrap_or_default();
            let quality =
                parts.find_map(|part| part.strip_prefix("q=").or(part.strip_prefix("Q=")));
            let allows = quality.and_then(|text| text.parse::<f32>().ok()) != Some(0.0);
            is_silent &= kind.is_empty();
            let forms = [
                (&mut json, ["*/*", "application/*", "application/json"]),
                (&mut events, ["*/*", "text/*", "text/event-stream"]),
            ];
            for (best, names) in forms {
                if let Some(rank) = names.iter().position(|name| kind.eq_ignore_ascii_case(name)) {
                    *best = (*best).max((rank + 1, allows));
                }
            }
        }
        Self { json: json.1 || is_silent, events: events.1 || is_silent }
    }
}

pub(crate) async fn read_body(
    body: impl http_body::Body<Error: fmt::Display>,
    limits: &Limits,
    stall: Duration,
) -> Result<Bytes, Refusal> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, limits.too_large());
    if body.size_hint().lower() > limits.max_message_size as u64 {
        return Err(too_large());
    }
    let mut body = std::pin::pin!(body);
    let mut gathered = BytesMut::new();
    loop {
        let frame = std::future::poll_fn(|context| body.as_mut().poll_frame(context));
        let mut chunk = match tokio::time::timeout(stall, frame).await {
            Ok(None) => return Ok(gathered.freeze()),
            Ok(Some(Ok(frame))) => match frame.into_data() {
                Ok(chunk) => chunk,
                Err(_trailers) => continue,
            },
            Ok(Some(Err(error))) => {
                let error =
                    ErrorObject::invalid_request(format!("The body could not be read: {error}"));
                return Err(Refusal::new(StatusCode::BAD_REQUEST, error));
            }
            Err(_) => {
                let message = format!(
                    "The body stalled for {stall:?}. Send it at once, or raise `body_timeout`."
                );
                return Err(Refusal::invalid(StatusCode::REQUEST_TIMEOUT, message));
            }
        };
        if gathered.len() + chunk.remaining() > limits.max_message_size {
            return Err(too_large());
        }
        if gathered.is_empty() && body.is_end_stream() {
            return Ok(chunk.copy_to_bytes(chunk.remaining()));
        }
        // A length that is only claimed gets room in step with what has really come.
        let (have, claimed) = (gathered.len() + chunk.remaining(), body.size_hint().lower());
        if gathered.capacity() < have {
            gathered.reserve(chunk.remaining() + claimed.min(have as u64 * 64) as usize);
        }
        gathered.put(chunk);
    }
}
