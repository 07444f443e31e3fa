//! One connection whose handshake is done, and whatever the server sends on it unasked.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use compere_transport::__private::lock;
use compere_transport::{Error, Exchange, GAP, Incoming, Pauses};
use compere_types::jsonrpc::{Message, Notification, Request};
use compere_types::methods::{Cancelled, Logged, Method, Ping};
use compere_types::{
    Change, ErrorObject, Implementation, ProtocolVersion, RawJson, RawObject, RequestId,
    ServerCapabilities, meta,
};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::SetOnce;
use tokio::task::{AbortHandle, JoinSet};

use crate::Relay;
use crate::answer::MOST_QUESTIONS;
use crate::builder::Settings;
use crate::subscriptions::Subscribers;
use crate::tools::KnownTools;

/// How long connecting waits for a legacy server's own stream, on which it may ask questions.
const BRIEF_WAIT: Duration = Duration::from_millis(250);
/// A server that never stops talking must not keep a task from yielding.
const UNSOLICITED_AT_ONCE: usize = 4096;
const ANSWER_RETRIES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];

/// What the handshake found.
#[derive(Debug)]
pub(crate) struct ServerFacts {
    pub(crate) version: ProtocolVersion,
    pub(crate) info: Option<Implementation>,
    pub(crate) capabilities: ServerCapabilities,
    pub(crate) instructions: Option<String>,
    /// The result that said all this.
    pub(crate) result: RawJson,
}

impl ServerFacts {
    /// A modern server is told the level with each request instead.
    pub(crate) fn keeps_log_level(&self) -> bool {
        !self.version.is_modern() && self.capabilities.logging()
    }
}

pub(crate) struct Link {
    pub(crate) exchange: Arc<dyn Exchange>,
    pub(crate) server: ServerFacts,
    /// What every request has in `_meta`.
    pub(crate) meta: RawObject,
    pub(crate) tools: KnownTools,
    pub(crate) subscribers: Subscribers,
    pub(crate) pauses: Arc<Pauses>,
    /// Set once a legacy server's own stream is open, or has failed to open.
    pub(crate) is_listening: SetOnce<()>,
    pub(crate) closed: SetOnce<()>,
    settings: Arc<Settings>,
    ids: AtomicU64,
    tasks: Mutex<Tasks>,
    unsolicited: Mutex<Option<Unsolicited>>,
}

/// The messages that name no call. A task reads them, and so may a call that must not overtake them.
struct Unsolicited {
    messages: Incoming,
    /// Wakes that task.
    reader: Waker,
}

/// Dropping the link stops these.
#[derive(Default)]
struct Tasks {
    all: JoinSet<Option<RequestId>>,
    questions: HashMap<RequestId, AbortHandle>,
}

pub(crate) fn modern_meta(settings: &Settings, version: ProtocolVersion) -> RawObject {
    let mut capabilities = settings.capabilities.clone();
    if let Some(roots) = capabilities.0.get_mut("roots").and_then(|roots| roots.as_object_mut()) {
        roots.remove("listChanged");
    }
    let mut members = RawObject::default();
    members.insert(meta::PROTOCOL_VERSION, version.as_str());
    members.insert(meta::CLIENT_INFO, serde_json::json!(settings.info));
    members.insert(meta::CLIENT_CAPABILITIES, serde_json::json!(capabilities));
    members
}

impl Link {
    pub(crate) async fn open(
        exchange: Arc<dyn Exchange>,
        settings: Arc<Settings>,
        server: ServerFacts,
    ) -> Arc<Self> {
        let is_modern = server.version.is_modern();
        let link = Arc::new(Self {
            meta: if is_modern {
                modern_meta(&settings, server.version)
            } else {
                RawObject::default()
            },
            exchange: exchange.clone(),
            server,
            tools: KnownTools::default(),
            subscribers: Subscribers::default(),
            pauses: exchange.pauses(),
            is_listening: SetOnce::new(),
            closed: SetOnce::new(),
            settings,
            ids: AtomicU64::new(1),
            tasks: Mutex::default(),
            unsolicited: Mutex::default(),
        });
        lock(&link.tasks).all.spawn(read_unsolicited(exchange, Arc::downgrade(&link)));
        if !is_modern {
            let _ = tokio::time::timeout(BRIEF_WAIT, link.is_listening.wait()).await;
        }
        link
    }

