//! Legacy streams that a client can resume with `Last-Event-ID`.
//!
//! A task moves a stream's events into a bounded log, and the connection of the moment reads the
//! log. An event's id is `stream-number`. Stream 0 is the session's GET stream.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use compere_server::adapter::{Event, Session};
use compere_transport::lock;
use compere_types::Feature;
use futures_util::{Stream, StreamExt, stream};
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::body::COMMENT;
use crate::mirror::{Mirror, follow};
use crate::respond::{Outcome, Refusal, Response, event_stream, opening, plain_stream, sse_event};
use crate::service::Shared;

const GET_STREAM: u64 = 0;
/// What one log keeps. Its newest event stays whatever its size.
const MOST_EVENTS: usize = 1024;
const MOST_BYTES: usize = 1 << 20;
/// What an empty log is taken to cost.
const OVERHEAD: usize = 1024;
/// How long a finished call's stream can still be resumed.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);
/// How long a GET stream gathers changes for a client that has gone.
const GET_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_MS: u32 = 1000;

type Key = (String, u64);
type Log = Arc<watch::Sender<State>>;

pub(crate) struct Replay {
    budget: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    logs: HashMap<Key, Log>,
    finished: VecDeque<(Instant, Key, usize)>,
    finished_bytes: usize,
}

struct State {
    events: VecDeque<Bytes>,
    bytes: usize,
    /// The number of the newest event, and of the last that a connection took.
    newest: u64,
    sent: u64,
    /// Which connection may read. A new one takes over from the old.
    reader: u64,
    is_attached: bool,
    is_released: bool,
    has_ended: bool,
}

impl State {
    /// The number just before that of the oldest event.
    fn start(&self) -> u64 {
        self.newest - self.events.len() as u64
    }

    fn is_full(&self) -> bool {
        self.events.len() >= MOST_EVENTS || self.bytes >= MOST_BYTES
    }
}

impl Replay {
    pub(crate) fn new(budget: usize) -> Self {
        Self { budget, table: Mutex::default() }
    }

    fn open(&self, key: Key) -> Log {
        // Numbers start from the time, so a session's next GET stream repeats none.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let log = Arc::new(watch::Sender::new(State {
            events: VecDeque::new(),
            bytes: 0,
            newest: now,
            sent: now,
            reader: 0,
            is_attached: false,
            is_released: false,
            has_ended: false,
        }));
        lock(&self.table).logs.insert(key, log.clone());
        log
    }

    fn find(&self, key: &Key) -> Option<Log> {
        let mut table = lock(&self.table);
        table.trim(self.budget);
        table.logs.get(key).cloned()
    }

    fn finish(&self, key: Key, log: &Log) {
        log.send_modify(|state| state.has_ended = true);
        let mut table = lock(&self.table);
        if key.1 == GET_STREAM {
            table.logs.remove(&key);
            return;
        }
        let bytes = log.borrow().bytes + OVERHEAD;
        table.finished.push_back((Instant::now(), key, bytes));
        table.finished_bytes += bytes;
        table.trim(self.budget);
    }
}

impl Table {
    fn trim(&mut self, budget: usize) {
        while let Some((_, key, bytes)) = self
            .finished
            .pop_front_if(|(ended, ..)| self.finished_bytes > budget || ended.elapsed() > KEPT_FOR)
        {
            self.logs.remove(&key);
            self.finished_bytes -= bytes;
        }
    }
}

/// Answers a POST with a stream that can be resumed.
pub(crate) fn call_stream(
    shared: &Arc<Shared>,
    session_id: String,
    session: &Arc<Session>,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    // Random, so that no two replicas pick the same.
    let key = (session_id, u64::from_be_bytes(compere_server::seal::random()).max(GET_STREAM + 1));
    record(shared, key, session, events, shared.settings.detached_call_timeout)
}

/// Answers a GET: with the rest of a stream that broke, or else with the session's changes.
pub(crate) async fn get_stream(
    shared: &Arc<Shared>,
    session_id: &str,
    session: &Arc<Session>,
    last_event: Option<&str>,
) -> Outcome {
    let gone = || {
        let message =
            "Cannot resume: that stream is unknown, or has been dropped. Make the call again.";
        Refusal::invalid(StatusCode::BAD_REQUEST, message)
    };
    let parse =
        |id: &str| id.split_once('-').and_then(|(a, b)| a.parse().ok().zip(b.parse::<u64>().ok()));
    let (stream, after) = last_event.map(|id| parse(id).ok_or_else(gone)).transpose()?.unzip();
    let key = (session_id.to_owned(), stream.unwrap_or(GET_STREAM));
    let has_more = |log: &Log| {
        let state = log.borrow();
        !state.has_ended || after.is_some_and(|after| after < state.newest)
    };
    match shared.replay.find(&key).filter(has_more) {
        Some(log) => Ok(attach(shared, log, key.1, after, can_poll(session))),
        None if key.1 == GET_STREAM => {
            shared.check_open()?;
            shared.server.can_listen().await.map_err(Refusal::busy)?;
            let changes = session.changes(&shared.server).map_err(Refusal::busy)?;
            // The stream that the client means is gone, and with it any changes since.
            let missed = after.map(|_| session.all_changes(&shared.server)).unwrap_or_default();
            let events =
                stream::iter(missed).chain(changes).map(|change| Event::Message(change.into()));
            let patience = GET_PATIENCE.min(shared.settings.detached_call_timeout);
            Ok(record(shared, key, session, events, patience))
        }
        None => {
            let copy = session.shared_log(&shared.server, key.1).ok_or_else(gone)?;
            let events = follow(copy, after.unwrap_or_default()).await.map_err(Refusal::busy)?;
            let events =
                events.ok_or_else(gone)?.map(move |(number, json)| numbered(key.1, number, json));
            Ok(event_stream(&shared.settings, opening(COMMENT).chain(events)))
        }
    }
}

