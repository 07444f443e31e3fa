//! Calls and streams that outlive their connection, and that a client resumes by the id of the last
//! event that it got. A legacy disconnect is not a cancellation.
//!
//! A task moves a stream's events into a bounded log, and the connection of the moment reads the
//! log. An event's id is `STREAM-NUMBER`. Stream 0 is the session's stream of notifications.

mod copy;
mod detached;
mod log;
mod logs;
mod recording;

use std::sync::Arc;
use std::time::Duration;

use compere_types::{ErrorObject, Principal};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use self::copy::StreamCopy;
use self::logs::{LogKey, Logs};
use self::recording::{Recording, read};
use super::{InUse, Retention, Sessions};
use crate::core::{Charge, Event, Standing};
use crate::latch::Latch;
use crate::task_group::TaskGroup;

const NOTIFICATION_STREAM: u64 = 0;
/// How long a finished call's stream can still be resumed.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);
/// How long a stream of notifications gathers them for a client that has gone.
const NOTIFICATION_PATIENCE: Duration = Duration::from_secs(60);

/// One event of a stream that a transport keeps open, such as an event stream over HTTP.
#[derive(Debug)]
#[non_exhaustive]
pub enum StreamItem {
    /// A message, as JSON. It has an id if the stream can be resumed after it.
    #[non_exhaustive]
    Message {
        /// What the client sends as `Last-Event-ID` to get the messages after this one.
        id: Option<String>,
        /// The message.
        json: String,
    },
    /// The id from which a client that can poll resumes, if it gets nothing more.
    Position(String),
    /// There is nothing to say yet, but the client should see that the stream is open.
    Open,
}

pub(crate) type Items = BoxStream<'static, StreamItem>;

/// One endpoint's calls and streams that can outlive their connection.
pub(crate) struct Resumption {
    sessions: Arc<Sessions>,
    pub(super) detached: TaskGroup,
    logs: Arc<Logs>,
    timeout: Duration,
}

/// The id of an event: its stream, and its number in that.
#[derive(Clone, Copy)]
pub(crate) struct EventId {
    stream: u64,
    number: u64,
}

impl EventId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (stream, number) = text.split_once('-')?;
        Some(Self { stream: stream.parse().ok()?, number: number.parse().ok()? })
    }

    pub(crate) fn is_of_a_call(self) -> bool {
        self.stream != NOTIFICATION_STREAM
    }

    fn encode(self) -> String {
        format!("{}-{}", self.stream, self.number)
    }
}

impl Resumption {
    /// `timeout` is how long a call goes on after its client has left.
    pub(crate) fn new(sessions: Arc<Sessions>, timeout: Duration) -> Self {
        let logs = Arc::new(Logs::new(sessions.core.budget().limit() / 4));
        Self { sessions, detached: TaskGroup::default(), logs, timeout }
    }

    /// Lets calls whose client has left run to their end. What they send goes nowhere.
    pub(crate) fn finish_unheard(
        &self,
        events: impl Stream<Item = Event> + Send + 'static,
        mut charge: Charge,
    ) {
        let timeout = self.timeout;
        let must_give_way = detached::offer(&mut charge, Standing::Unattended);
        self.detached.spawn(async move {
            if tokio::time::timeout(timeout, events.take_until(must_give_way).count())
                .await
                .is_err()
            {
                tracing::warn!("Stopped a call whose client left, at `detached_call_timeout`");
            }
            drop(charge);
        });
    }

    /// Whether the streams of `session`'s calls can be resumed.
    pub(crate) fn can_resume(session: &InUse) -> bool {
        session.retention() == Retention::Everything && session.key().is_some()
    }

    /// Makes the events of a session's calls a stream that can be resumed.
    pub(crate) fn call_stream(
        &self,
        session: &InUse,
        events: impl Stream<Item = Event> + Send + 'static,
        charge: Charge,
    ) -> Items {
        // Random, so that no two replicas pick the same.
        let stream = u64::from_be_bytes(compere_seal::random()).max(NOTIFICATION_STREAM + 1);
        let copy = StreamCopy::new(self.sessions.store.log(session, &stream.to_string()));
        self.record(session, stream, events, charge, copy, self.timeout)
    }

