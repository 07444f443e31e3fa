//! A server's questions to a client, in the one form that both eras use.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::jsonrpc::Params;
use crate::methods::{CreateMessage, Elicit, ListRoots, Method};
use crate::{ClientCapabilities, CreateMessageParams, ElicitParams, Empty, JsonObject, RawJson};

/// Questions, by the keys that their answers repeat.
pub type InputRequests = BTreeMap<String, InputRequest>;

/// Answers, by key. Only its question says what type an answer has, so each stays JSON.
pub type InputResponses = JsonObject;

wire! {
    /// A result that asks the client for more, and to call again.
    pub struct InputRequired {} optional {
        /// The questions.
        input_requests: InputRequests,
        /// State that the client sends back unchanged.
        request_state: String,
    }

    /// A directory or file that the client lets servers work in.
    pub struct Root {
        /// A `file:` URI.
        uri: String,
    } optional {
        /// Its name, for people.
        name: String,
    }

    /// The result of `roots/list`.
    pub struct ListRootsResult {
        /// The roots.
        roots: Vec<Root>,
    }
}

impl InputRequired {
    /// Adds a question under `key`.
    #[must_use]
    pub fn ask(mut self, key: impl Into<String>, question: impl Into<InputRequest>) -> Self {
        self.input_requests.get_or_insert_default().insert(key.into(), question.into());
        self
    }
}

/// One question to a client.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct InputRequest {
    /// What is asked.
    pub kind: InputKind,
    /// Fields beside `method` and `params` that this release does not know.
    pub extra: JsonObject,
}

/// What a question asks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum InputKind {
    /// For the user.
    Elicit(Box<ElicitParams>),
    /// For the model.
    Sample(Box<CreateMessageParams>),
    /// For the client's roots.
    Roots(Option<Empty>),
    /// A method that this release does not know, and its parameters.
    Other(String, Option<RawJson>),
}

impl InputRequest {
    /// Reads the question of that `method`.
    pub fn decode(method: &str, params: Option<RawJson>) -> serde_json::Result<Self> {
        let text = params.as_ref().map_or("null", RawJson::as_str);
        crate::TreeLimit::RESULT.check(text)?;
        match method {
            Elicit::NAME => serde_json::from_str(text).map(InputKind::Elicit),
            CreateMessage::NAME => serde_json::from_str(text).map(InputKind::Sample),
            ListRoots::NAME => serde_json::from_str(text).map(InputKind::Roots),
            _ => Ok(InputKind::Other(method.to_owned(), params)),
        }
        .map(Self::from)
    }

    /// The method that asks it.
    pub fn method(&self) -> &str {
        match &self.kind {
            InputKind::Elicit(_) => Elicit::NAME,
            InputKind::Sample(_) => CreateMessage::NAME,
            InputKind::Roots(_) => ListRoots::NAME,
            InputKind::Other(method, _) => method,
        }
    }

    /// Its parameters, for sending it as a request.
    pub fn params(&self) -> serde_json::Result<Params> {
        match &self.kind {
            InputKind::Elicit(params) => Params::encode(params),
            InputKind::Sample(params) => Params::encode(params),
            InputKind::Roots(params) => Params::encode(params),
            InputKind::Other(_, params) => Params::encode(params),
        }
    }

    /// The name and the declaration of the capability that this needs, if `client` lacks it.
    pub fn lacking(
        &self,
        client: &ClientCapabilities,
    ) -> Option<(&'static str, ClientCapabilities)> {
        let (declared, name, path): (_, _, &[_]) = match &self.kind {
            InputKind::Elicit(params) if params.is_url() => {
                (client.url_elicitation(), "URL elicitation", &["elicitation", "url"])
            }
            InputKind::Elicit(_) => {
                (client.form_elicitation(), "form elicitation", &["elicitation", "form"])
            }
            InputKind::Sample(params) if params.uses_tools() => {
                (client.sampling_tools(), "sampling tools", &["sampling", "tools"])
            }
            InputKind::Sample(_) => (client.sampling(), "sampling", &["sampling"]),
            InputKind::Roots(_) => (client.roots(), "roots", &["roots"]),
            InputKind::Other(..) => return None,
        };
        (!declared).then(|| (name, ClientCapabilities::default().with(path)))
    }
}

impl From<InputKind> for InputRequest {
    fn from(kind: InputKind) -> Self {
        Self { kind, extra: JsonObject::new() }
    }
}

impl From<ElicitParams> for InputRequest {
    fn from(params: ElicitParams) -> Self {
        InputKind::Elicit(Box::new(params)).into()
    }
}

impl From<CreateMessageParams> for InputRequest {
    fn from(params: CreateMessageParams) -> Self {
        InputKind::Sample(Box::new(params)).into()
    }
}

impl Serialize for InputRequest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("method", self.method())?;
        match &self.kind {
            InputKind::Elicit(params) => map.serialize_entry("params", params)?,
            InputKind::Sample(params) => map.serialize_entry("params", params)?,
            InputKind::Roots(Some(params)) => map.serialize_entry("params", params)?,
            InputKind::Other(_, Some(params)) => map.serialize_entry("params", params)?,
            InputKind::Roots(None) | InputKind::Other(_, None) => {}
        }
        self.extra.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for InputRequest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Parameters in which only a form's fields keep their order, which `Value` would lose.
        #[derive(Serialize, Deserialize)]
        struct AnyParams {
            #[serde(rename = "requestedSchema", skip_serializing_if = "Option::is_none")]
            form: Option<crate::FormSchema>,
            #[serde(flatten)]
            rest: JsonObject,
        }

        #[derive(Deserialize)]
        struct Wire {
            method: String,
            params: Option<AnyParams>,
            #[serde(flatten)]
            extra: JsonObject,
        }

        let Wire { method, params, extra } = Wire::deserialize(deserializer)?;
        let params = params.as_ref().map(RawJson::encode).transpose();
        let question = params.and_then(|params| Self::decode(&method, params));
        Ok(Self { extra, ..question.map_err(serde::de::Error::custom)? })
    }
}
