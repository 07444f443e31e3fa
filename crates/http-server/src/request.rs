//! Reads a request's headers.

use compere_server::RequestContext;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use crate::respond::Refusal;

/// A request without its body.
pub(crate) struct Head {
    pub(crate) context: RequestContext,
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
        let context = RequestContext::from_parts(parts.headers, parts.extensions);
        Self { context, query: parts.uri.query().map(Into::into), accepts }
    }

    pub(crate) fn check_post(&self) -> Result<(), Refusal> {
        // A web page can post other types to any origin without asking first.
        if !self.context.headers().get(CONTENT_TYPE).is_some_and(is_json) {
            let message = "Unsupported media type: send `Content-Type: application/json`";
            return Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        if !self.accepts.json && !self.accepts.events {
            return Err(Refusal::not_acceptable());
        }
        Ok(())
    }
}

fn is_json(content_type: &HeaderValue) -> bool {
    // A proxy that repeats the header joins the two with a comma.
    let kind = content_type.as_bytes().split(|byte| matches!(byte, b';' | b',')).next();
    content_type == "application/json"
        || kind.unwrap_or_default().trim_ascii().eq_ignore_ascii_case(b"application/json")
}

impl Accepts {
    fn of<'a>(values: impl Iterator<Item = &'a HeaderValue>) -> Self {
        let mut values = values.peekable();
        // What the specification has every client send.
        if values.peek().is_some_and(|first| *first == "application/json, text/event-stream") {
            return Self { json: true, events: true };
        }
        let lists = values.filter_map(|value| value.to_str().ok());
        let ranges: Vec<_> =
            lists.flat_map(|list| list.split(',')).filter_map(Range::parse).collect();
        if ranges.is_empty() {
            return Self { json: true, events: true };
        }
        Self {
            json: Range::allow(&ranges, ["application/json", "application/*", "*/*"]),
            events: Range::allow(&ranges, ["text/event-stream", "text/*", "*/*"]),
        }
    }
}

/// One media range of an `Accept` header.
struct Range<'a> {
    kind: &'a str,
    is_allowed: bool,
}

impl<'a> Range<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(';').map(str::trim);
        let kind = parts.next().filter(|kind| !kind.is_empty())?;
        let quality = parts.find_map(|part| part.strip_prefix("q=").or(part.strip_prefix("Q=")));
        let quality = quality.and_then(|text| text.parse::<f32>().ok());
        Some(Self { kind, is_allowed: quality != Some(0.0) })
    }

    /// Whether `ranges` allow a media type. Of its `names`, the most exact comes first and decides.
    fn allow(ranges: &[Self], names: [&str; 3]) -> bool {
        for name in names {
            let mut naming =
                ranges.iter().filter(|range| range.kind.eq_ignore_ascii_case(name)).peekable();
            if naming.peek().is_some() {
                return naming.any(|range| range.is_allowed);
            }
        }
        false
    }
}
