//! Answers a duplex from an exchange: the server's side of stdio.
//!
//! The read loop runs no handler and waits for none, so it can always read a cancellation.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compere_types::jsonrpc::{Limits, Malformed, Message, Notification, Packet, Request, Response};
use compere_types::methods::{Cancelled, Listen, Method};
use compere_types::{CancelledParams, ErrorObject, RequestId};
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, AbortHandle, JoinSet};

use crate::watch::Watch;
use crate::{Connect, Duplex, Error, Exchange, Hints, Replies, single_line};

/// How long calls may go on after the peer has closed its side.
const DRAIN: Duration = Duration::from_secs(5);
/// Messages that wait for a slow reader before the calls that made them must wait too.
const WRITE_QUEUE: usize = 128;

/// Serves `server` on `duplex` until the peer closes it, then lets calls finish for five seconds.
///
/// # Errors
/// If the pipe breaks.
pub async fn serve(server: impl Connect, duplex: impl Duplex) -> Result<(), Error> {
    let limits = server.limits();
    let (exchange, watch) = (server.connect(limits).await?, Watch::start()?);
    // As a task, the loop shares a worker with the calls that it starts. Left in `main`, it would
    // wake another thread for each.
    let mut running = JoinSet::new();
    running.spawn(async move {
        let (out, written) = mpsc::channel(WRITE_QUEUE);
        let reader =
            Reader { exchange: exchange.clone(), limits, out, watch, calls: Calls::default() };
        let outcome = run(reader, &duplex, written).await;
        duplex.close().await;
        exchange.close().await;
        outcome
    });
    let ended = running.join_next().await.expect("one task was spawned");
    ended.unwrap_or_else(|error| Err(Error::Closed(error.to_string())))
}

