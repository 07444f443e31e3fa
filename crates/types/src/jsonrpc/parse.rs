//! Reads any envelope, and turns what cannot be read into the answer that it deserves.

use std::fmt;

use bytes::{Buf, Bytes};
use bytestring::ByteString;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::outline::{Outline, nests_deeper};
use super::{Limits, Message, Notification, Params, Request, RequestId, Response};
use crate::raw::{Members, Text, check_width, expect_empty};
use crate::{ErrorObject, RawJson, describe_json_error};

/// What one line, event or HTTP body held.
#[derive(Debug)]
pub enum Packet {
    /// One message.
    One(Result<Message, Malformed>),
    /// A batch, which is never empty.
    Batch(Vec<Result<Message, Malformed>>),
}

/// A message that could not be read.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Malformed {
    /// Its id, if that could be read.
    pub id: Option<RequestId>,
    /// What was wrong.
    pub error: ErrorObject,
    /// Whether it looked like a response.
    pub is_response: bool,
    /// Also true if it has an id and nothing else. A server takes that for a request without its
    /// method, and a client for a response without its result.
    pub may_be_response: bool,
    /// Whether it looked like a notification.
    pub is_notification: bool,
}

impl Malformed {
    /// The response to send, if any. Answering a notification or a response could start an
    /// exchange that never ends.
    pub fn into_response(self) -> Option<Response> {
        let silent = self.is_response || self.is_notification;
        (!silent).then_some(Response { id: self.id, outcome: Err(self.error) })
    }
}

impl Packet {
    /// Reads `bytes`. The messages share the buffer.
    pub fn parse(bytes: Bytes, limits: &Limits) -> Self {
        if bytes.len() <= limits.max_message_size
            && let Ok(text) = ByteString::try_from(bytes.clone())
            && let Some(message) = super::scan::message(&text, limits)
        {
            return Self::One(Ok(message));
        }
        Self::parse_with_serde(&bytes, limits)
    }

    /// Reads anything, and says what is wrong with it.
    #[cold]
    pub(super) fn parse_with_serde(whole: &Bytes, limits: &Limits) -> Self {
        let mut bytes = whole.clone();
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.advance(3);
        }
        let refuse = |error| Self::One(Err(Outline::of(&bytes).refuse(error)));
        if whole.len() > limits.max_message_size {
            return refuse(limits.too_large());
        }
        if nests_deeper(&bytes, limits.max_nesting) {
            return refuse(limits.too_deep());
        }
        if let Err(error) = crate::reserved::check(&bytes) {
            return refuse(invalid(error));
        }
        let text = match ByteString::try_from(bytes.clone()) {
            Ok(text) => text,
            Err(error) => return refuse(ErrorObject::parse(format!("not UTF-8: {error}"))),
        };
        if !text.trim_start().starts_with('[') {
            return Self::One(message(&text));
        }
        match read(&text, Items(limits.max_batch)) {
            Ok(Some(items)) if items.is_empty() => refuse(invalid("the batch is empty")),
            Ok(Some(items)) => {
                Self::Batch(items.iter().map(|item| message(&text.slice_ref(item.get()))).collect())
            }
            Ok(None) => refuse(limits.batch_too_long()),
            Err(error) => refuse(error),
        }
    }

    /// About how many bytes its requests take, or `None` if it has no request.
    pub fn size_of_requests(&self) -> Option<usize> {
        let size = |message: &Result<Message, Malformed>| match message {
            Ok(Message::Request(request)) => Some(request.size()),
            _ => None,
        };
        match self {
            Self::One(message) => size(message),
            Self::Batch(messages) => messages.iter().filter_map(size).reduce(|a, b| a + b),
        }
    }

    /// The messages, in order.
    pub fn into_messages(self) -> impl Iterator<Item = Result<Message, Malformed>> {
        let (one, many) = match self {
            Self::One(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        one.into_iter().chain(many)
    }
}

fn invalid(reason: impl fmt::Display) -> ErrorObject {
    ErrorObject::invalid_request(format!("Invalid request: {reason}"))
}

fn read<'a, V: Visitor<'a>>(text: &'a str, visitor: V) -> Result<V::Value, ErrorObject> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = deserializer.deserialize_any(visitor);
    value.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| {
        let reason = describe_json_error(&error);
        if error.is_data() { invalid(reason) } else { ErrorObject::parse(reason) }
    })
}

