//! One replica's place on its fleet's bus, and the task that keeps it there.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use compere_transport::__private::AbortOnDrop;
use compere_transport::__private::{Queue, lock};
use compere_types::{Change, ErrorObject, RawJson};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use super::Hub;
use crate::backend::{Backend, StoreError};

/// The version of an event's JSON. Replicas of two releases meet during a deploy.
const FORMAT: u32 = 1;
/// Events that wait to be published. Past this they are dropped, and a gap is announced.
const BACKLOG: usize = 16_384;
const RETRY: Duration = Duration::from_millis(250);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// How long a request waits for a replica that has just started to join the bus.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a request waits for what it has to pass on to be published.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes news of a session, and whether this replica sent it. The bus does not read such news.
pub(crate) type SessionListener = Box<dyn Fn(&RawJson, bool) + Send + Sync>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BusEvent {
    Changed(Change),
    /// An event of its own, so that a release which knows no tenants tells nobody.
    ChangedFor {
        tenant: String,
        change: Change,
    },
    /// The sender could not publish for a while, so the others have missed something.
    Gap,
    Session(RawJson),
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    from: String,
    event: BusEvent,
}

pub(crate) struct BusLink {
    shared: Arc<Shared>,
    task: OnceLock<AbortOnDrop<()>>,
}

/// What the link and its task both use.
struct Shared {
    /// New at each start.
    replica: String,
    backend: Arc<dyn Backend>,
    key_prefix: String,
    hub: Arc<Hub>,
    sessions: SessionListener,
    outgoing: Queue<Queued>,
    /// Whether the bus is up. It also changes, to the same value, when another replica had a gap.
    is_up: watch::Sender<bool>,
    problems: Mutex<Vec<&'static str>>,
}

enum Queued {
    Event {
        topic: String,
        text: String,
    },
    /// Dropped once all that is before it has been published, or announced as a gap.
    Marker(oneshot::Sender<()>),
}

/// Tells of the first moment from which events may have been missed.
pub(crate) struct NextGap(watch::Receiver<bool>);

impl NextGap {
    pub(crate) async fn wait(mut self) {
        let _ = self.0.changed().await;
    }
}

impl BusLink {
    pub(super) fn new(
        backend: Arc<dyn Backend>,
        key_prefix: &str,
        hub: Arc<Hub>,
        sessions: SessionListener,
    ) -> Self {
        let shared = Shared {
            replica: crate::core::hex(&compere_seal::random::<8>()),
            backend,
            key_prefix: key_prefix.to_owned(),
            hub,
            sessions,
            outgoing: Queue::default(),
            is_up: watch::Sender::new(false),
            problems: Mutex::default(),
        };
        Self { shared: Arc::new(shared), task: OnceLock::new() }
    }

    /// The name by which other replicas send to this one.
    pub(crate) fn replica(&self) -> &str {
        &self.shared.replica
    }

    /// Joins the bus, if that has not happened and there is a runtime. Every use of the link calls
    /// this, so a server can be built before there is a runtime and still needs no start-up step.
    pub(crate) fn start(&self) {
        if self.task.get().is_some() {
            return;
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        self.task.get_or_init(|| {
            let shared = self.shared.clone();
            AbortOnDrop(runtime.spawn(async move {
                tokio::join!(
                    shared.receive_events(),
                    shared.publish_queued(),
                    shared.keep_checking()
                );
            }))
        });
    }

    pub(crate) fn is_up(&self) -> bool {
        self.start();
        *self.shared.is_up.borrow()
    }

    pub(crate) fn problems(&self) -> Vec<&'static str> {
        lock(&self.shared.problems).clone()
    }

    /// Waits briefly for the bus to be up. `consequence` starts the error if it is not.
    pub(crate) async fn wait_until_joined(
        &self,
        consequence: &str,
    ) -> Result<NextGap, ErrorObject> {
        self.start();
        let mut is_up = self.shared.is_up.subscribe();
        if tokio::time::timeout(PATIENCE, is_up.wait_for(|is_up| *is_up)).await.is_err() {
            let error = StoreError::Unavailable("this replica is not on the bus".into());
            return Err(error.refuse(consequence));
        }
        Ok(NextGap(is_up))
    }

    pub(super) fn send_change(&self, change: Change, tenant: Option<&str>) {
        let event = match tenant {
            Some(tenant) => BusEvent::ChangedFor { tenant: tenant.into(), change },
            None => BusEvent::Changed(change),
        };
        self.enqueue(None, event);
    }

