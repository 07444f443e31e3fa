//! The two ends of a replay log: the task that fills it, and the connection that reads it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use compere_transport::__private::lock;
use futures_util::{Stream, StreamExt, stream};

use super::copy::StreamCopy;
use super::log::{ConnectionId, ReplayLog};
use super::logs::{LogKey, Logs, WatchedLog};
use super::{EventId, Items, KEPT_FOR, StreamItem, detached, message_texts};
use crate::core::{Charge, Event, Standing};

/// Moves one stream's events into its log.
pub(super) struct Recording {
    pub(super) logs: Arc<Logs>,
    pub(super) key: LogKey,
    pub(super) log: WatchedLog,
    pub(super) copy: StreamCopy,
    pub(super) can_poll: bool,
    /// How long it goes on with no client connected.
    pub(super) patience: Duration,
}

impl Recording {
    /// `charge` is that of the calls which make the events. The log is counted beside it.
    pub(super) async fn run(self, events: impl Stream<Item = Event>, charge: Charge) {
        let of_calls = charge.bytes();
        let charge = Mutex::new(charge);
        let is_worth_keeping = tokio::select! {
            biased;
            () = self.copy.keep_alive() => false,
            () = self.fill(events, |bytes| lock(&charge).resize(of_calls + bytes)) => true,
            () = self.abandoned(&charge) => false,
        };
        let charge = charge.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.logs.finish(self.key, &self.log, is_worth_keeping.then_some(charge));
        self.copy.finish(KEPT_FOR).await;
    }

    async fn fill(&self, events: impl Stream<Item = Event>, count: impl Fn(usize)) {
        let mut events = std::pin::pin!(events);
        let mut log = self.log.subscribe();
        while let Some(event) = events.next().await {
            if self.can_poll && matches!(event, Event::Release) {
                self.log.send_modify(ReplayLog::release_reader);
            }
            for json in message_texts(event) {
                drop(log.wait_for(ReplayLog::has_room).await);
                let number = log.borrow().next_number();
                // The copy comes first, so that no client has an event which the copy lacks.
                self.copy.add(number, &json).await;
                self.log.send_modify(|log| log.push(json));
                let bytes = log.borrow().bytes();
                count(bytes);
            }
        }
    }

    /// Returns once no client has been connected for `patience`, or when room is needed meanwhile.
    async fn abandoned(&self, charge: &Mutex<Charge>) {
        let mut log = self.log.subscribe();
        loop {
            drop(log.wait_for(|log| !log.is_attached()).await);
            // A client that was told to go and poll has not left.
            let was_released = log.borrow().was_released();
            let standing = if was_released { Standing::Idle } else { Standing::Unattended };
            let must_give_way = detached::offer(&mut lock(charge), standing);
            tokio::select! {
                biased;
                () = must_give_way => return,
                _ = log.wait_for(ReplayLog::is_attached) => lock(charge).withdraw(),
                () = tokio::time::sleep(self.patience) => return,
            }
        }
    }
}

impl Drop for Recording {
    // A recording that is stopped at shutdown must not leave its reader waiting.
    fn drop(&mut self) {
        self.log.send_modify(ReplayLog::finish);
    }
}

/// Makes a new connection the reader of `log`, from after the event `after`.
pub(super) fn read(log: WatchedLog, stream: u64, after: Option<u64>, can_poll: bool) -> Items {
    let mut attached = None;
    log.send_modify(|log| attached = Some(log.attach(after)));
    let (connection, start) = attached.expect("`send_modify` runs its closure");
    let first = if can_poll {
        StreamItem::Position(EventId { stream, number: start }.encode())
    } else {
        StreamItem::Open
    };
    let rest = stream::unfold(Reading { log, connection }, move |reading| async move {
        let (number, json) = reading.next().await?;
        let id = Some(EventId { stream, number }.encode());
        Some((StreamItem::Message { id, json }, reading))
    });
    stream::iter([first]).chain(rest).boxed()
}

/// One connection's hold on a log.
struct Reading {
    log: WatchedLog,
    connection: ConnectionId,
}

impl Reading {
    async fn next(&self) -> Option<(u64, String)> {
        drop(self.log.subscribe().wait_for(|log| !log.must_wait(self.connection)).await);
        let mut event = None;
        self.log.send_modify(|log| event = log.take(self.connection));
        event
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.log.send_modify(|log| log.detach(self.connection));
    }
}