    /// The rest of a call's stream after the event `last`, or `None` if no more of it can be had.
    pub(crate) async fn resume_call(
        &self,
        session: &InUse,
        last: EventId,
    ) -> Result<Option<Items>, ErrorObject> {
        if let Some(log) = self.logs.find(LogKey::new(session, last.stream))
            && log.borrow().has_more_after(last.number)
        {
            return Ok(Some(read(log, last.stream, Some(last.number), can_poll(session))));
        }
        // Another replica may run the call.
        let Some(copy) = self.sessions.store.log(session, &last.stream.to_string()) else {
            return Ok(None);
        };
        let Some(entries) = copy::follow(copy, last.number).await? else { return Ok(None) };
        let in_use = session.clone();
        let messages = entries.map(move |(number, json)| {
            let _busy_while_it_is_read = &in_use;
            StreamItem::Message { id: Some(EventId { number, ..last }.encode()), json }
        });
        Ok(Some(stream::iter([StreamItem::Open]).chain(messages).boxed()))
    }

    /// The session's notifications: the stream that it has here if that has lost nothing, and
    /// otherwise a new one.
    pub(crate) async fn notification_stream(
        &self,
        session: &InUse,
        principal: Option<&Principal>,
        last: Option<EventId>,
        mut charge: Charge,
        stop: &Latch,
    ) -> Result<Items, ErrorObject> {
        let after = last.map(|id| id.number);
        let mut may_have_missed = after.is_some();
        if let Some(log) = self.logs.find(LogKey::new(session, NOTIFICATION_STREAM)) {
            let is_whole = log.borrow().can_go_on_from(after);
            let tenant = self.sessions.core.settings().tenant_of(principal);
            let has_moved = session.state().has_stream_of_other_tenant(tenant.as_deref());
            if is_whole && !has_moved {
                return Ok(read(log, NOTIFICATION_STREAM, after, can_poll(session)));
            }
            may_have_missed = true;
        }
        charge.open_stream(0, self.sessions.core.settings().max_listen_streams)?;
        let mut notifications = self.sessions.open_notifications(session, principal, stop).await?;
        if may_have_missed {
            notifications = notifications.catching_up();
        }
        let events = notifications.map(Event::Message);
        // It needs no copy: any replica can start another.
        let patience = NOTIFICATION_PATIENCE.min(self.timeout);
        Ok(self.record(
            session,
            NOTIFICATION_STREAM,
            events,
            charge,
            StreamCopy::new(None),
            patience,
        ))
    }

    /// Waits until no call or stream is left in the background.
    pub(crate) async fn finished(&self) {
        self.detached.finished().await;
    }

    /// Drops every call and stream in the background, and any that goes there later.
    pub(crate) fn stop(&self) {
        self.detached.abort();
    }

    /// Moves `events` into a new log, until they end or no client has read for `patience`.
    fn record(
        &self,
        session: &InUse,
        stream: u64,
        events: impl Stream<Item = Event> + Send + 'static,
        charge: Charge,
        copy: StreamCopy,
        patience: Duration,
    ) -> Items {
        let key = LogKey::new(session, stream);
        let log = self.logs.open(key);
        let can_poll = can_poll(session);
        let items = read(log.clone(), stream, None, can_poll);
        let recording = Recording { logs: self.logs.clone(), key, log, copy, can_poll, patience };
        self.detached.spawn(recording.run(events, charge));
        items
    }
}

/// `events` as a stream that cannot be resumed, and so has no ids.
pub(crate) fn unnumbered(events: impl Stream<Item = Event> + Send + 'static) -> Items {
    let items = events.flat_map(|event| {
        let texts = message_texts(event);
        let mut items: Vec<_> =
            texts.into_iter().map(|json| StreamItem::Message { id: None, json }).collect();
        if items.is_empty() {
            items.push(StreamItem::Open);
        }
        stream::iter(items)
    });
    items.boxed()
}

/// The JSON of each message in `event`. On a stream, a batch's responses go one by one, since few
/// clients read an array there.
pub(super) fn message_texts(event: Event) -> Vec<String> {
    match event {
        Event::Message(message) => vec![message.encode()],
        Event::Batch(responses) => responses.iter().map(|response| response.encode()).collect(),
        Event::Release => Vec::new(),
    }
}

/// Older clients take an event with no data for a broken message.
fn can_poll(session: &InUse) -> bool {
    session.version().is_some_and(|version| version.has(compere_types::Feature::StreamPolling))
}
