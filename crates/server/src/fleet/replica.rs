//! One replica's tie to its backend: the keys that it uses, and the task that keeps it on the bus
//! and its busy sessions in the store.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use compere_transport::Queue;
use compere_types::ErrorObject;
use futures_util::{StreamExt, stream};
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;

use super::FleetEvent;
use crate::Server;
use crate::backend::{Backend, StoreError};
use crate::server::Core;

/// Events that wait to be published. Past this they are dropped, and a gap is announced.
const BACKLOG: usize = 16_384;
const RETRY: Duration = Duration::from_millis(250);
/// How long a request waits for a replica that has just started to join the bus.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a request waits for what it has to pass on to be published.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const RENEWALS_AT_ONCE: usize = 16;

pub(crate) struct Replica {
    /// New at each start. The ids of back-channel requests name it.
    pub(crate) id: String,
    pub(crate) backend: Arc<dyn Backend>,
    prefix: String,
    link: Arc<Link>,
    task: OnceLock<AbortHandle>,
}

struct Link {
    outgoing: Queue<Outgoing>,
    /// Whether the bus is up. It also changes, to the same value, when another replica had a gap.
    is_up: watch::Sender<bool>,
}

enum Outgoing {
    Event {
        topic: String,
        text: String,
    },
    /// Dropped once all that is before it has been published, or announced as a gap.
    Marker(oneshot::Sender<()>),
}

impl Server {
    /// Waits, for two seconds at most, until the other replicas have been sent all that this one has
    /// for them. A transport calls this before it acknowledges a message, and before it stops.
    #[doc(hidden)]
    pub async fn flush_bus(&self) {
        let Some(replica) = &self.0.replica else { return };
        let (marker, reached) = oneshot::channel();
        replica.link.outgoing.push_within(BACKLOG, Outgoing::Marker(marker)).ok();
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, reached).await;
    }
}

impl Replica {
    pub(crate) fn new(backend: Arc<dyn Backend>, prefix: String) -> Self {
        let link = Arc::new(Link { outgoing: Queue::default(), is_up: watch::Sender::new(false) });
        Self {
            id: crate::hex(&compere_seal::random::<8>()),
            backend,
            prefix,
            link,
            task: OnceLock::new(),
        }
    }

    pub(crate) fn key(&self, kind: &str, name: impl std::fmt::Display) -> String {
        format!("{}{kind}:{name}", self.prefix)
    }

    /// Joins the bus, if that has not happened and there is a runtime. So a server can be built
    /// before there is one, and still needs no start-up step.
    pub(crate) fn start(&self, server: &Server) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        self.task.get_or_init(|| {
            let (backend, link, me) = (self.backend.clone(), self.link.clone(), self.id.clone());
            let keep = server.0.settings.session_idle_timeout;
            let (topics, server) =
                ([self.topic(None), self.topic(Some(&self.id))], Arc::downgrade(&server.0));
            let task = runtime.spawn(async move {
                let gap = FleetEvent::Gap.encode(&me);
                tokio::join!(
                    listen(&*backend, &link, &topics, &me, &server),
                    speak(&*backend, &link, &topics[0], &gap),
                    renew_sessions(&server, keep),
                );
            });
            task.abort_handle()
        });
    }

    /// Publishes without waiting, to one replica or to all.
    pub(crate) fn tell(&self, server: &Server, to: Option<&str>, event: &FleetEvent) {
        self.start(server);
        let item = |to, event: &FleetEvent| Outgoing::Event {
            topic: self.topic(to),
            text: event.encode(&self.id),
        };
        let news = item(to, event);
        self.link.outgoing.edit(|waiting| {
            if waiting.len() >= BACKLOG {
                *waiting = [item(None, &FleetEvent::Gap)].into();
            }
            waiting.push_back(news);
        });
    }

    /// Publishes to all, and waits until the backend has taken it.
    pub(crate) async fn announce(&self, event: &FleetEvent) -> Result<(), StoreError> {
        self.backend.publish(&self.topic(None), &event.encode(&self.id)).await
    }

    pub(crate) fn is_on_bus(&self) -> bool {
        *self.link.is_up.borrow()
    }

    /// Checks that the bus is up. The receiver then changes at the next gap.
    pub(crate) async fn on_bus(
        &self,
        server: &Server,
        consequence: &str,
    ) -> Result<watch::Receiver<bool>, ErrorObject> {
        self.start(server);
        let mut is_up = self.link.is_up.subscribe();
        if tokio::time::timeout(PATIENCE, is_up.wait_for(|is_up| *is_up)).await.is_err() {
            return Err(StoreError::Unavailable("this replica is not on the bus".into())
                .refuse(consequence));
        }
        Ok(is_up)
    }

    /// Whoever listens must fetch again, and whoever waits for an answer may wait in vain.
    pub(super) fn note_gap(&self, server: &Server) {
        self.link.is_up.send_modify(|_| {});
        server.end_streams();
    }

    fn topic(&self, replica: Option<&str>) -> String {
        self.key("bus", replica.unwrap_or("all"))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.task.get().inspect(|task| task.abort());
    }
}

async fn listen(
    backend: &dyn Backend,
    link: &Link,
    topics: &[String],
    me: &str,
    server: &Weak<Core>,
) {
    let mut has_warned = false;
    loop {
        match backend.subscribe(topics).await {
            Ok(mut events) => {
                tracing::info!("This replica is on the bus");
                has_warned = false;
                link.is_up.send_replace(true);
                while let Some(text) = events.next().await {
                    if let Some((event, core)) = FleetEvent::decode(&text, me).zip(server.upgrade())
                    {
                        event.apply(&Server(core));
                    }
                }
                tracing::warn!("This replica lost the bus, and ends its listen streams");
                link.is_up.send_replace(false);
                server.upgrade().inspect(|core| core.hub.end_streams());
            }
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!(%error, "This replica cannot join the bus, and keeps trying");
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn speak(backend: &dyn Backend, link: &Link, everyone: &str, gap: &str) {
    while let Some(next) = link.outgoing.pop().await {
        match next {
            Outgoing::Event { topic, text } => {
                if backend.publish(&topic, &text).await.is_err() {
                    while backend.publish(everyone, gap).await.is_err() {
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
            Outgoing::Marker(marker) => drop(marker),
        }
    }
}

/// Only a request renews a row, and a session with a quiet stream or a long call makes none.
async fn renew_sessions(core: &Weak<Core>, keep: Duration) {
    loop {
        tokio::time::sleep((keep / 3).max(RETRY)).await;
        let Some(core) = core.upgrade() else { return };
        let Some(replica) = &core.replica else { return };
        let renew = |key| async move {
            // The bus reports an outage, and a row outlasts one turn that is missed.
            let _ = replica.backend.load(&replica.key("session", key), keep).await;
        };
        stream::iter(core.table.busy()).for_each_concurrent(RENEWALS_AT_ONCE, renew).await;
    }
}
