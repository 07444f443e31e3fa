//! The state of a flow, and its way through the client as `requestState`.

use std::time::{Duration, SystemTime};

use compere_schema::canonical;
use compere_seal::{Binding, Sealer};
use compere_types::{ErrorObject, InputRequired};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::FlowId;
use super::sheet::Notes;
use crate::backend::{SpentFlows, StoreError};
use crate::{Call, HandlerError, Reply, Server};

/// The version of [`Flow`]'s JSON. Tokens of an earlier release must open in every later one.
const FORMAT: u32 = 1;

pub(crate) struct Flows {
    pub(crate) sealer: Sealer,
    pub(crate) key_prefix: String,
    pub(crate) spent: std::sync::Arc<dyn SpentFlows>,
}

/// Everything that a flow carries from one round to the next.
#[derive(Serialize, Deserialize)]
pub(super) struct Flow {
    format: u32,
    pub(super) id: FlowId,
    /// How many rounds of questions have gone out.
    rounds: u32,
    /// How many times the body has run, and asked by hand.
    pub(super) step: u32,
    /// Whether the last questions were the body's.
    pub(super) asked_by_hand: bool,
    pub(super) own_state: Option<String>,
    /// The epoch of the store of spent flows when the first questions went out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    epoch: String,
    #[serde(flatten)]
    pub(super) notes: Notes,
}

impl Flow {
    pub(super) fn new() -> Self {
        Self {
            format: FORMAT,
            id: FlowId::random(),
            rounds: 0,
            step: 0,
            asked_by_hand: false,
            own_state: None,
            epoch: String::new(),
            notes: Notes::default(),
        }
    }
}

/// The right of one request to open and seal the state of its own flow.
pub(super) struct Ticket<'a> {
    server: &'a Server,
    method: String,
    binding: Binding,
    issued: SystemTime,
}

impl<'a> Ticket<'a> {
    pub(super) fn new(server: &'a Server, call: &Call) -> Self {
        let principal = call.identity();
        let arguments =
            call.arguments.as_ref().map(|json| canonical(json.as_str())).unwrap_or_default();
        let name = call.name().unwrap_or_default();
        let binding = Binding::new("request-state").principal(principal.as_deref()).request(&[
            call.method().as_bytes(),
            name.as_bytes(),
            arguments.as_bytes(),
        ]);
        Self { server, method: call.method().into(), binding, issued: server.0.flows.sealer.now() }
    }

    pub(super) async fn open(&self, call: &Call) -> Result<Option<Flow>, ErrorObject> {
        let Some(token) = call.params().fields.get("requestState") else { return Ok(None) };
        let limit = self.server.0.settings.max_state_size;
        let token = token.to_str().filter(|token| token.len() <= limit);
        let token = token.ok_or_else(|| self.reject("malformed"))?;
        let opened = self.server.0.flows.sealer.open(&self.binding, &token).await;
        let flow = serde_json::from_slice::<Flow>(&opened.map_err(|why| self.reject(why))?.payload);
        flow.ok()
            .filter(|flow| flow.format == FORMAT)
            .map(Some)
            .ok_or_else(|| self.reject("malformed"))
    }

    /// Seals `flow` into the reply that asks `questions`.
    pub(super) async fn next_round(
        &self,
        mut flow: Flow,
        questions: InputRequired,
        is_repeatable: bool,
    ) -> Result<Reply, HandlerError> {
        let settings = &self.server.0.settings;
        if flow.rounds == 0 && !is_repeatable {
            flow.epoch = self.epoch().await?;
        }
        flow.rounds += 1;
        if flow.rounds > settings.max_rounds {
            return Err(too_many_rounds(settings.max_rounds).into());
        }
        // From when the flow was last seen unspent, so that no token outlives its spent record.
        let expires = self.issued + settings.round_timeout;
        let payload = serde_json::to_vec(&flow)?;
        let token = self.server.0.flows.sealer.seal(&self.binding, expires, &payload).await?;
        if token.len() > settings.max_state_size {
            return Err(ErrorObject::internal(format!(
                "Sealed state too large: the limit is {} bytes. Keep less in memos and answers, or \
                 raise `max_state_size`.",
                settings.max_state_size
            ))
            .into());
        }
        Ok(Reply::InputRequired(questions.request_state(token)))
    }

    pub(super) async fn check_unspent(&self, flow: &Flow) -> Result<(), ErrorObject> {
        let is_spent = self.server.0.flows.spent.is_spent(&self.spent_key(flow)).await;
        self.admit(flow, !is_spent.map_err(unguarded)?).await
    }

    /// Claims the one run of the body.
    ///
    /// A token lives for one `round_timeout`, and a round that opened one gets another to reach
    /// this point. So a record that lasts for two covers every copy.
    pub(super) async fn spend(&self, flow: &Flow) -> Result<(), ErrorObject> {
        let (flows, timeout) = (&self.server.0.flows, self.server.0.settings.round_timeout);
        if flows.sealer.now() >= self.issued + timeout {
            return Err(self.reject("expired"));
        }
        let is_first = flows.spent.spend(&self.spent_key(flow), self.keep()).await;
        self.admit(flow, is_first.map_err(unguarded)?).await
    }

    /// The epoch is read after the record, so a loss at any time before that shows.
    async fn admit(&self, flow: &Flow, is_unspent: bool) -> Result<(), ErrorObject> {
        match is_unspent {
            false => Err(self.reject("spent")),
            true if self.epoch().await? != flow.epoch => Err(self.reject("store lost data")),
            true => Ok(()),
        }
    }

    async fn epoch(&self) -> Result<String, ErrorObject> {
        let flows = &self.server.0.flows;
        let key = format!("{}epoch", flows.key_prefix);
        flows.spent.epoch(&key, self.keep()).await.map_err(unguarded)
    }

    fn keep(&self) -> Duration {
        2 * self.server.0.settings.round_timeout
    }

    fn spent_key(&self, flow: &Flow) -> String {
        format!("{}spent:{}.{}", self.server.0.flows.key_prefix, flow.id, flow.step)
    }

    /// The client gets the same bytes for every cause, so that it learns nothing from trying.
    fn reject(&self, reason: impl std::fmt::Display) -> ErrorObject {
        tracing::warn!("requestState rejected on {}: {reason}", self.method);
        ErrorObject::invalid_params("Invalid or expired requestState")
            .data(json!({ "reason": "invalid_request_state" }))
    }
}

pub(crate) fn too_many_rounds(limit: u32) -> ErrorObject {
    ErrorObject::internal(format!(
        "Too many rounds of questions: the limit is {limit}. Join questions into one round, or \
         raise `max_rounds`."
    ))
}

fn unguarded(error: StoreError) -> ErrorObject {
    error.refuse("Cannot make sure that this action runs only once, so it did not run.")
}
