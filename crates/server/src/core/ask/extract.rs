//! What a body can take from its flow.

use std::fmt;
use std::sync::Arc;

use compere_transport::__private::lock;
use compere_types::InputResponses;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Round;
use crate::core::handler::extract::TypeTag;
use crate::core::{Call, FromCall, HandlerError, Needs};

pub(super) fn round(call: &Call) -> Result<&Arc<Round>, HandlerError> {
    Ok(call.round.as_ref().ok_or("an extractor uses the flow, but does not declare that")?)
}

/// The value that the resolver gave. It is not in the schema, so a model cannot make it up.
#[derive(Debug, Clone)]
pub struct Resolved<T>(pub T);

impl<T: Send + 'static> FromCall for Resolved<T> {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        let value = lock(&round(call)?.resolved).take().and_then(|value| value.downcast().ok());
        Ok(Self(*value.ok_or("an extractor uses `Resolved`, but does not declare it")?))
    }

    fn declare(needs: &mut Needs) {
        needs.resolved.push(TypeTag::of::<T>());
    }
}

/// Names one call through all its rounds, on any replica. Use it as an idempotency key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FlowId(u128);

impl FlowId {
    pub(super) fn random() -> Self {
        Self(u128::from_be_bytes(compere_seal::random()))
    }
}

impl FromCall for FlowId {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(round(call)?.flow)
    }

    fn declare(needs: &mut Needs) {
        needs.round = true;
        needs.flow_id = true;
    }
}

impl fmt::Display for FlowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for FlowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FlowId({self})")
    }
}

impl Serialize for FlowId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FlowId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        u128::from_str_radix(&text, 16).map(Self).map_err(serde::de::Error::custom)
    }
}

/// What has come back for a handler that returns [`Step::Ask`](crate::Step::Ask).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answers {
    /// The client's answers. Nothing has checked them, and a client may send some unasked.
    pub responses: InputResponses,
    /// The `request_state` that the handler gave last round. It was sealed, so it can be trusted.
    pub state: Option<String>,
}

impl Answers {
    /// The answer under `key`, if it is there and is a `T`, such as an `ElicitResult`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.responses.get(key)?).ok()
    }
}

impl FromCall for Answers {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(round(call)?.answers.clone())
    }

    fn declare(needs: &mut Needs) {
        needs.round = true;
    }
}
