//! Asking the user. A call that asks is a flow of rounds, and this runs one round.
//!
//! The resolver starts afresh on each round. A question that has no answer yet records itself and
//! stays pending; the resolver is then dropped, and the questions go out with the sealed state. The
//! body runs only when the resolver has finished.

mod choose;
mod claim;
mod extract;
mod flow;
mod outcome;
pub(crate) mod outliving;
mod question;
mod relay;
mod round_state;
mod sealing;
mod spent;
mod spent_in_memory;

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use compere_transport::__private::lock;
use compere_transport::BoxFuture;
use compere_types::{
    ClientCapabilities, ErrorObject, InputKind, InputRequest, InputRequired, InputResponses,
    RawJson, TreeLimit, excerpt,
};

pub use self::choose::Choice;
pub(crate) use self::claim::Claim;
use self::claim::Claimed;
pub use self::extract::{Answers, FlowId, Resolved};
use self::flow::{Flow, FlowGuard, Opening};
pub(crate) use self::flow::{Flows, too_many_rounds};
pub use self::question::{Ask, Form, Question};
use self::round_state::RoundState;
pub use self::sealing::RoundSealer;
pub use self::spent::SpentFlows;
pub(crate) use self::spent_in_memory::MemorySpentFlows;
use crate::core::items::{Functions, start};
use crate::core::{Call, Charge, HandlerError, Reply};

/// What the extractors of one round share.
pub(crate) struct Round {
    flow: FlowId,
    state: Mutex<RoundState>,
    resolved: Mutex<Option<Box<dyn Any + Send>>>,
    /// What came back for a body that asks by hand.
    answers: Answers,
    relay: Option<relay::Relay>,
}

pub(crate) async fn run_round(
    functions: &Functions,
    call: &mut Call,
    claim: &mut Option<Box<Claim>>,
) -> Result<Reply, HandlerError> {
    let mut guard = FlowGuard::new(call, functions.is_repeatable).await;
    let resumed = match guard.open().await? {
        Opening::First => None,
        Opening::Resumed(flow) => Some(flow),
        Opening::Resent(answer) => return replay(call, *answer),
    };
    let _trees = charge_for_trees(call)?;
    let responses: InputResponses = (call.params().fields.decode_key("inputResponses"))
        .map_err(|error| ErrorObject::undecodable_params(&error))?
        .unwrap_or_default();
    let is_guarded = resumed.is_some() && !functions.is_repeatable;
    let is_for_body =
        resumed.as_ref().map_or(functions.resolver.is_none(), |flow| flow.asked_by_hand);
    let mut flow = resumed.unwrap_or_else(Flow::new);

    let (for_body, for_resolver) = if is_for_body {
        (responses, InputResponses::new())
    } else {
        (InputResponses::new(), responses)
    };
    let asker = functions.resolver.as_ref().map(|resolver| resolver.name).unwrap_or_default();
    let notes = std::mem::take(&mut flow.notes);
    let round = Arc::new(Round {
        flow: flow.id,
        state: Mutex::new(RoundState::new(asker, call.client_capabilities(), notes, for_resolver)),
        resolved: Mutex::new(None),
        answers: Answers { responses: for_body, state: flow.own_state.clone() },
        relay: None,
    });
    call.round = Some(round.clone());

    if let Some(resolver) = &functions.resolver {
        let mut resolving = start(&resolver.start, call).await?;
        let resolved = std::future::poll_fn(|context| match resolving.as_mut().poll(context) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending => lock(&round.state).poll_suspended(context).map(|()| None),
        });
        let resolved = resolved.await.transpose();
        drop(resolving);
        let (notes, questions) = lock(&round.state).close();
        flow.notes = notes;
        let Some(value) = resolved? else {
            flow.asked_by_hand = false;
            let questions = InputRequired::new().input_requests(questions);
            return guard.next_round(flow, questions).await;
        };
        *lock(&round.resolved) = Some(value);
    }

    let body = start(&functions.body, call).await?;
    let reply = if is_guarded {
        match guard.claim(&flow, call).await? {
            Claimed::Won(won) => run_claimed(call, claim.insert(won), body).await?,
            Claimed::Lost(answer) => return replay(call, *answer),
        }
    } else {
        call.pass_gates().await?;
        body.await?
    };
    match reply {
        Reply::InputRequired(questions) => by_hand(functions, call, flow, questions).await,
        reply => Ok(reply),
    }
}

/// Answers a copy of a confirmed round as the first was answered.
fn replay(call: &Call, answer: Result<Reply, ErrorObject>) -> Result<Reply, HandlerError> {
    call.outbox.facts().note_replayed();
    Ok(answer?)
}

/// Counts the answers and the client's capabilities, which a round holds as trees.
fn charge_for_trees(call: &Call) -> Result<Charge, ErrorObject> {
    let answers = call.params().fields.get("inputResponses");
    let texts = answers.into_iter().chain([call.client_capabilities_text()]);
    let size = |json: &RawJson| TreeLimit::excess(json.as_str()).min(TreeLimit::REQUEST.bytes());
    let mut charge = call.new_charge();
    charge.try_resize_for_call(texts.map(size).sum())?;
    Ok(charge)
}

/// Runs `body`, and keeps `claim` true to how far it has come.
async fn run_claimed(
    call: &Call,
    claim: &mut Claim,
    mut body: BoxFuture<'static, Result<Reply, HandlerError>>,
) -> Result<Reply, HandlerError> {
    tokio::select! {
        biased;
        passed = call.pass_gates() => passed?,
        never = claim.hold_lease() => match never {},
    }
    claim.note_start();
    call.outbox.facts().note_start_of_confirmed_body();
    if let Some(reply) = call.take_early_reply() {
        claim.settle(&Ok(reply));
    }
    tokio::select! {
        biased;
        reply = &mut body => reply,
        never = claim.hold_lease() => match never {},
    }
}

/// Starts a flow for a body that asked on its first run, with no round made for it.
pub(crate) async fn start_by_hand(
    functions: &Functions,
    call: &Call,
    asked: InputRequired,
) -> Result<Reply, HandlerError> {
    by_hand(functions, call, Flow::new(), asked).await
}

/// Checks that `question` is well formed, and one that `client` can answer.
fn admit(
    question: &InputRequest,
    client: &ClientCapabilities,
    asker: &str,
) -> Result<(), ErrorObject> {
    if let Some((what, required)) = question.lacking(client) {
        return Err(ErrorObject::missing_capability(what, asker, &required));
    }
    let InputKind::Sample(params) = &question.kind else { return Ok(()) };
    params
        .check()
        .map_err(|fault| ErrorObject::internal(format!("Cannot sample for {asker}: {fault}")))
}

async fn by_hand(
    functions: &Functions,
    call: &Call,
    mut flow: Flow,
    mut asked: InputRequired,
) -> Result<Reply, HandlerError> {
    let client = call.client_capabilities();
    let asker = format!("handler '{}'", excerpt(&call.name().unwrap_or_default()));
    for (_, question) in asked.input_requests.iter().flatten() {
        admit(question, &client, &asker)?;
    }
    // Nothing says beforehand which run of such a body is the last, so each is a step that is
    // spent by itself.
    flow.step += 1;
    flow.asked_by_hand = true;
    flow.own_state = asked.request_state.take();
    FlowGuard::new(call, functions.is_repeatable).await.next_round(flow, asked).await
}
