//! Listens on every connection to the upstream, and publishes its changes as the server's own.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::lock;
use compere_client::{Client, Error};
use compere_server::Call;
use compere_types::{Change, ErrorObject, SubscriptionFilter};
use futures_util::future::join_all;
use tokio::sync::watch;

use tokio_util::task::AbortOnDropHandle;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a caller waits for the upstream to confirm that it is listened to.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_URI: usize = 8192;

type Publish = Arc<OnceLock<Box<dyn Fn(Change) + Send + Sync>>>;
/// A resource's URI, or `None` for the lists.
type Topic = Option<String>;

pub(super) struct Changes {
    state: Arc<Mutex<State>>,
    publish: Publish,
    limit: usize,
    next_source: AtomicU64,
}

#[derive(Default)]
struct State {
    sources: HashMap<u64, Client>,
    /// How many callers watch each resource.
    watchers: HashMap<String, usize>,
    followers: HashMap<(u64, Topic), Follower>,
}

struct Follower {
    /// Closed once the first try at listening has ended, well or badly.
    started: watch::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

/// A connection that is listened to until this is dropped.
pub(super) struct Source(Arc<Mutex<State>>, u64);

/// Resources that are watched until this is dropped.
pub(super) struct Watching(Arc<Mutex<State>>, Vec<String>);

impl Changes {
    pub(super) fn new(limit: usize) -> Self {
        Self { state: Arc::default(), publish: Arc::default(), limit, next_source: 0.into() }
    }

    /// A source first meets its server in a call. No caller has anything to refresh before that.
    pub(super) fn publish_to(&self, call: &Call) {
        self.publish.get_or_init(|| Box::new(call.server().publisher()));
    }

    pub(super) async fn add_source(&self, client: Client) -> Source {
        let source = Source(self.state.clone(), self.next_source.fetch_add(1, Ordering::Relaxed));
        lock(&self.state).sources.insert(source.1, client);
        self.follow_all().await;
        source
    }

    pub(super) async fn watch(&self, uris: &[String]) -> Result<Watching, ErrorObject> {
        let mut watching = Watching(self.state.clone(), Vec::new());
        for uri in uris.iter().filter(|uri| uri.len() <= LONGEST_URI) {
            let watchers = &mut lock(&self.state).watchers;
            if watchers.len() >= self.limit && !watchers.contains_key(uri) {
                return Err(ErrorObject::invalid_params(format!(
                    "Too many subscriptions to the upstream server: the limit is {}. Drop some, \
                     or raise the gateway's `max_subscriptions`.",
                    self.limit
                )));
            }
            *watchers.entry(uri.clone()).or_default() += 1;
            watching.1.push(uri.clone());
        }
        self.follow_all().await;
        Ok(watching)
    }

    /// Has each source followed for each topic, and waits until it is, so that no change is missed.
    async fn follow_all(&self) {
        let mut starting: Vec<_> = {
            let State { sources, watchers, followers } = &mut *lock(&self.state);
            for (&source, client) in sources.iter() {
                for topic in watchers.keys().cloned().map(Some).chain([None]) {
                    followers.entry((source, topic.clone())).or_insert_with(|| {
                        let (starting, started) = watch::channel(());
                        let work = follow(client.clone(), topic, self.publish.clone(), starting);
                        Follower { started, _task: AbortOnDropHandle::new(tokio::spawn(work)) }
                    });
                }
            }
            followers.values().map(|follower| follower.started.clone()).collect()
        };
        let started = join_all(starting.iter_mut().map(watch::Receiver::changed));
        let _ = tokio::time::timeout(PATIENCE, started).await;
    }
}

async fn follow(client: Client, topic: Topic, publish: Publish, starting: watch::Sender<()>) {
    let publish = |change| publish.get().into_iter().for_each(|to| to(Change::clone(&change)));
    let (filter, all) = match topic {
        Some(uri) => (SubscriptionFilter::new().resource(&uri), vec![Change::Resource(uri)]),
        None => {
            (SubscriptionFilter::lists(), vec![Change::Tools, Change::Prompts, Change::Resources])
        }
    };
    let filter = filter.offered_by(&client.server_capabilities());
    let all: Vec<_> = all.into_iter().filter(|change| filter.wants(change)).collect();
    let mut starting = Some(starting);
    let mut pause = FIRST_PAUSE;
    while !all.is_empty() {
        let listener = client.listen(filter.clone()).await;
        let is_first = starting.take().is_some();
        match listener {
            Ok(mut listener) => {
                // Anything may have changed in the gap.
                all.iter().filter(|_| !is_first).cloned().for_each(publish);
                while let Some(Ok(change)) = listener.next().await {
                    pause = FIRST_PAUSE;
                    publish(change);
                }
            }
            Err(Error::Protocol(error)) if error.is_resource_not_found() => return,
            Err(error) => tracing::debug!(%error, "Cannot listen to the upstream server"),
        }
        tokio::time::sleep(pause).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let State { watchers, followers, .. } = &mut *lock(&self.0);
        for uri in &self.1 {
            watchers.entry(uri.clone()).and_modify(|count| *count -= 1);
        }
        watchers.retain(|_, count| *count > 0);
        followers.retain(|(_, topic), _| topic.as_ref().is_none_or(|it| watchers.contains_key(it)));
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let mut state = lock(&self.0);
        state.sources.remove(&self.1);
        state.followers.retain(|(source, _), _| *source != self.1);
    }
}