    /// Sends news of a session without waiting, to one replica or to all.
    pub(crate) fn send_session_news(&self, to: Option<&str>, news: RawJson) {
        self.enqueue(to, BusEvent::Session(news));
    }

    /// Sends news of a session to all, and waits until the backend has taken it.
    pub(crate) async fn announce_session_news(&self, news: RawJson) -> Result<(), StoreError> {
        let text = self.shared.encode(BusEvent::Session(news));
        self.shared.backend.publish(&self.shared.topic(None), &text).await
    }

    pub(super) async fn flush(&self) {
        self.start();
        let (marker, reached) = oneshot::channel();
        if self.shared.outgoing.push_within(BACKLOG, Queued::Marker(marker)).is_ok() {
            let _ = tokio::time::timeout(FLUSH_TIMEOUT, reached).await;
        }
    }

    fn enqueue(&self, to: Option<&str>, event: BusEvent) {
        self.start();
        let queued = |to, event| Queued::Event {
            topic: self.shared.topic(to),
            text: self.shared.encode(event),
        };
        let newest = queued(to, event);
        self.shared.outgoing.edit(|waiting| {
            if waiting.len() >= BACKLOG {
                waiting.clear();
                waiting.push_back(queued(None, BusEvent::Gap));
            }
            waiting.push_back(newest);
        });
    }
}

impl Shared {
    fn topic(&self, replica: Option<&str>) -> String {
        format!("{}bus:{}", self.key_prefix, replica.unwrap_or("all"))
    }

    fn encode(&self, event: BusEvent) -> String {
        let envelope = Envelope { format: FORMAT, from: self.replica.clone(), event };
        serde_json::to_string(&envelope).expect("an event always serialises")
    }

    async fn receive_events(&self) {
        let topics = [self.topic(None), self.topic(Some(&self.replica))];
        let mut was_away = false;
        loop {
            match self.backend.subscribe(&topics).await {
                Ok(mut events) => {
                    tracing::info!("This replica is on the bus");
                    if was_away {
                        // A stream that opened meanwhile has missed changes, and must catch up.
                        self.hub.end_streams();
                    }
                    self.is_up.send_replace(true);
                    while let Some(text) = events.next().await {
                        self.receive(&text);
                    }
                    tracing::warn!("This replica lost the bus, and ends its listen streams");
                    self.is_up.send_replace(false);
                    self.hub.end_streams();
                }
                Err(error) if !was_away => {
                    tracing::warn!(%error, "This replica cannot join the bus, and keeps trying");
                }
                Err(error) => tracing::debug!(%error, "This replica is still off the bus"),
            }
            was_away = true;
            tokio::time::sleep(RETRY).await;
        }
    }

    fn receive(&self, text: &str) {
        let Ok(Envelope { format: FORMAT, from, event }) = serde_json::from_str(text) else {
            return tracing::warn!("Skipped an event from another replica that cannot be read");
        };
        let is_own = from == self.replica;
        match event {
            BusEvent::Session(news) => (self.sessions)(&news, is_own),
            _ if is_own => {}
            BusEvent::Changed(change) => self.hub.publish(change, None),
            BusEvent::ChangedFor { tenant, change } => self.hub.publish(change, Some(&tenant)),
            // Whoever listens must fetch again, and whoever waits for an answer may wait in vain.
            BusEvent::Gap => {
                self.is_up.send_modify(|_| {});
                self.hub.end_streams();
            }
        }
    }

    async fn keep_checking(&self) {
        loop {
            // An outage is the bus's to report.
            let Ok(problems) = self.backend.check(&self.key_prefix).await else {
                lock(&self.problems).clear();
                tokio::time::sleep(CHECK_INTERVAL / 10).await;
                continue;
            };
            let names = problems.iter().map(|problem| problem.name).collect();
            let known = std::mem::replace(&mut *lock(&self.problems), names);
            for problem in problems.iter().filter(|problem| !known.contains(&problem.name)) {
                tracing::error!("{}", problem.advice);
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    async fn publish_queued(&self) {
        while let Some(next) = self.outgoing.pop().await {
            match next {
                Queued::Event { topic, text } => {
                    if self.backend.publish(&topic, &text).await.is_err() {
                        self.announce_gap().await;
                    }
                }
                Queued::Marker(marker) => drop(marker),
            }
        }
    }

    async fn announce_gap(&self) {
        let gap = self.encode(BusEvent::Gap);
        while self.backend.publish(&self.topic(None), &gap).await.is_err() {
            tokio::time::sleep(RETRY).await;
        }
    }
}
