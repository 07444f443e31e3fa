//! Answers a pipe of whole messages: the server's side of stdio.
//!
//! The read loop runs no handler and waits for none, so it can always read a cancellation. Each
//! packet's events are polled by a task of their own, which hands them to the one writer.

use std::pin::pin;
use std::time::Duration;

use compere_transport::{Cause, CloseReason, Duplex, Error, Serve};
use compere_types::jsonrpc::{Message, Packet};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio::task::{self, JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::watch::Watch;
use crate::{Budget, Charge, Connection, Endpoint, Event, Events, RequestContext, Server};

/// How long calls may go on after the peer has closed its side.
const DRAIN: Duration = Duration::from_secs(5);
/// How long it then has to read the answers.
const LAST_WRITES: Duration = Duration::from_secs(60);
/// A message of more bytes than this counts against the memory budget until it is written.
const LARGE: usize = 16 << 10;
/// Messages that wait for a slow reader before the calls that made them must wait too.
const WRITE_QUEUE: usize = 128;

/// A message on its way to the writer.
type Queued = (String, Option<Box<Charge>>);

impl Serve for Server {
    async fn serve(&self, duplex: impl Duplex) -> Result<(), Error> {
        Endpoint::new(self.clone()).connect(RequestContext::new()).serve(duplex).await
    }

    async fn shut_down(&self) {
        Endpoint::new(self.clone()).shut_down(DRAIN, async {}).await;
    }
}

impl Connection {
    /// Answers the messages of `duplex` until the peer closes it, then lets calls finish for five
    /// seconds, and writes their answers. If the endpoint shuts down first, it reads no more and lets
    /// every call finish.
    ///
    /// # Errors
    /// If the pipe breaks, or if the peer has not read the answers a minute after that.
    pub async fn serve(self, duplex: impl Duplex) -> Result<(), Error> {
        let watch = Watch::start()?;
        // As a task, the loop shares a worker with the calls that it starts. Left in `main`, it would
        // wake another thread for each.
        let running = AbortOnDropHandle::new(tokio::spawn(async move {
            let outcome = run(self, &duplex, watch).await;
            duplex.close().await;
            outcome
        }));
        running
            .await
            .unwrap_or_else(|panic| Err(Error::Closed(Cause::new(panic.to_string(), panic).into())))
    }
}

async fn run(connection: Connection, duplex: &impl Duplex, watch: Watch) -> Result<(), Error> {
    let (out, queued) = mpsc::channel(WRITE_QUEUE);
    let mut writing = pin!(write_all(duplex, queued));
    let announcing =
        announce(connection.notifications(), connection.endpoint().clone(), out.clone());
    // As a task, it is not polled again for each message that is read or written.
    let announcing = AbortOnDropHandle::new(tokio::spawn(announcing));
    let mut reader = Reader { connection, out, watch, tasks: JoinSet::new() };
    let patience = tokio::select! {
        biased;
        outcome = &mut writing => return outcome,
        // Whoever shuts the endpoint down has a time limit of their own.
        _ = announcing => Duration::MAX,
        outcome = reader.read_all(duplex) => {
            outcome?;
            DRAIN
        }
    };
    let Reader { connection, out, tasks, .. } = reader;
    connection.end_input();
    drop(out);
    // The writer ends when the last call has dropped its sender.
    let mut outcome = tokio::time::timeout(patience, &mut writing).await;
    if outcome.is_err() {
        connection.stop_calls();
        outcome = tokio::time::timeout(LAST_WRITES, writing).await;
    }
    drop((connection, tasks));
    outcome.unwrap_or_else(|_| {
        Err(Error::closed(CloseReason::Lost, "the client did not read the last answers in time"))
    })
}

async fn write_all(duplex: &impl Duplex, mut queued: mpsc::Receiver<Queued>) -> Result<(), Error> {
    let mut taken = Vec::new();
    let mut messages = Vec::new();
    while queued.recv_many(&mut taken, WRITE_QUEUE).await > 0 {
        messages.extend(taken.iter_mut().map(|(json, _)| std::mem::take(json)));
        duplex.send(&messages).await?;
        messages.clear();
        taken.clear();
    }
    Ok(())
}

/// Writes what the server sends between calls, until the endpoint shuts down.
async fn announce(
    mut events: BoxStream<'static, Event>,
    endpoint: Endpoint,
    out: mpsc::Sender<Queued>,
) {
    while let Some(event) = events.next().await {
        if let Some(json) = event.encode() {
            // If the writer is gone, the loop is about to end with its error.
            let _ = out.send((json, None)).await;
        }
    }
    endpoint.stopping().await;
}

struct Reader {
    connection: Connection,
    out: mpsc::Sender<Queued>,
    watch: Watch,
    /// Dropping these cancels their calls.
    tasks: JoinSet<()>,
}

impl Reader {
    async fn read_all(&mut self, duplex: &impl Duplex) -> Result<(), Error> {
        let limits = self.connection.endpoint().server().limits();
        let budget = self.connection.endpoint().server().budget().clone();
        let most_tasks = limits.max_calls_in_flight.saturating_add(WRITE_QUEUE);
        while let Some(frame) = duplex.receive(limits.max_message_size).await? {
            let packet = frame.read(limits).await;
            let may_start_calls =
                matches!(packet, Packet::One(Ok(Message::Request(_))) | Packet::Batch(_));
            if may_start_calls && self.connection.is_full() {
                // Calls that only wait to be run or written are not what the limit is for.
                wait_for_writer(&self.out, 1).await;
            }
            if may_start_calls && is_tight(&budget) {
                Box::pin(wait_for_writer(&self.out, WRITE_QUEUE)).await;
            }
            let events = self.connection.receive(packet);
            if events.is_empty() {
                continue;
            }
            while self.tasks.try_join_next().is_some() {}
            // Refusals are not calls in flight. A peer that only earns those, and never reads, is
            // held up here.
            if self.tasks.len() >= most_tasks {
                wait_for_writer(&self.out, 1).await;
            }
            self.tasks.spawn(relay(events, self.out.clone(), self.watch.clone(), budget.clone()));
        }
        Ok(())
    }
}

/// Whether calls should wait for the answers before them to be read. On a pipe that is kinder than a
/// refusal, since a host that sends many calls at once is soon done reading.
fn is_tight(budget: &Budget) -> bool {
    budget.used() > budget.limit() / 2
}

/// Lets the tasks that are ready run, and waits until the output has `room` for that many messages.
async fn wait_for_writer(out: &mpsc::Sender<Queued>, room: usize) {
    task::yield_now().await;
    drop(out.reserve_many(room).await);
}

/// Writes out the events of one packet.
async fn relay(mut events: Events, out: mpsc::Sender<Queued>, watch: Watch, budget: Budget) {
    if is_tight(&budget) {
        Box::pin(wait_for_writer(&out, WRITE_QUEUE)).await;
    }
    loop {
        let next = std::future::poll_fn(|context| {
            watch.arm();
            events.poll_next_unpin(context)
        });
        let Some(event) = next.await else { return };
        let is_answer = matches!(event, Event::Message(Message::Response(_)) | Event::Batch(_));
        let Some(json) = event.encode() else { continue };
        drop(event);
        let mut charge = None;
        if json.len() > LARGE {
            charge = events.new_charge().map(Box::new);
        }
        if let Some(charge) = &mut charge {
            charge.resize(json.len());
        }
        if let Err(TrySendError::Full(queued)) = out.try_send((json, charge)) {
            // Boxed, so that a call which is written at once does not carry the room for this.
            Box::pin(wait_to_send(&out, queued, events.cancelled())).await;
        }
        if !is_answer {
            // The writer is next in line on this worker, where no other can take it over.
            task::yield_now().await;
        }
    }
}

/// Sends a message once there is room, unless its call is cancelled first.
async fn wait_to_send(
    out: &mpsc::Sender<Queued>,
    queued: Queued,
    cancelled: impl Future<Output = ()>,
) {
    tokio::select! {
        _ = out.send(queued) => {}
        () = cancelled => {}
    }
}
