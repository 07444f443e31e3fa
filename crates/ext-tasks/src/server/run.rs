//! The runner of one task: it holds the lease, and keeps the body and the record in step.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use compere_server::{BoxFuture, Call, Detached, Reply, StoreError};
use compere_types::methods::Progressed;
use compere_types::{ErrorObject, RawJson, excerpt};
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use super::Engine;
use super::desk::Desk;
use super::launch::Leash;
use super::ledger::Record;

/// The least time between two status messages, since each is a write to the store.
const MESSAGE_GAP: Duration = Duration::from_millis(250);

pub(super) struct Run {
    pub(super) engine: Arc<Engine>,
    pub(super) desk: Arc<Desk>,
    pub(super) call: Call,
    pub(super) owner: Option<String>,
    pub(super) _turn: OwnedSemaphorePermit,
}

impl Run {
    pub(super) async fn drive(
        self,
        work: BoxFuture<'static, Result<Reply, ErrorObject>>,
        leash: Leash,
    ) {
        tokio::select! {
            () = self.see_through(work, leash) => {}
            never = self.hold_lease() => match never {},
            // The store ends a task too, but may be out of reach.
            () = sleep(self.engine.settings.ttl) => {}
        }
        self.desk.close();
    }

    async fn see_through(
        &self,
        work: BoxFuture<'static, Result<Reply, ErrorObject>>,
        mut leash: Leash,
    ) {
        // On a task of its own, so that a body which is slow to yield does not cost the lease.
        let mut body = JoinSet::new();
        body.spawn(work.in_current_span());
        let outcome = tokio::select! {
            Some(outcome) = body.join_next() => outcome,
            () = self.keep_in_step() => return,
            never = self.note_progress(&mut leash.call) => match never {},
        };
        leash.is_finished = true;
        let outcome = match outcome {
            Ok(Ok(Reply::InputRequired(_))) => Err(ErrorObject::internal(
                "A task cannot return `InputRequired`. Ask in a resolver, or with `CurrentTask`.",
            )),
            Ok(outcome) => outcome,
            Err(error) => {
                tracing::error!(%error, "A task failed");
                Err(ErrorObject::internal("Internal error"))
            }
        };
        self.settle(self.call.encode(outcome)).await;
    }

    /// Returns when the task has ended elsewhere: it was cancelled, given up, or has expired.
    async fn keep_in_step(&self) {
        loop {
            match self.edit(|record| self.desk.copy_to(record)).await {
                Ok(Some(record)) if !record.task.status.is_terminal() => {
                    self.desk.hand_over(record.answers);
                    tokio::select! {
                        () = self.desk.touched.notified() => {}
                        () = self.engine.changed(&self.desk.id, record.revision) => {}
                    }
                }
                Ok(_) => return,
                Err(full @ StoreError::Full(_)) => {
                    let stopped = full.refuse("The task was stopped at a question.");
                    if self.edit_to(&Err(stopped)).await.is_ok() {
                        return;
                    }
                    sleep(self.engine.settings.beat()).await;
                }
                Err(error) => self.wait_out(&error).await,
            }
        }
    }

    /// Writes the outcome, however long the store is away: the work cannot be done again.
    async fn settle(&self, mut outcome: Result<RawJson, ErrorObject>) {
        let mut may_shrink = true;
        while let Err(error) = self.edit_to(&outcome).await {
            match error {
                StoreError::Full(_) if std::mem::take(&mut may_shrink) => {
                    outcome = Err(error.refuse("The task ran, but its result could not be kept."));
                }
                error => self.wait_out(&error).await,
            }
        }
    }

    async fn hold_lease(&self) -> Infallible {
        let settings = &self.engine.settings;
        sleep(settings.beat()).await;
        loop {
            let renewal = settings.store.renew(&self.desk.id, settings.lease);
            match self.engine.in_time(renewal).await {
                Ok(()) => sleep(settings.beat()).await,
                Err(error) => self.wait_out(&error).await,
            }
        }
    }

    /// A task has no notifications, so progress becomes its status message and the rest is dropped.
    async fn note_progress(&self, notifications: &mut Detached) -> Infallible {
        let mut batches = notifications.ready_chunks(1024);
        while let Some(batch) = batches.next().await {
            if let Some(update) = batch.iter().rev().find_map(|it| it.read::<Progressed>()) {
                self.desk.say(match (update.message, update.total) {
                    (Some(message), _) => excerpt(&message).into_owned(),
                    (None, Some(total)) => format!("{} of {total}", update.progress),
                    (None, None) => update.progress.to_string(),
                });
            }
            sleep(MESSAGE_GAP).await;
        }
        std::future::pending().await
    }

    async fn edit(&self, change: impl Fn(&mut Record)) -> Result<Option<Record>, StoreError> {
        self.engine.edit(&self.desk.id, self.owner.as_deref(), change).await
    }

    async fn edit_to(&self, outcome: &Result<RawJson, ErrorObject>) -> Result<(), StoreError> {
        self.edit(|record| record.settle(outcome.clone())).await.map(drop)
    }

    async fn wait_out(&self, error: &StoreError) {
        tracing::warn!(%error, "The store of tasks failed, and is tried again");
        sleep(self.engine.settings.beat().min(Duration::from_secs(1))).await;
    }
}