fn message(text: &ByteString) -> Result<Message, Malformed> {
    read(text, EnvelopeVisitor(text))
        .and_then(Envelope::into_message)
        .map_err(|error| Outline::of(text.as_bytes()).refuse(error))
}

#[derive(Default)]
pub(super) struct Envelope<'a> {
    pub(super) is_version_2: bool,
    pub(super) id: Option<&'a str>,
    pub(super) method: Option<ByteString>,
    pub(super) params: Params,
    pub(super) result: Option<RawJson>,
    error: Option<ErrorObject>,
}

impl Envelope<'_> {
    #[inline]
    pub(super) fn into_message(self) -> Result<Message, ErrorObject> {
        if !self.is_version_2 {
            return Err(invalid(r#"`jsonrpc` must be "2.0""#));
        }
        let id = self.id.and_then(RequestId::from_text);
        let params = self.params;
        match (self.method, id) {
            (Some(method), Some(id)) => Ok(Request { id, method, params }.into()),
            (Some(method), None) if self.id.is_none() => Ok(Notification { method, params }.into()),
            (Some(_), None) => Err(invalid("`id` must be a string or an integer")),
            (None, id) => match (self.error, self.result) {
                (Some(error), _) => Ok(Response { id, outcome: Err(error) }.into()),
                (None, Some(result)) => Ok(Response { id, outcome: Ok(result) }.into()),
                (None, None) => Err(invalid("it has no `method`, `result` or `error`")),
            },
        }
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Jsonrpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

struct EnvelopeVisitor<'a>(&'a ByteString);

impl<'de> Visitor<'de> for EnvelopeVisitor<'de> {
    type Value = Envelope<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut envelope = Envelope::default();
        while let Some(key) = map.next_key()? {
            match key {
                Key::Jsonrpc => envelope.is_version_2 = map.next_value::<Text<'_>>()?.0 == "2.0",
                Key::Id => envelope.id = Some(map.next_value::<&RawValue>()?.get()),
                Key::Method => {
                    let method: Option<Text<'_>> = map.next_value()?;
                    envelope.method = method.map(|method| crate::methods::intern(&method.0));
                }
                Key::Params => envelope.params = map.next_value_seed(ParamsVisitor(self.0))?,
                Key::Result => {
                    envelope.result =
                        Some(RawJson::within(self.0, map.next_value::<&RawValue>()?.get()))
                }
                Key::Error => {
                    let text = map.next_value::<Option<&RawValue>>()?;
                    let error =
                        text.map(|text| ErrorObject::read(&RawJson::within(self.0, text.get())));
                    envelope.error = error.transpose().map_err(serde::de::Error::custom)?;
                }
                Key::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(envelope)
    }
}

struct ParamsVisitor<'a>(&'a ByteString);

impl<'de> DeserializeSeed<'de> for ParamsVisitor<'de> {
    type Value = Params;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Params, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for ParamsVisitor<'de> {
    type Value = Params;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object as `params`")
    }

    fn visit_none<E>(self) -> Result<Params, E> {
        Ok(Params::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Params, D::Error> {
        // serde_json takes an object or an array for a struct, and nothing else.
        deserializer.deserialize_struct("", &[], self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Params, A::Error> {
        expect_empty(items, &self).map(|()| Params::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Params, A::Error> {
        let mut params = Params::default();
        while let Some(key) = map.next_key::<Text<'de>>()? {
            if key.0 == "_meta" {
                params.meta = map.next_value_seed(Members(self.0))?;
            } else {
                check_width(params.fields.0.len())?;
                let value = RawJson::within(self.0, map.next_value::<&RawValue>()?.get());
                params.fields.0.push((key.within(self.0), value));
            }
        }
        Ok(params)
    }
}

/// Reads the items of a batch, or `None` if there are more than the limit.
struct Items(usize);

impl<'de> Visitor<'de> for Items {
    type Value = Option<Vec<&'de RawValue>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a batch")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if items.len() <= self.0 {
                items.push(item);
            }
        }
        Ok((items.len() <= self.0).then_some(items))
    }
}
