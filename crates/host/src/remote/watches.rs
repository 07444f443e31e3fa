//! What a connection listens for upstream, and who is told. Each subscription there lasts exactly as
//! long as some caller's here, and is made again on each new process or session.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_client::{Client, Error, Relay};
use compere_server::{Call, SessionHandle, SessionId};
use compere_transport::BoxFuture;
use compere_types::jsonrpc::{Notification, Params, Request};
use compere_types::methods::{Acknowledged, Listen, Method, Subscribe};
use compere_types::{
    Change, ErrorObject, ListenParams, RawJson, ServerCapabilities, SubscriptionFilter, UriParams,
    meta,
};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Open;
use crate::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a caller waits for the upstream to confirm that it is listened to.
const PATIENCE: Duration = Duration::from_secs(5);

type Opened = watch::Receiver<Option<Arc<Open>>>;
/// What the first try at listening came to, once it has ended.
type Acceptance = Option<Result<SubscriptionFilter, Error>>;

/// Where the notifications of one caller's subscription go.
pub(super) enum Sink {
    Session(SessionHandle),
    /// It is dropped if it is full, which ends the caller's stream.
    Stream(mpsc::Sender<Notification>),
}

pub(super) struct Watches {
    opened: Opened,
    state: Arc<Mutex<State>>,
    /// The watch on the lists that each legacy session has without asking.
    sessions: Mutex<HashMap<SessionId, Watching>>,
}

#[derive(Default)]
struct State {
    /// By the text of their parameters, so that callers who want the same share one.
    topics: HashMap<String, Topic>,
    /// The resources that a legacy session has subscribed to itself, and how often.
    passed_on: HashMap<String, usize>,
    /// The subscriptions that callers have asked for.
    subscriptions: usize,
    next_sink: u64,
}

struct Topic {
    follower: Arc<Follower>,
    counts_for_limit: bool,
    _task: AbortOnDropHandle<()>,
}

/// Listens upstream for one filter.
struct Follower {
    filter: SubscriptionFilter,
    params: Params,
    sinks: Mutex<HashMap<u64, Sink>>,
    acceptance: watch::Sender<Acceptance>,
}

/// One caller's watch. It ends when this is dropped.
pub(crate) struct Watching {
    state: Arc<Mutex<State>>,
    what: Watched,
    is_subscription: bool,
}

enum Watched {
    Topic { key: String, sink: u64, acceptance: watch::Receiver<Acceptance> },
    PassedOn(String),
}

