//! The runner of one task: it holds the lease, and keeps the body and the record in step.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use compere_server::{
    BoxFuture, Call, Charge, Detached, DetachedEnd, Reply, Shutdown, Standing, StoreError,
};
use compere_types::jsonrpc::Notification;
use compere_types::methods::Progressed;
use compere_types::{ErrorObject, RawJson, excerpt};
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Engine;
use super::channel::TaskChannel;
use super::launch::CancelOnDrop;
use super::record::{Record, server_stopped};
use crate::wire::TaskProgress;

/// The least time between two status messages, since each is a write to the store.
const MESSAGE_GAP: Duration = Duration::from_millis(250);

pub(super) struct Run {
    pub(super) engine: Arc<Engine>,
    pub(super) channel: Arc<TaskChannel>,
    pub(super) call: Call,
    pub(super) owner: Option<String>,
}

/// Tells the layers around the call how its task has ended. One that is dropped first was cancelled.
struct EndReport<'a>(Option<&'a Call>);

impl EndReport<'_> {
    fn send(&mut self, end: DetachedEnd<'_>) {
        if let Some(call) = self.0.take() {
            call.report_detached_end(end);
        }
    }
}

impl Drop for EndReport<'_> {
    fn drop(&mut self) {
        self.send(None);
    }
}

impl Run {
    pub(super) async fn drive(
        self,
        work: BoxFuture<'static, Result<Reply, ErrorObject>>,
        detached: CancelOnDrop,
        charge: Charge,
        shutdown: Shutdown,
    ) {
        tokio::select! {
            () = self.run_to_end(work, detached, charge, shutdown) => {}
            never = self.hold_lease() => match never {},
            // The store ends a task too, but may be out of reach.
            () = sleep(self.engine.settings.ttl) => {}
        }
        self.channel.close();
    }

    async fn run_to_end(
        &self,
        work: BoxFuture<'static, Result<Reply, ErrorObject>>,
        mut detached: CancelOnDrop,
        charge: Charge,
        shutdown: Shutdown,
    ) {
        let mut report = EndReport(Some(&self.call));
        // On a task of its own, so that a body which is slow to yield does not cost the lease.
        let mut body = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
        let outcome = tokio::select! {
            biased;
            outcome = &mut body => outcome,
            stopped = self.stopped_by(&shutdown) => {
                drop((body, detached));
                report.send(None);
                return self.settle(Err(stopped)).await;
            }
            stopped = self.gives_way(charge) => {
                drop((body, detached));
                report.send(Some(&Err(stopped.clone())));
                self.settle(Err(stopped)).await;
                // Nobody has been attending to it.
                let release = self.engine.settings.store.release(&self.channel.id);
                return drop(self.engine.in_time(release).await);
            }
            () = self.sync_with_store() => return,
            never = self.note_progress(&mut detached.call) => match never {},
        };
        detached.is_finished = true;
        let unread = std::iter::from_fn(|| detached.call.next().now_or_never().flatten());
        self.note_last_report(&unread.collect::<Vec<_>>());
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
        report.send(Some(&outcome));
        self.settle(self.call.encode(outcome)).await;
    }

    /// Waits until a shutdown can no longer wait for this task, and gives the error that it ends with.
    async fn stopped_by(&self, shutdown: &Shutdown) -> ErrorObject {
        // The answer may take minutes, and may have no way to this process.
        let at_a_question = async {
            shutdown.started().await;
            self.channel.until_waiting_is(true).await;
        };
        tokio::select! {
            () = at_a_question => {}
            () = shutdown.time_is_up() => {}
        }
        server_stopped()
    }

    /// Offers `charge` while the task waits for an answer. If it must give way, this gives the error
    /// that it ends with.
    async fn gives_way(&self, mut charge: Charge) -> ErrorObject {
        loop {
            self.channel.until_waiting_is(true).await;
            let must_give_way = charge.offer_and_wait(Standing::Idle);
            tokio::select! {
                biased;
                () = must_give_way => break,
                () = self.channel.until_waiting_is(false) => charge.withdraw(),
            }
        }
        ErrorObject::internal(
            "The task was stopped at a question that had no answer, to make room in the server's \
             `memory_budget`. Some of its work may have happened.",
        )
    }

    /// Returns when the task has ended elsewhere: it was cancelled, given up, or has expired.
    async fn sync_with_store(&self) {
        loop {
            match self.edit(|record| self.channel.copy_to(record)).await {
                Ok(Some(record)) if !record.task.status.is_terminal() => {
                    self.channel.deliver_answers(record.answers);
                    tokio::select! {
                        () = self.channel.updated.notified() => {}
                        () = self.engine.changed(&self.channel.id, record.revision) => {}
                    }
                }
                Ok(_) => return,
                Err(full @ StoreError::Full(_)) => {
                    let stopped = full.refuse("The task was stopped at a question.");
                    if self.write_outcome(&Err(stopped)).await.is_ok() {
                        return;
                    }
                    sleep(self.engine.settings.renewal_interval()).await;
                }
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    /// Writes the outcome, however long the store is away: the work cannot be done again.
    async fn settle(&self, mut outcome: Result<RawJson, ErrorObject>) {
        let mut may_shrink = true;
        while let Err(error) = self.write_outcome(&outcome).await {
            match error {
                StoreError::Full(_) if may_shrink => {
                    may_shrink = false;
                    outcome = Err(error.refuse("The task ran, but its result could not be kept."));
                }
                error => self.pause_after(&error).await,
            }
        }
    }

    async fn hold_lease(&self) -> Infallible {
        let settings = &self.engine.settings;
        sleep(settings.renewal_interval()).await;
        loop {
            let renewal = settings.store.renew(&self.channel.id, settings.lease);
            match self.engine.in_time(renewal).await {
                Ok(()) => sleep(settings.renewal_interval()).await,
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    /// A task has no notifications, so progress becomes its status message and the rest is dropped.
    async fn note_progress(&self, notifications: &mut Detached) -> Infallible {
        let mut batches = notifications.ready_chunks(1024);
        while let Some(batch) = batches.next().await {
            self.note_last_report(&batch);
            sleep(MESSAGE_GAP).await;
        }
        std::future::pending().await
    }

    fn note_last_report(&self, notifications: &[Notification]) {
        if let Some(update) = notifications.iter().rev().find_map(|it| it.read::<Progressed>()) {
            let message = update.message.map(|message| excerpt(&message).into_owned());
            self.channel.set_progress(TaskProgress {
                progress: update.progress,
                total: update.total,
                message,
            });
        }
    }

    async fn edit(&self, change: impl Fn(&mut Record)) -> Result<Option<Record>, StoreError> {
        self.engine.edit(&self.channel.id, self.owner.as_deref(), change).await
    }

    async fn write_outcome(
        &self,
        outcome: &Result<RawJson, ErrorObject>,
    ) -> Result<(), StoreError> {
        let settle = |record: &mut Record| {
            self.channel.copy_progress_to(record);
            record.settle(outcome.clone());
        };
        self.edit(settle).await.map(drop)
    }

    async fn pause_after(&self, error: &StoreError) {
        tracing::warn!(%error, "The store of tasks failed, and is tried again");
        sleep(self.engine.settings.renewal_interval().min(Duration::from_secs(1))).await;
    }
}