async fn run(
    mut reader: Reader,
    duplex: &impl Duplex,
    mut written: mpsc::Receiver<String>,
) -> Result<(), Error> {
    let write = async {
        let mut messages = Vec::new();
        while written.recv_many(&mut messages, WRITE_QUEUE).await > 0 {
            duplex.send(&messages).await?;
            messages.clear();
        }
        Ok(())
    };
    let mut write = std::pin::pin!(write);
    let (exchange, out) = (reader.exchange.clone(), reader.out.clone());
    let announce = async move {
        let mut incoming = exchange.incoming().await;
        while let Some(message) = incoming.next().await {
            put(&out, message.encode()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = &mut write => return outcome,
        () = announce => {}
        outcome = reader.read_all(duplex) => outcome?,
    }
    let Reader { mut calls, out, .. } = reader;
    drop(out);
    calls.end_streams();
    // The writer ends when the last call has dropped its sender.
    tokio::time::timeout(DRAIN, write).await.unwrap_or(Ok(()))
}

async fn put(out: &mpsc::Sender<String>, json: String) {
    // If the writer is gone, the loop is about to end with its error.
    let _ = out.send(single_line(json)).await;
}

struct Reader {
    exchange: Arc<dyn Exchange>,
    limits: Limits,
    out: mpsc::Sender<String>,
    watch: Watch,
    calls: Calls,
}

impl Reader {
    async fn read_all(&mut self, duplex: &impl Duplex) -> Result<(), Error> {
        while let Some(frame) = duplex.receive(self.limits.max_message_size).await? {
            let refusal = match frame.parse(&self.limits) {
                Packet::One(message) => self.accept(message, None).await,
                Packet::Batch(messages) => self.accept_batch(messages).await,
            };
            if let Some(refusal) = refusal {
                self.refuse(refusal.encode()).await;
            }
        }
        Ok(())
    }

    /// Reading goes on while the output is full, but not for a peer that only makes refusals.
    async fn refuse(&mut self, refusal: String) {
        self.calls.reap();
        let waiting = self.calls.tasks.len() - self.calls.open.len();
        if self.out.capacity() > 0 || waiting >= WRITE_QUEUE {
            return put(&self.out, refusal).await;
        }
        let out = self.out.clone();
        self.calls.tasks.spawn(async move { put(&out, refusal).await });
    }

    /// Starts work on one message, or gives the refusal to send. A call's response goes to
    /// `batch` if there is one.
    async fn accept(
        &mut self,
        message: Result<Message, Malformed>,
        batch: Option<oneshot::Sender<Response>>,
    ) -> Option<Response> {
        let message = match message {
            Ok(Message::Request(request)) => return self.start(request, batch).await,
            Ok(message) => message,
            Err(Malformed { id: id @ Some(_), error, is_response: true, .. }) => {
                Response { id, outcome: Err(error) }.into()
            }
            Err(malformed) => return malformed.into_response(),
        };
        if let Message::Notification(notification) = &message
            && let Some(cancelled) = notification.read::<Cancelled>()
        {
            tracing::debug!(id = %cancelled.request_id, reason = ?cancelled.reason, "Cancelled");
            self.calls.cancel(&cancelled.request_id);
        } else if let Err(error) = self.exchange.send(message).await {
            tracing::debug!(%error, "A notification or response was not delivered");
        }
        None
    }

    async fn accept_batch(
        &mut self,
        messages: Vec<Result<Message, Malformed>>,
    ) -> Option<Response> {
        if !self.exchange.accepts_batches() {
            return Some(Response { id: None, outcome: Err(ErrorObject::no_batches()) });
        }
        let (mut responses, mut awaited) = (Vec::new(), Vec::new());
        for message in messages {
            let (sender, receiver) = oneshot::channel();
            responses.extend(self.accept(message, Some(sender)).await);
            awaited.push(receiver);
        }
        // Waiting for room here keeps a peer that never reads from piling up batches.
        drop(self.out.reserve().await);
        let out = self.out.clone();
        self.calls.reap();
        self.calls.tasks.spawn(async move {
            for receiver in awaited {
                responses.extend(receiver.await);
            }
            if !responses.is_empty() {
                put(&out, Response::encode_batch(&responses)).await;
            }
        });
        None
    }

    async fn start(
        &mut self,
        request: Request,
        batch: Option<oneshot::Sender<Response>>,
    ) -> Option<Response> {
        if self.calls.reap() >= self.limits.max_calls_in_flight {
            // Calls that only wait to be run or written are not what the limit is for.
            task::yield_now().await;
            drop(self.out.reserve().await);
            if self.calls.reap() >= self.limits.max_calls_in_flight {
                return Some(request.answer(Err(self.limits.too_many_calls())));
            }
        }
        let (id, is_stream) = (request.id.clone(), request.method() == Listen::NAME);
        let replies = self.exchange.call(request, Hints::default());
        let relay =
            relay(id.clone(), is_stream, replies, self.out.clone(), self.watch.clone(), batch);
        let task = self.calls.tasks.spawn(relay);
        self.calls.open.insert(task.id(), Open { id, is_stream, task });
        None
    }
}

/// Writes out what one call gives.
async fn relay(
    id: RequestId,
    is_stream: bool,
    mut replies: Replies,
    out: mpsc::Sender<String>,
    watch: Watch,
    batch: Option<oneshot::Sender<Response>>,
) {
    let response = loop {
        let next = std::future::poll_fn(|context| {
            watch.arm();
            replies.poll_next_unpin(context)
        });
        match next.await {
            Some(Ok(Message::Response(response))) => break response,
            Some(Ok(message)) => {
                put(&out, message.encode()).await;
                // The writer is next in line on this worker, where no other can take it over.
                task::yield_now().await;
            }
            Some(Err(error)) => {
                let outcome = Err(ErrorObject::internal(error.to_string()));
                break Response { id: Some(id.clone()), outcome };
            }
            None => return,
        }
    };
    drop(replies);
    if let Some(batch) = batch {
        return drop(batch.send(response));
    }
    put(&out, response.encode()).await;
    // The specification wants both a result and a cancellation when a server ends a subscription.
    if is_stream && response.outcome.is_ok() {
        let ended = Notification::of::<Cancelled>(&CancelledParams::new(id));
        put(&out, Message::from(ended).encode()).await;
    }
}

/// The calls in flight. Dropping this cancels them.
#[derive(Default)]
struct Calls {
    tasks: JoinSet<()>,
    open: HashMap<task::Id, Open>,
}

struct Open {
    id: RequestId,
    is_stream: bool,
    task: AbortHandle,
}

impl Calls {
    /// Forgets the calls that have ended, and counts the rest.
    fn reap(&mut self) -> usize {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.open.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
        }
        self.open.len()
    }

    /// A cancellation that could mean either of two calls is ignored.
    fn cancel(&mut self, id: &RequestId) {
        self.reap();
        let mut named = self.open.values().filter(|call| call.id == *id);
        if let (Some(call), None) = (named.next(), named.next()) {
            call.task.abort();
            self.open.remove(&call.task.id());
        }
    }

    fn end_streams(&mut self) {
        self.open.values().filter(|call| call.is_stream).for_each(|call| call.task.abort());
    }
}