    /// Runs `work` until the link is closed or dropped.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        lock(&self.tasks).all.spawn(work.map(|()| None));
    }

    pub(crate) fn next_id(&self) -> RequestId {
        self.ids.fetch_add(1, Ordering::Relaxed).into()
    }

    pub(crate) async fn close(&self) {
        let _ = self.closed.set(());
        lock(&self.tasks).all.abort_all();
        *lock(&self.unsolicited) = None;
        self.subscribers.end(crate::client::closed());
        self.exchange.close().await;
    }

    /// Takes a message that is not a response, from a call's stream or from none.
    pub(crate) fn receive(&self, message: Message, relay: Option<&Arc<dyn Relay>>) {
        match message {
            Message::Notification(notification) if notification.method() == GAP => {
                self.tools.forget();
                self.subscribers.announce_all();
                if let Some(relay) = relay {
                    relay.reconnected();
                }
            }
            Message::Notification(notification) => {
                self.notice(&notification);
                if let Some(relay) = relay {
                    relay.notification(notification);
                }
            }
            Message::Request(request) if !self.server.version.is_modern() => {
                self.answer(request, relay);
            }
            _ => tracing::debug!("Skipped a message that the server should not have sent"),
        }
    }

    /// Takes the messages that name no call and have arrived. It is ready once they have ended.
    pub(crate) fn take_unsolicited(&self) -> Poll<()> {
        let mut unsolicited = lock(&self.unsolicited);
        let Some(Unsolicited { messages, reader }) = &mut *unsolicited else {
            return Poll::Ready(());
        };
        for _ in 0..UNSOLICITED_AT_ONCE {
            let next = ready!(messages.poll_next_unpin(&mut Context::from_waker(reader)));
            let Some(message) = next else {
                reader.wake_by_ref();
                *unsolicited = None;
                return Poll::Ready(());
            };
            self.receive(message, self.settings.relay.as_ref());
        }
        reader.wake_by_ref();
        Poll::Pending
    }

    fn notice(&self, notification: &Notification) {
        if let Some(change) = Change::from_notification(notification) {
            if change == Change::Tools {
                self.tools.forget();
            }
            self.subscribers.announce(&change);
        } else if let Some(cancelled) = notification.read::<Cancelled>() {
            if let Some(question) = lock(&self.tasks).questions.remove(&cancelled.request_id) {
                question.abort();
            }
        } else if let Some(callback) = &self.settings.on_log
            && let Some(message) = notification.read::<Logged>()
        {
            callback(message);
        }
        if let Some(hook) = self.settings.hooks.notifications.get(notification.method()) {
            hook(notification);
        }
        if let Some(callback) = &self.settings.on_notification {
            callback(notification);
        }
    }

    /// Answers on a task, so that the call which waits for it can go on reading.
    fn answer(&self, request: Request, relay: Option<&Arc<dyn Relay>>) {
        let relayed = match relay {
            Some(relay) if request.method() != Ping::NAME => Some(relay.request(request.clone())),
            _ => None,
        };
        let Tasks { all, questions } = &mut *lock(&self.tasks);
        while let Some(ended) = all.try_join_next() {
            if let Ok(Some(id)) = ended {
                questions.remove(&id);
            }
        }
        if all.len() > 2 * MOST_QUESTIONS {
            return tracing::warn!("Dropped a request from a server that floods this client");
        }
        let is_too_many = questions.len() >= MOST_QUESTIONS;
        let exchange = self.exchange.clone();
        let settings = self.settings.clone();
        let pauses = self.pauses.clone();
        let id = request.id.clone();
        let task = all.spawn(async move {
            let outcome: Result<RawJson, _> = if is_too_many {
                Err(ErrorObject::internal(format!(
                    "Too many questions at once: the limit is {MOST_QUESTIONS}"
                )))
            } else {
                let _paused = pauses.pause();
                match relayed {
                    Some(answer) => answer.await,
                    None => crate::answer::legacy_request(&settings, &request).await,
                }
            };
            if let Err(error) = send_answer(&*exchange, request.answer(outcome).into()).await {
                tracing::warn!(%error, "An answer did not reach the server");
                // It may only have been too large, and the server's call would go on waiting.
                let refusal = ErrorObject::internal(format!("the answer was not taken: {error}"));
                let _ = exchange.send(request.answer(Err(refusal)).into()).await;
            }
            Some(request.id)
        });
        questions.insert(id, task);
    }
}

/// The call waits for this on one replica, and the POST may fail on another. A server skips an
/// answer that it already has, so trying again is safe.
async fn send_answer(exchange: &dyn Exchange, answer: Message) -> Result<(), Error> {
    for pause in ANSWER_RETRIES {
        match exchange.send(answer.clone()).await {
            Err(error) if error.is_transient() && !exchange.is_closed() => {
                tokio::time::sleep(pause).await
            }
            outcome => return outcome,
        }
    }
    exchange.send(answer).await
}

async fn read_unsolicited(exchange: Arc<dyn Exchange>, link: Weak<Link>) -> Option<RequestId> {
    let messages = exchange.incoming().await;
    drop(exchange);
    let reader = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    *lock(&link.upgrade()?.unsolicited) = Some(Unsolicited { messages, reader });
    let _ = link.upgrade()?.is_listening.set(());
    poll_fn(|_| link.upgrade().map_or(Poll::Ready(()), |link| link.take_unsolicited())).await;
    link.upgrade()?
        .subscribers
        .end(Error::Closed("the server has no stream of changes open".into()));
    None
}
