//! Answers a pipe of whole messages: the server's side of stdio.
//!
//! The read loop runs no handler and waits for none, so it can always read a cancellation. Each
//! packet's events are polled by a task of their own, which hands them to the one writer.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use compere_transport::__private::AbortOnDrop;
use compere_transport::{BoxFuture, Cause, CloseReason, Duplex, Error, Serve};
use compere_types::jsonrpc::{Message, Packet};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio::task::{self, JoinError};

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
/// Those of the reader and of `announce`. Each other sender is a call's.
const OWN_SENDERS: usize = 2;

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
        let duplex = Arc::new(duplex);
        let outcome = run(Arc::new(self), &duplex, Watch::start()?).await;
        duplex.close().await;
        outcome
    }
}

/// Reading, writing and announcing are a task each. So none is polled for the others' sake, and they
/// share a worker with the calls. Left in `main`, they would wake another thread for each message.
async fn run(
    connection: Arc<Connection>,
    duplex: &Arc<impl Duplex>,
    watch: Watch,
) -> Result<(), Error> {
    let (out, queued) = mpsc::channel(WRITE_QUEUE);
    let queue = out.downgrade();
    let mut writing = spawn(write_all(duplex.clone(), queued));
    let announcing =
        spawn(announce(connection.notifications(), connection.endpoint().clone(), out.clone()));
    let mut reading = spawn(read_all(connection.clone(), duplex.clone(), out, watch));
    let has_time_limit = tokio::select! {
        biased;
        outcome = &mut writing => return outcome.unwrap_or_else(panicked),
        _ = announcing => {
            reading.0.abort();
            let _ = (&mut reading).await;
            // Whoever shuts the endpoint down has a time limit of their own.
            false
        }
        outcome = &mut reading => {
            outcome.unwrap_or_else(panicked)?;
            true
        }
    };
    connection.end_input();
    // The writer ends when the last call has dropped its sender.
    tokio::select! {
        biased;
        outcome = &mut writing => return outcome.unwrap_or_else(panicked),
        _ = tokio::time::timeout(LAST_WRITES, time_to_finish(queue)), if has_time_limit => {}
    }
    connection.stop_calls();
    match tokio::time::timeout(LAST_WRITES, writing).await {
        Ok(written) => written.unwrap_or_else(panicked),
        Err(_) => Err(Error::closed(
            CloseReason::Lost,
            "the client did not read the last answers in time",
        )),
    }
}

/// Ends when calls have had [`DRAIN`]. The time in which they wait for a slow reader is not theirs.
async fn time_to_finish(queue: mpsc::WeakSender<Queued>) {
    const STEP: Duration = Duration::from_millis(100);

    let mut left = DRAIN;
    while !left.is_zero() {
        tokio::time::sleep(STEP).await;
        if queue.upgrade().is_none_or(|queue| queue.capacity() > 0) {
            left = left.saturating_sub(STEP);
        }
    }
}

fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> AbortOnDrop<T> {
    AbortOnDrop(tokio::spawn(work))
}

fn panicked(panic: JoinError) -> Result<(), Error> {
    Err(Error::Closed(Cause::new(panic.to_string(), panic).into()))
}

async fn write_all(
    duplex: Arc<impl Duplex>,
    mut queued: mpsc::Receiver<Queued>,
) -> Result<(), Error> {
    let mut messages = Vec::new();
    let mut charges = Vec::new();
    while let Some(first) = queued.recv().await {
        if queued.sender_strong_count() > OWN_SENDERS {
            // The calls that are ready go first, so that one write has all their answers.
            go_to_back_of_queue().await;
        }
        let waiting = queued.len();
        let rest = std::iter::from_fn(|| queued.try_recv().ok()).take(waiting);
        for (json, charge) in std::iter::once(first).chain(rest) {
            messages.push(json);
            charges.extend(charge);
        }
        duplex.send(&messages).await?;
        messages.clear();
        charges.clear();
    }
    Ok(())
}

/// Unlike `yield_now`, this leaves the task where another worker can take it from a busy one.
async fn go_to_back_of_queue() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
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

/// The calls that this starts are cancelled when the connection is dropped.
async fn read_all(
    connection: Arc<Connection>,
    duplex: Arc<impl Duplex>,
    out: mpsc::Sender<Queued>,
    watch: Watch,
) -> Result<(), Error> {
    let limits = connection.endpoint().server().limits();
    let budget = connection.endpoint().server().budget().clone();
    let most_tasks = limits.max_calls_in_flight.saturating_add(WRITE_QUEUE);
    while let Some(frame) = duplex.receive(limits.max_message_size).await? {
        let packet = frame.read(limits).await;
        let may_start_calls =
            matches!(packet, Packet::One(Ok(Message::Request(_))) | Packet::Batch(_));
        if may_start_calls && connection.is_full() {
            // Calls that only wait to be run or written are not what the limit is for.
            wait_for_writer(&out, 1).await;
        }
        if may_start_calls && is_tight(&budget) {
            wait_for_writer(&out, WRITE_QUEUE).await;
        }
        // Boxed, since starting and ending a task copies its future many times.
        let events = Box::new(connection.receive(packet));
        if events.is_empty() {
            continue;
        }
        // Refusals are not calls in flight. A peer that only earns those, and never reads, is held up
        // here.
        if out.strong_count().saturating_sub(OWN_SENDERS) >= most_tasks {
            wait_for_writer(&out, 1).await;
        }
        tokio::spawn(relay(events, out.clone(), watch.clone(), budget.clone()));
    }
    Ok(())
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
async fn relay(mut events: Box<Events>, out: mpsc::Sender<Queued>, watch: Watch, budget: Budget) {
    if is_tight(&budget) {
        Box::pin(wait_for_writer(&out, WRITE_QUEUE)).await;
    }
    while let Some(step) = std::future::poll_fn(|context| {
        watch.arm();
        events.poll_next_unpin(context).map(|event| Some(hand_over(event?, &events, &out)))
    })
    .await
    {
        match step {
            Handed::Answer => {}
            // The writer is next in line on this worker, where no other can take it over.
            Handed::Other => task::yield_now().await,
            Handed::Waiting(sending) => {
                sending.await;
                task::yield_now().await;
            }
        }
    }
}

/// What has become of an event. It is small, so that a call's task is.
enum Handed {
    Answer,
    Other,
    Waiting(BoxFuture<'static, ()>),
}

fn hand_over(event: Event, events: &Events, out: &mpsc::Sender<Queued>) -> Handed {
    let is_answer = matches!(event, Event::Message(Message::Response(_)) | Event::Batch(_));
    let Some(json) = event.encode() else { return Handed::Other };
    drop(event);
    let mut charge = None;
    if json.len() > LARGE {
        charge = events.new_charge().map(Box::new);
    }
    if let Some(charge) = &mut charge {
        charge.resize(json.len());
    }
    match out.try_send((json, charge)) {
        Err(TrySendError::Full(queued)) => {
            Handed::Waiting(Box::pin(wait_to_send(out.clone(), queued, events.cancelled())))
        }
        _ if is_answer => Handed::Answer,
        _ => Handed::Other,
    }
}

/// Sends a message once there is room, unless its call is cancelled first.
async fn wait_to_send(
    out: mpsc::Sender<Queued>,
    queued: Queued,
    cancelled: impl Future<Output = ()>,
) {
    tokio::select! {
        _ = out.send(queued) => {}
        () = cancelled => {}
    }
}
