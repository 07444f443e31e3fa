//! The right to run a flow's body, which one copy of its round gets. The others get that one's result.
//!
//! A claim is a random name, stored with the flow's spent key. Two notes go by that name: a lease
//! while the body runs, and then its outcome. A key is never given back, since a command that was
//! thought lost may still arrive. So after a claim that did not run, the next is made on a key that
//! is named after it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use compere_types::ErrorObject;
use tokio::time::sleep;

use super::outcome::{Outcome, already_started};
use crate::core::{Core, Reply, StoreError, hex};

/// How long after a replica's death the copies of its round stop waiting.
const LEASE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// After an outage, an outcome that was waiting to be written may come later than a copy does.
const GRACE: Duration = Duration::from_secs(2);
const CLAIM_TRIES: u32 = 3;
/// How often an outcome is offered to a store that is down: for about a minute.
const OUTCOME_TRIES: u32 = 120;

/// The one run of one step of a flow.
pub(super) struct Run {
    pub(super) core: Arc<Core>,
    pub(super) caller: Option<Arc<str>>,
    pub(super) key: String,
    /// How long its records are kept.
    pub(super) keep: Duration,
}

/// What the copy of a round that is not the first is answered with.
pub(super) type Earlier = Box<Result<Reply, ErrorObject>>;

pub(super) enum Claimed {
    Won(Box<Claim>),
    Lost(Earlier),
}

/// Writes its outcome when it is dropped, which is all that a cancelled call can do.
pub(crate) struct Claim {
    core: Arc<Core>,
    caller: Option<Arc<str>>,
    name: String,
    keep: Duration,
    /// `None` once it is written, or if no copy can come.
    outcome: Option<Outcome>,
}

impl Run {
    /// The answer of the copy that has run the body, if one has. It waits while that is running.
    pub(super) async fn earlier(&self) -> Result<Option<Earlier>, StoreError> {
        let mut key = self.key.clone();
        while let Some(claimant) = self.core.flows.spent.claimant(&key).await? {
            match self.answer_of(&claimant).await {
                Some(answer) => return Ok(Some(answer)),
                None => key = self.key_after(&claimant),
            }
        }
        Ok(None)
    }

    /// Tries to be the copy that runs the body. Without `may_be_resent`, no outcome is kept.
    pub(super) async fn claim(&self, may_be_resent: bool) -> Result<Claimed, StoreError> {
        let mut claim = Box::new(Claim {
            core: self.core.clone(),
            caller: self.caller.clone(),
            name: hex(&compere_seal::random::<16>()),
            keep: self.keep,
            outcome: None,
        });
        if may_be_resent {
            // First, so that no copy sees the claim without it.
            claim.renew_lease().await?;
            claim.outcome = Some(Outcome::DidNotRun);
        }
        let mut key = self.key.clone();
        loop {
            let claimant = self.try_claim(&key, &claim.name).await?;
            if claimant == claim.name {
                return Ok(Claimed::Won(claim));
            }
            match self.answer_of(&claimant).await {
                Some(answer) => {
                    claim.outcome = None;
                    return Ok(Claimed::Lost(answer));
                }
                None => key = self.key_after(&claimant),
            }
        }
    }

    /// A claim that got no answer may have been made all the same, and making it again finds out.
    async fn try_claim(&self, key: &str, name: &str) -> Result<String, StoreError> {
        let mut tries = 1;
        loop {
            match self.core.flows.spent.claim(self.caller.as_deref(), key, name, self.keep).await {
                Err(StoreError::Unavailable(_)) if tries < CLAIM_TRIES => tries += 1,
                claimant => return claimant,
            }
            sleep(FIRST_PAUSE * tries).await;
        }
    }

    fn key_after(&self, claimant: &str) -> String {
        format!("{}.{claimant}", self.key)
    }

    /// What the claim called `claimant` came to, or `None` if its body never started.
    async fn answer_of(&self, claimant: &str) -> Option<Earlier> {
        let why = match self.wait_for_outcome(claimant).await {
            Ok(Some(Outcome::DidNotRun)) => return None,
            Ok(Some(Outcome::Answered(answer))) => return Some(answer),
            Ok(Some(Outcome::TooLarge)) => "its result was too large to keep",
            Ok(Some(Outcome::Interrupted)) => "it was interrupted",
            Ok(None) => "its result is not known",
            // This must not say that it did not run.
            Err(error) => {
                let consequence =
                    "This action may have started, so send only this same round again.";
                return Some(Box::new(Err(error.refuse(consequence))));
            }
        };
        Some(Box::new(Err(already_started(why))))
    }

    async fn wait_for_outcome(&self, claimant: &str) -> Result<Option<Outcome>, StoreError> {
        if claimant.is_empty() {
            return Ok(None);
        }
        let store = &self.core.flows.spent;
        let mut pause = FIRST_PAUSE;
        let mut without_lease = Duration::ZERO;
        while without_lease < GRACE {
            let is_running =
                store.note(&note_key(&self.core, "running", claimant)).await?.is_some();
            if let Some(note) = store.note(&note_key(&self.core, "outcome", claimant)).await? {
                return Ok(Some(Outcome::decode(&self.core, claimant, &note).await));
            }
            without_lease = if is_running { Duration::ZERO } else { without_lease + pause };
            sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        Ok(None)
    }
}

fn note_key(core: &Core, kind: &str, claimant: &str) -> String {
    format!("{}{kind}:{claimant}", core.flows.key_prefix)
}

impl Claim {
    async fn renew_lease(&self) -> Result<(), StoreError> {
        let key = note_key(&self.core, "running", &self.name);
        self.core.flows.spent.set_note(self.caller.as_deref(), &key, "1", LEASE).await
    }

    /// Tells the copies of the round to go on waiting, for as long as this is polled.
    pub(super) async fn hold_lease(&self) -> Infallible {
        while self.outcome.is_some() {
            sleep(LEASE / 3).await;
            // If the lease runs out, they are told that the result is not known.
            let _ = self.renew_lease().await;
        }
        std::future::pending().await
    }

    pub(super) fn note_start(&mut self) {
        if let Some(outcome) = &mut self.outcome {
            *outcome = Outcome::Interrupted;
        }
    }

    /// Keeps `answer` for the copies of the round, if it is the body's.
    pub(crate) fn settle(&mut self, answer: &Result<Reply, ErrorObject>) {
        if let Some(Outcome::Interrupted) = self.outcome {
            self.outcome = Some(Outcome::Answered(Box::new(answer.clone())));
        }
        self.write();
    }

    fn write(&mut self) {
        let Some(outcome) = self.outcome.take() else { return };
        let core = self.core.clone();
        let caller = self.caller.clone();
        let name = self.name.clone();
        let keep = self.keep;
        (self.core.flows.spawn)(Box::pin(async move {
            let key = note_key(&core, "outcome", &name);
            let is_answer = matches!(outcome, Outcome::Answered(_));
            let mut note = outcome.encode(&core, &name).await;
            for _ in 0..OUTCOME_TRIES {
                match core.flows.spent.set_note(caller.as_deref(), &key, &note, keep).await {
                    Ok(()) => return,
                    Err(StoreError::Full(_)) if is_answer => {
                        note = Outcome::TooLarge.encode(&core, &name).await;
                    }
                    Err(_) => {}
                }
                sleep(LONGEST_PAUSE).await;
            }
            tracing::warn!("The outcome of a confirmed call could not be kept");
        }));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.write();
    }
}