fn numbered(stream: u64, number: u64, json: String) -> Bytes {
    sse_event(&format!("id: {stream}-{number}\n"), json)
}

/// Older clients take an event with no data for a broken message.
fn can_poll(session: &Session) -> bool {
    session.version().is_some_and(|version| version.has(Feature::StreamPolling))
}

/// Moves `events` into a new log, until they end or no client has read for `patience`.
fn record(
    shared: &Arc<Shared>,
    key: Key,
    session: &Arc<Session>,
    events: impl Stream<Item = Event> + Send + 'static,
    patience: Duration,
) -> Response {
    let Some(slot) = shared.background.slot() else {
        return plain_stream(&shared.settings, events);
    };
    let (log, can_poll) = (shared.replay.open(key.clone()), can_poll(session));
    let response = attach(shared, log.clone(), key.1, None, can_poll);
    // A GET stream needs no copy: any replica can start another.
    let mirror =
        Mirror::new(session.shared_log(&shared.server, key.1).filter(|_| key.1 != GET_STREAM));
    let shared = shared.clone();
    slot.spawn(async move {
        let abandoned = async {
            let mut state = log.subscribe();
            loop {
                drop(state.wait_for(|state| !state.is_attached).await);
                if timeout(patience, state.wait_for(|state| state.is_attached)).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = mirror.renew() => {}
            () = fill(&log, &mirror, key.1, events, can_poll) => {}
            () = abandoned => {}
        }
        shared.replay.finish(key, &log);
        mirror.finish(KEPT_FOR).await;
    });
    response
}

async fn fill(
    log: &Log,
    mirror: &Mirror,
    stream: u64,
    events: impl Stream<Item = Event>,
    can_poll: bool,
) {
    let (mut events, mut state) = (std::pin::pin!(events), log.subscribe());
    while let Some(event) = events.next().await {
        let Event::Message(message) = event else {
            log.send_modify(|state| state.is_released = can_poll);
            continue;
        };
        // A client that is there loses nothing. One that is away loses the oldest.
        drop(state.wait_for(|s| !s.is_attached || !s.is_full() || s.sent == s.newest).await);
        let number = log.borrow().newest + 1;
        let json = message.encode();
        mirror.add(number, &json).await;
        let event = numbered(stream, number, json);
        log.send_modify(|state| {
            while state.is_full()
                && (!state.is_attached || state.start() < state.sent)
                && let Some(oldest) = state.events.pop_front()
            {
                state.bytes -= oldest.len();
            }
            state.bytes += event.len();
            state.newest = number;
            state.events.push_back(event);
        });
    }
}

fn attach(shared: &Shared, log: Log, stream: u64, after: Option<u64>, can_poll: bool) -> Response {
    let (mut me, mut sent) = (0, 0);
    log.send_modify(|state| {
        state.sent = after.unwrap_or(state.sent).clamp(state.start(), state.newest);
        state.reader += 1;
        (state.is_attached, state.is_released) = (true, false);
        (me, sent) = (state.reader, state.sent);
    });
    let first = match can_poll {
        true => format!("id: {stream}-{sent}\nretry: {RETRY_MS}\ndata: \n\n").into(),
        false => COMMENT,
    };
    let events =
        stream::unfold(Reader { log, me }, |reader| async { Some((reader.next().await?, reader)) });
    event_stream(&shared.settings, opening(first).chain(events))
}

/// One connection's hold on a log.
struct Reader {
    log: Log,
    me: u64,
}

impl Reader {
    async fn next(&self) -> Option<Bytes> {
        let has_news =
            |s: &State| s.reader != self.me || s.sent < s.newest || s.has_ended || s.is_released;
        drop(self.log.subscribe().wait_for(has_news).await);
        let mut event = None;
        self.log.send_modify(|state| {
            if state.reader == self.me {
                event = state.events.get((state.sent - state.start()) as usize).cloned();
                state.sent += u64::from(event.is_some());
            }
        });
        event
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.send_modify(|state| state.is_attached &= state.reader != self.me);
    }
}
