//! The state of a flow, and its way through the client as `requestState`.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use compere_seal::Sealer;
use compere_transport::__private::off_runtime_if_heavy;
use compere_transport::BoxFuture;
use compere_types::{ErrorObject, InputRequired, meta};
use serde::{Deserialize, Serialize};

use super::claim::{Claimed, Earlier, Run};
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
    /// Runs work that must outlive its call.
    pub(crate) spawn: Box<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>,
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
    /// When the last questions went out, in Unix milliseconds by that store's clock, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    issued: Option<u64>,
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
            issued: None,
            notes: Notes::default(),
        }
    }
}

/// How a round begins.
pub(super) enum Opening {
    First,
    Resumed(Flow),
    /// The flow's body has started before, and this is the answer.
    Resent(Earlier),
}

/// Opens and seals the flow of one request, and keeps its body from running twice.
pub(super) struct FlowGuard {
    core: Arc<Core>,
    /// The id of the principal, whose share of the store the flow's records take.
    caller: Option<Arc<str>>,
    sealer: RoundSealer,
    is_repeatable: bool,
    /// The store's time, just before the flow was seen to be unspent.
    seen_unspent_at: Option<u64>,
}

impl FlowGuard {
    pub(super) async fn new(call: &Call, is_repeatable: bool) -> Self {
        let round = call.clone();
        let seal = move || RoundSealer::new(&round, "request-state");
        Self {
            core: call.core().clone(),
            caller: call.principal().map(|principal| principal.id().into()),
            sealer: off_runtime_if_heavy(call.size_of_arguments(), seal).await,
            is_repeatable,
            seen_unspent_at: None,
        }
    }

    /// Opens the flow that the request goes on with. A round that was sent in time may be sent again
    /// after it, so a token that has just expired is still good for the first result.
    pub(super) async fn open(&mut self) -> Result<Opening, ErrorObject> {
        let Some((flow, is_late)) = self.sealer.open_even_if_late::<Flow>().await? else {
            return Ok(Opening::First);
        };
        if flow.format != FORMAT {
            return Err(self.sealer.reject("malformed"));
        }
        if !self.is_repeatable {
            self.seen_unspent_at = self.store_time().await?;
            // A resent round must not even run the resolver, which might ask something new.
            if let Some(answer) = self.run_of(&flow).earlier().await.map_err(unguarded)? {
                return Ok(Opening::Resent(answer));
            }
            self.check_record_would_show(&flow, self.seen_unspent_at).await?;
        }
        if is_late { Err(self.sealer.reject("expired")) } else { Ok(Opening::Resumed(flow)) }
    }

    /// Seals `flow` into the reply that asks `questions`.
    pub(super) async fn next_round(
        &self,
        mut flow: Flow,
        mut questions: InputRequired,
    ) -> Result<Reply, HandlerError> {
        if !self.is_repeatable {
            if flow.rounds == 0 {
                flow.epoch = self.epoch().await?;
            }
            // No token may be younger than a record of its flow, or it could outlive that.
            flow.issued = match self.seen_unspent_at {
                None => self.store_time().await?,
                seen => seen,
            };
        }
        flow.rounds += 1;
        let settings = &self.core.settings;
        if flow.rounds > settings.max_rounds {
            return Err(too_many_rounds(settings.max_rounds).into());
        }
        if self.is_repeatable || !settings.may_repeat_flows {
            questions = questions.meta(meta::RESENDABLE, true);
        }
        let token = self.sealer.seal(&flow).await?;
        Ok(Reply::InputRequired(questions.request_state(token)))
    }

    /// Claims the one run of the body.
    ///
    /// A token lives for one `round_timeout`, and a round that opened one gets another to reach
    /// this point. So a record that lasts for two covers every copy.
    pub(super) async fn claim(&self, flow: &Flow, call: &Call) -> Result<Claimed, ErrorObject> {
        if self.core.flows.sealer.now() >= self.sealer.expiry() {
            return Err(self.sealer.reject("expired"));
        }
        // A legacy client never sees the token, so it cannot send the round again.
        let may_be_resent = call.version().is_modern();
        let claimed = self.run_of(flow).claim(may_be_resent).await.map_err(unguarded)?;
        if let Claimed::Won(_) = claimed {
            let now = self.store_time().await?;
            self.check_record_would_show(flow, now).await?;
        }
        Ok(claimed)
    }

    /// Checks that the store would still have a record of `flow`, if one had been made. This comes
    /// after the look for one, so a loss or an expiry at any time before that shows.
    async fn check_record_would_show(
        &self,
        flow: &Flow,
        now: Option<u64>,
    ) -> Result<(), ErrorObject> {
        if let (Some(issued), Some(now)) = (flow.issued, now)
            && Duration::from_millis(now.saturating_sub(issued)) >= self.keep()
        {
            return Err(self.sealer.reject("expired"));
        }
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

    async fn store_time(&self) -> Result<Option<u64>, ErrorObject> {
        let time = self.core.flows.spent.time().await.map_err(unguarded)?;
        let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(time.map(|time| since_1970(time).as_millis() as u64))
    }

    fn keep(&self) -> Duration {
        2 * self.core.settings.round_timeout
    }

    fn run_of(&self, flow: &Flow) -> Run {
        let key = format!("{}spent:{}.{}", self.core.flows.key_prefix, flow.id, flow.step);
        Run { core: self.core.clone(), caller: self.caller.clone(), key, keep: self.keep() }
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
