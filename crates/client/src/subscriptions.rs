//! A legacy connection's subscriptions, shared by its listeners and dressed as a listen stream.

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
use crate::{Client, Error, Listener};

/// Changes that wait for one listener. One that falls further behind gets an error.
const BACKLOG: usize = 4096;
/// How long to wait for a legacy server's own stream. Some show no sign of it until it has an event.
const PATIENCE: Duration = Duration::from_secs(2);

impl Client {
    pub(crate) async fn listen_legacy(
        &self,
        link: Arc<Link>,
        filter: SubscriptionFilter,
    ) -> Result<Listener, Error> {
        let _ = tokio::time::timeout(PATIENCE, link.is_listening.wait()).await;
        let accepted = filter.offered_by(&link.server.capabilities);
        let seat = Arc::new(Seat { filter: accepted.clone(), changes: Queue::default() });
        link.listeners.add(seat.clone())?;
        let seated = Seated { client: self.clone(), link, seat };
        {
            let _in_turn = seated.link.listeners.subscribing.lock().await;
            for uri in accepted.uris() {
                self.send_uri(&seated.link, Subscribe::NAME, uri).await?;
            }
        }
        let changes = stream::poll_fn(move |context| seated.poll_change(context));
        Ok(Listener { accepted, changes: changes.boxed() })
    }

    async fn send_uri(&self, link: &Link, method: &str, uri: &str) -> Result<(), Error> {
        let mut params = Params::default();
        params.fields.insert("uri", uri);
        self.send_once(link, method, params, &Sending::default(), &Options::new(self))
            .await
            .map(drop)
    }
}

/// The listeners of one legacy connection, which all share its subscriptions.
#[derive(Default)]
pub(crate) struct Listeners {
    state: Mutex<State>,
    /// Keeps one listener's unsubscribing from overtaking another's subscribing.
    subscribing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    seats: Vec<Arc<Seat>>,
    ended: Option<&'static str>,
}

struct Seat {
    filter: SubscriptionFilter,
    changes: Queue<Result<Change, Error>>,
}

impl Seat {
    fn end(&self, reason: &str) {
        self.changes.push(Err(Error::Closed(reason.into())));
        self.changes.close();
    }

    /// An update may name a part of the resource that was subscribed to.
    fn wants(&self, change: &Change) -> bool {
        let is_part = |uri: &str, whole: &String| {
            uri.strip_prefix(whole)
                .is_some_and(|rest| whole.ends_with('/') || rest.starts_with(['/', '#', '?']))
        };
        self.filter.wants(change)
            || matches!(change, Change::Resource(uri) if self.filter.uris().iter().any(|whole| is_part(uri, whole)))
    }
}

impl Listeners {
    fn add(&self, seat: Arc<Seat>) -> Result<(), Error> {
        let mut state = lock(&self.state);
        match state.ended {
            Some(reason) => return Err(Error::Closed(reason.into())),
            None => state.seats.push(seat),
        }
        Ok(())
    }

    pub(crate) fn announce(&self, change: &Change) {
        for seat in lock(&self.state).seats.iter().filter(|seat| seat.wants(change)) {
            if seat.changes.push_within(BACKLOG, Ok(change.clone())).is_err() {
                seat.end("the subscription was read too slowly");
            }
        }
    }

    /// After a gap, in which anything may have changed.
    pub(crate) fn announce_all(&self) {
        let mut all = HashSet::from([Change::Tools, Change::Prompts, Change::Resources]);
        for seat in &lock(&self.state).seats {
            all.extend(seat.filter.uris().iter().cloned().map(Change::Resource));
        }
        all.iter().for_each(|change| self.announce(change));
    }

    pub(crate) fn end(&self, reason: &'static str) {
        let mut state = lock(&self.state);
        state.ended = Some(reason);
        state.seats.drain(..).for_each(|seat| seat.end(reason));
    }
}

/// Holds a seat, and gives up the subscriptions that no other listener has when it is dropped.
struct Seated {
    client: Client,
    link: Arc<Link>,
    seat: Arc<Seat>,
}

impl Seated {
    fn poll_change(&self, context: &mut Context<'_>) -> Poll<Option<Result<Change, Error>>> {
        self.seat.changes.poll_pop(context)
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        lock(&self.link.listeners.state).seats.retain(|seat| !Arc::ptr_eq(seat, &self.seat));
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (client, link, seat) = (self.client.clone(), self.link.clone(), self.seat.clone());
        runtime.spawn(async move {
            let _in_turn = link.listeners.subscribing.lock().await;
            for uri in seat.filter.uris() {
                let is_shared = lock(&link.listeners.state)
                    .seats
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