impl Watches {
    pub(super) fn new(opened: Opened) -> Self {
        Self { opened, state: Arc::default(), sessions: Mutex::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        let state = lock(&self.state);
        state.topics.is_empty() && state.passed_on.is_empty()
    }

    pub(super) fn has_subscriptions(&self) -> bool {
        lock(&self.state).subscriptions > 0
    }

    /// Has a legacy session told of changes to the lists, from its first call until its end.
    pub(super) async fn watch_lists_for(&self, call: &Call) {
        let (Some(session), Some(handle)) = (call.session(), call.session_handle()) else { return };
        let accepted = {
            let mut sessions = lock(&self.sessions);
            if sessions.contains_key(&session) {
                return;
            }
            let filter = SubscriptionFilter::lists();
            let watching = self.add(filter, Params::default(), Sink::Session(handle), false);
            sessions.entry(session).or_insert(watching).accepted()
        };
        accepted.await;
    }

    pub(super) fn forget_session(&self, session: SessionId) {
        lock(&self.sessions).remove(&session);
    }

    /// Sends `sink` what `filter` names. `params` has what a modern upstream is told beside that.
    pub(super) fn watch(
        &self,
        filter: SubscriptionFilter,
        params: Params,
        sink: Sink,
        limit: usize,
    ) -> Result<Watching, ErrorObject> {
        let watching = self.add(filter, params, sink, true);
        self.check_limit(limit).map(|()| watching)
    }

    /// Notes a `resources/subscribe` that goes to the upstream as it is.
    pub(super) fn pass_on(&self, uri: &str, limit: usize) -> Result<Watching, ErrorObject> {
        let mut state = lock(&self.state);
        *state.passed_on.entry(uri.to_owned()).or_default() += 1;
        state.subscriptions += 1;
        drop(state);
        let what = Watched::PassedOn(uri.to_owned());
        let watching = Watching { state: self.state.clone(), what, is_subscription: true };
        self.check_limit(limit).map(|()| watching)
    }

    /// Repeats the subscriptions that were passed on. The others have followers that do this.
    pub(super) async fn subscribe_again(&self, client: &Client) {
        let uris: Vec<_> = lock(&self.state).passed_on.keys().cloned().collect();
        for uri in uris {
            let request = client.request::<Subscribe>(UriParams::new(uri)).timeout(PATIENCE);
            match request.await {
                Ok(_) | Err(Error::Protocol(_)) => {}
                Err(error) => return tracing::warn!(%error, "Cannot subscribe upstream again"),
            }
        }
    }

    /// All that may have changed for a session whose subscriptions are passed on.
    pub(super) fn passed_on_changes(&self, upstream: &ServerCapabilities) -> Vec<Change> {
        let lists = [
            (upstream.tools(), Change::Tools),
            (upstream.prompts(), Change::Prompts),
            (upstream.resources(), Change::Resources),
        ];
        let mut changes: Vec<_> = lists.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        changes.extend(lock(&self.state).passed_on.keys().cloned().map(Change::Resource));
        changes
    }

    fn check_limit(&self, limit: usize) -> Result<(), ErrorObject> {
        let state = lock(&self.state);
        let topics = state.topics.values().filter(|topic| topic.counts_for_limit).count();
        if topics + state.passed_on.len() <= limit {
            return Ok(());
        }
        Err(ErrorObject::invalid_params(format!(
            "Too many subscriptions to the upstream server: the limit is {limit}. Drop some, or \
             raise the gateway's `max_subscriptions`."
        )))
    }

    fn add(
        &self,
        filter: SubscriptionFilter,
        mut params: Params,
        sink: Sink,
        is_subscription: bool,
    ) -> Watching {
        let listen = Params::encode(&ListenParams::new(filter.clone())).unwrap_or_default();
        params.fields = listen.fields;
        let key = params.to_json().to_string();
        let mut state = lock(&self.state);
        state.next_sink += 1;
        state.subscriptions += usize::from(is_subscription);
        let number = state.next_sink;
        let topic = state.topics.entry(key.clone()).or_insert_with(|| {
            let counts_for_limit = !filter.uris().is_empty() || !filter.extra.is_empty();
            let acceptance = watch::Sender::new(None);
            let follower =
                Arc::new(Follower { filter, params, sinks: Mutex::default(), acceptance });
            let task = tokio::spawn(follower.clone().follow(self.opened.clone()));
            Topic { follower, counts_for_limit, _task: AbortOnDropHandle::new(task) }
        });
        lock(&topic.follower.sinks).insert(number, sink);
        let acceptance = topic.follower.acceptance.subscribe();
        let what = Watched::Topic { key, sink: number, acceptance };
        Watching { state: self.state.clone(), what, is_subscription }
    }
}

impl Watching {
    /// Waits briefly until the upstream is listened to, and gives what it made of the request.
    pub(super) fn accepted(&self) -> impl Future<Output = Acceptance> + use<> {
        let acceptance = match &self.what {
            Watched::Topic { acceptance, .. } => Some(acceptance.clone()),
            Watched::PassedOn(_) => None,
        };
        async move {
            let mut acceptance = acceptance?;
            let ended = tokio::time::timeout(PATIENCE, acceptance.wait_for(Option::is_some)).await;
            ended.ok()?.ok()?.clone()
        }
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        state.subscriptions -= usize::from(self.is_subscription);
        match &self.what {
            Watched::Topic { key, sink, .. } => {
                let is_last = state.topics.get(key).is_some_and(|topic| {
                    let mut sinks = lock(&topic.follower.sinks);
                    sinks.remove(sink);
                    sinks.is_empty()
                });
                if is_last {
                    state.topics.remove(key);
                }
            }
            Watched::PassedOn(uri) => {
                state.passed_on.entry(uri.clone()).and_modify(|count| *count -= 1);
                state.passed_on.retain(|_, count| *count > 0);
            }
        }
    }
}

impl Follower {
    /// Listens on each connection in turn. It opens none: while there is none, nothing changes.
    async fn follow(self: Arc<Self>, mut opened: Opened) {
        let mut pause = FIRST_PAUSE;
        loop {
            let current = opened.wait_for(Option::is_some).await.map(|open| open.clone());
            let Ok(Some(open)) = current else { return };
            let started = Instant::now();
            let listen_and_pause = async {
                if let Err(error) = self.listen(&open.client).await {
                    tracing::debug!(%error, "Cannot listen to the upstream server");
                    self.settle(Err(error));
                }
                if started.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
                tokio::time::sleep(pause).await;
                pause = (2 * pause).min(LONGEST_PAUSE);
            };
            tokio::select! {
                () = listen_and_pause => {}
                _ = opened.changed() => {}
            }
        }
    }

    async fn listen(self: &Arc<Self>, client: &Client) -> Result<(), Error> {
        if client.protocol_version().is_modern() {
            let request = client.request_raw(Listen::NAME, self.params.clone());
            let request = request.timeout(Duration::MAX).total_timeout(Duration::MAX);
            return request.relay(self.clone()).await.map(drop);
        }
        let mut changes = client.listen(self.filter.clone()).await?;
        self.note_accepted(changes.accepted().clone());
        while let Some(change) = changes.next().await {
            self.send(change?.to_notification());
        }
        Ok(())
    }

    /// Records how the first try went, and says whether this was the first.
    fn settle(&self, outcome: Result<SubscriptionFilter, Error>) -> bool {
        self.acceptance.send_if_modified(|acceptance| {
            let is_first = acceptance.is_none();
            acceptance.get_or_insert(outcome);
            is_first
        })
    }

    fn note_accepted(&self, accepted: SubscriptionFilter) {
        if self.settle(Ok(accepted)) {
            return;
        }
        // Anything may have changed in the gap.
        let resources = self.filter.uris().iter().cloned().map(Change::Resource);
        let lists = [Change::Tools, Change::Prompts, Change::Resources];
        for change in lists.into_iter().filter(|list| self.filter.wants(list)).chain(resources) {
            self.send(change.to_notification());
        }
    }

    fn send(&self, notification: Notification) {
        lock(&self.sinks).retain(|_, sink| match sink {
            Sink::Session(session) => {
                session.notify(notification.clone());
                true
            }
            Sink::Stream(stream) => stream.try_send(notification.clone()).is_ok(),
        });
    }
}

impl Relay for Follower {
    fn notification(&self, mut notification: Notification) {
        match notification.read::<Acknowledged>() {
            Some(acknowledged) => self.note_accepted(acknowledged.notifications),
            None => {
                notification.params.meta.remove(meta::SUBSCRIPTION_ID);
                self.send(notification);
            }
        }
    }

    fn request(&self, request: Request) -> BoxFuture<'static, Result<RawJson, ErrorObject>> {
        Box::pin(ready(Err(ErrorObject::method_not_found(request.method(), None))))
    }
}
