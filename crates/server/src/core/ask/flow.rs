//! The state of a flow, and its way through the client as `requestState`.

use std::sync::Arc;
use std::time::Duration;

use compere_seal::Sealer;
use compere_types::{ErrorObject, InputRequired};
use serde::{Deserialize, Serialize};

use super::round_state::Notes;
use super::{FlowId, RoundSealer, SpentFlows};
use crate::core::{Call, Core, HandlerError, Reply, StoreError};

/// The version of [`Flow`]'s JSON. Tokens of an earlier release must open in every later one.
const FORMAT: u32 = 1;

/// What a server needs in order to seal flows, and to run each body at most once.
pub(crate) struct Flows {
    pub(crate) sealer: Sealer,
    pub(crate) key_prefix: String,
    pub(crate) spent: Arc<dyn SpentFlows>,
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

/// Opens and seals the flow of one request, and keeps its body from running twice.
pub(super) struct FlowGuard {
    core: Arc<Core>,
    sealer: RoundSealer,
}

impl FlowGuard {
    pub(super) fn new(call: &Call) -> Self {
        Self { core: call.core().clone(), sealer: RoundSealer::new(call, "request-state") }
    }

    /// The flow that the request goes on with, if it is not the first of one.
    pub(super) async fn open(&self) -> Result<Option<Flow>, ErrorObject> {
        match self.sealer.open::<Flow>().await? {
            Some(flow) if flow.format != FORMAT => Err(self.sealer.reject("malformed")),
            flow => Ok(flow),
        }
    }

    /// Seals `flow` into the reply that asks `questions`.
    pub(super) async fn next_round(
        &self,
        mut flow: Flow,
        questions: InputRequired,
        is_repeatable: bool,
    ) -> Result<Reply, HandlerError> {
        if flow.rounds == 0 && !is_repeatable {
            flow.epoch = self.epoch().await?;
        }
        flow.rounds += 1;
        let limit = self.core.settings.max_rounds;
        if flow.rounds > limit {
            return Err(too_many_rounds(limit).into());
        }
        let token = self.sealer.seal(&flow).await?;
        Ok(Reply::InputRequired(questions.request_state(token)))
    }

    pub(super) async fn check_unspent(&self, flow: &Flow) -> Result<(), ErrorObject> {
        let is_spent = self.core.flows.spent.is_spent(&self.spent_key(flow)).await;
        if is_spent.map_err(unguarded)? {
            return Err(self.sealer.reject("spent"));
        }
        self.check_epoch(flow).await
    }

    /// Claims the one run of the body.
    ///
    /// A token lives for one `round_timeout`, and a round that opened one gets another to reach
    /// this point. So a record that lasts for two covers every copy.
    pub(super) async fn spend(&self, flow: &Flow) -> Result<(), ErrorObject> {
        if self.core.flows.sealer.now() >= self.sealer.expiry() {
            return Err(self.sealer.reject("expired"));
        }
        let is_first = self.core.flows.spent.spend(&self.spent_key(flow), self.keep()).await;
        if !is_first.map_err(unguarded)? {
            return Err(self.sealer.reject("spent"));
        }
        self.check_epoch(flow).await
    }

    /// The epoch is read after the record, so a loss of data at any time before that shows.
    async fn check_epoch(&self, flow: &Flow) -> Result<(), ErrorObject> {
        if self.epoch().await? != flow.epoch {
            return Err(self.sealer.reject("store lost data"));
        }
        Ok(())
    }

    async fn epoch(&self) -> Result<String, ErrorObject> {
        let flows = &self.core.flows;
        let key = format!("{}epoch", flows.key_prefix);
        flows.spent.epoch(&key, self.keep()).await.map_err(unguarded)
    }

    fn keep(&self) -> Duration {
        2 * self.core.settings.round_timeout
    }

    fn spent_key(&self, flow: &Flow) -> String {
        format!("{}spent:{}.{}", self.core.flows.key_prefix, flow.id, flow.step)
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
