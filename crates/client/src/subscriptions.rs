//! A legacy connection's subscriptions, shared by its streams of changes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use compere_transport::__private::{Queue, lock};
use compere_types::jsonrpc::Params;
use compere_types::methods::{Method, Subscribe, Unsubscribe};
use compere_types::{Change, SubscriptionFilter};
use futures_util::{StreamExt, stream};

use crate::link::Link;
use crate::options::Options;
use crate::send::Sending;
use crate::{ChangeStream, Client, CloseReason, Error};

/// Changes that wait for one listener. One that falls further behind gets an error.
const BACKLOG: usize = 4096;
/// How long to wait for a legacy server's own stream. Some show no sign of it until it has an event.
const PATIENCE: Duration = Duration::from_secs(2);

impl Client {
    pub(crate) async fn listen_legacy(
        &self,
        link: Arc<Link>,
        filter: SubscriptionFilter,
    ) -> Result<ChangeStream, Error> {
        let _ = tokio::time::timeout(PATIENCE, link.is_listening.wait()).await;
        let mut accepted = filter.offered_by(&link.server.capabilities);
        let subscriber =
            Arc::new(Subscriber { filter: accepted.clone(), changes: Queue::default() });
        link.subscribers.add(subscriber.clone())?;
        let subscription = Subscription { client: self.clone(), link, subscriber };
        {
            let _in_turn = subscription.link.subscribers.subscribing.lock().await;
            for uri in subscription.subscriber.filter.uris() {
                match self.send_uri(&subscription.link, Subscribe::NAME, uri).await {
                    // A modern server leaves such a resource out of what it accepts.
                    Err(Error::Protocol(error)) if error.is_resource_not_found() => {
                        accepted
                            .resource_subscriptions
                            .get_or_insert_default()
                            .retain(|it| it != uri);
                    }
                    outcome => outcome?,
                }
            }
        }
        let changes = stream::poll_fn(move |context| subscription.poll_change(context));
        Ok(ChangeStream { accepted, changes: changes.boxed() })
    }

    async fn send_uri(&self, link: &Link, method: &str, uri: &str) -> Result<(), Error> {
        let mut params = Params::default();
        params.fields.insert("uri", uri);
        self.send_once(link, method, params, &Sending::default(), &Options::new(self))
            .await
            .map(drop)
    }
}

/// The streams of changes on one legacy connection, which all share its subscriptions.
#[derive(Default)]
pub(crate) struct Subscribers {
    state: Mutex<State>,
    /// Keeps one listener's unsubscribing from overtaking another's subscribing.
    subscribing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    subscribers: Vec<Arc<Subscriber>>,
    /// Why the connection gives no more changes, once that is so.
    ended: Option<Error>,
}

struct Subscriber {
    filter: SubscriptionFilter,
    changes: Queue<Result<Change, Error>>,
}

impl Subscriber {
    fn end(&self, error: Error) {
        self.changes.push(Err(error));
        self.changes.close();
    }

    /// An update may name a part of the resource that was subscribed to.
    fn wants(&self, change: &Change) -> bool {
        let is_part = |uri: &str, whole: &String| {
            uri.strip_prefix(whole)
                .is_some_and(|rest| whole.ends_with('/') || rest.starts_with(['/', '#', '?']))
        };
        match change {
            Change::Resource(uri) => {
                self.filter.uris().iter().any(|whole| uri == whole || is_part(uri, whole))
            }
            list => self.filter.wants(list),
        }
    }
}

impl Subscribers {
    fn add(&self, subscriber: Arc<Subscriber>) -> Result<(), Error> {
        let mut state = lock(&self.state);
        match &state.ended {
            Some(error) => return Err(error.clone()),
            None => state.subscribers.push(subscriber),
        }
        Ok(())
    }

    pub(crate) fn announce(&self, change: &Change) {
        for subscriber in
            lock(&self.state).subscribers.iter().filter(|subscriber| subscriber.wants(change))
        {
            if subscriber.changes.push_within(BACKLOG, Ok(change.clone())).is_err() {
                subscriber.end(Error::closed(
                    CloseReason::ReadTooSlowly,
                    "the subscription was read too slowly",
                ));
            }
        }
    }

    /// After a gap, in which anything may have changed.
    pub(crate) fn announce_all(&self) {
        let mut all = HashSet::from([Change::Tools, Change::Prompts, Change::Resources]);
        for subscriber in &lock(&self.state).subscribers {
            all.extend(subscriber.filter.uris().iter().cloned().map(Change::Resource));
        }
        for change in &all {
            self.announce(change);
        }
    }

    pub(crate) fn end(&self, error: Error) {
        let mut state = lock(&self.state);
        for subscriber in state.subscribers.drain(..) {
            subscriber.end(error.clone());
        }
        state.ended = Some(error);
    }
}

/// Keeps one subscriber on the list. When it is dropped, it gives up the resources that no other has.
struct Subscription {
    client: Client,
    link: Arc<Link>,
    subscriber: Arc<Subscriber>,
}

impl Subscription {
    fn poll_change(&self, context: &mut Context<'_>) -> Poll<Option<Result<Change, Error>>> {
        self.subscriber.changes.poll_pop(context)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.link.subscribers.state)
            .subscribers
            .retain(|subscriber| !Arc::ptr_eq(subscriber, &self.subscriber));
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let client = self.client.clone();
        let link = self.link.clone();
        let subscriber = self.subscriber.clone();
        runtime.spawn(async move {
            let _in_turn = link.subscribers.subscribing.lock().await;
            for uri in subscriber.filter.uris() {
                let is_shared = lock(&link.subscribers.state)
                    .subscribers
                    .iter()
                    .any(|other| other.filter.uris().contains(uri));
                if !is_shared
                    && !link.exchange.is_closed()
                    && client.send_uri(&link, Unsubscribe::NAME, uri).await.is_err()
                {
                    break;
                }
            }
        });
    }
}
