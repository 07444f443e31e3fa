//! JSON-RPC envelopes. Parameters and results stay text until the method says what they are.
//!
//! ```
//! use compere_types::jsonrpc::{Limits, Message, Packet};
//!
//! let line = r#"{"jsonrpc":"2.0","id":"7","method":"tools/call","params":{"name":"add"}}"#;
//! let Packet::One(Ok(Message::Request(request))) = Packet::parse(line.into(), &Limits::default())
//! else {
//!     unreachable!()
//! };
//! assert_eq!(request.params.fields.get_str("name").unwrap(), "add");
//! assert_eq!(Message::from(request).encode(), line);
//! ```

pub(crate) mod encode;
mod id;
mod last_meta;
mod limits;
pub(crate) mod outline;
mod parse;
mod scan;

use bytestring::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::id::RequestId;
pub use self::limits::Limits;
pub use self::outline::Outline;
pub use self::parse::{Malformed, Packet};
use crate::methods::Notice;
use crate::{ErrorObject, RawJson, RawObject, TreeLimit};

/// Any JSON-RPC message.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// It wants a response.
    Request(Request),
    /// It must never be answered.
    Notification(Notification),
    /// It settles a request.
    Response(Response),
}

/// A call that wants a response.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// The response repeats this exactly.
    pub id: RequestId,
    pub(crate) method: ByteString,
    /// The parameters.
    pub params: Params,
}

/// A one-way message.
#[derive(Debug, Clone, PartialEq)]
pub struct Notification {
    pub(crate) method: ByteString,
    /// The parameters.
    pub params: Params,
}

/// The answer to a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Response {
    /// The request's id. Only an error can lack one, when the request could not be read.
    pub id: Option<RequestId>,
    /// The result, or the error.
    pub outcome: Result<RawJson, ErrorObject>,
}

/// The parameters of a request or notification, with `_meta` apart.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Params {
    /// Every member but `_meta`.
    pub fields: RawObject,
    /// The members of `_meta`.
    pub meta: RawObject,
}

impl Params {
    /// Serialises `value`, which must be an object or a unit.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        let mut fields = RawJson::encode(value)?.members()?;
        let meta = fields.remove("_meta").map(|meta| meta.members()).transpose()?;
        Ok(Self { fields, meta: meta.unwrap_or_default() })
    }

    /// Deserialises all the parameters, `_meta` included, within [`TreeLimit::REQUEST`].
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        self.to_json().decode_within(TreeLimit::REQUEST)
    }

    /// All the parameters as one text.
    pub fn to_json(&self) -> RawJson {
        let mut text = String::with_capacity(self.text_len());
        self.write(&mut text);
        RawJson::trusted(text)
    }
}

impl Request {
    /// Makes a request.
    pub fn new(id: impl Into<RequestId>, method: &str, params: Params) -> Self {
        Self { id: id.into(), method: crate::methods::intern(method), params }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The protocol version in `_meta`, which only a modern request has.
    pub fn declared_version(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.params.meta.get_str(crate::meta::PROTOCOL_VERSION)
    }

    /// The progress token in `_meta`, if there is a valid one. One of over 1 KiB is ignored, since
    /// every report would hold a copy.
    pub fn progress_token(&self) -> Option<RequestId> {
        let token = self.params.meta.get(crate::meta::PROGRESS_TOKEN);
        RequestId::from_raw(token.filter(|token| token.as_str().len() <= 1 << 10)?)
    }

    /// The response that gives this request `outcome`.
    pub fn answer(&self, outcome: Result<RawJson, ErrorObject>) -> Response {
        Response { id: Some(self.id.clone()), outcome }
    }
}

impl Notification {
    /// Makes a notification of any method.
    pub fn new(method: &str, params: Params) -> Self {
        Self { method: crate::methods::intern(method), params }
    }

    /// Makes a notification of a declared method.
    ///
    /// # Panics
    /// If the parameters do not serialise as an object, which is a fault in their type.
    pub fn of<N: Notice>(params: &N::Params) -> Self {
        Self::new(N::NAME, Params::encode(params).expect("parameters serialise as an object"))
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters, if this is a well-formed `N`.
    pub fn read<N: Notice>(&self) -> Option<N::Params> {
        (self.method == N::NAME)
            .then(|| self.params.to_json().decode_within(TreeLimit::RESULT).ok())?
    }
}

impl From<Request> for Message {
    fn from(request: Request) -> Self {
        Self::Request(request)
    }
}

impl From<Notification> for Message {
    fn from(notification: Notification) -> Self {
        Self::Notification(notification)
    }
}

impl From<Response> for Message {
    fn from(response: Response) -> Self {
        Self::Response(response)
    }
}
