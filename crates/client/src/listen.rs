//! Streams of changes: `subscriptions/listen`, or the legacy subscriptions dressed as it.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use compere_transport::{Queue, lock};
use compere_types::jsonrpc::{Message, Params};
use compere_types::methods::{Acknowledged, Listen, Method, Subscribe, Unsubscribe};
use compere_types::{Change, ListenParams, SubscriptionFilter};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use crate::link::Link;
use crate::send::{Sending, unanswered};
use crate::{Client, Error};

/// Changes that wait for one listener. One that falls further behind gets an error.
const BACKLOG: usize = 4096;
/// How long to wait for a legacy server's own stream. Some show no sign of it until it has an event.
const PATIENCE: Duration = Duration::from_secs(2);

/// Changes on a server, in either era. Dropping it unsubscribes.
///
/// It ends when the server ends it, and with an error if the connection is lost. Changes may be
/// missed after either, so listen again and then fetch again.
pub struct Listener {
    accepted: SubscriptionFilter,
    changes: BoxStream<'static, Result<Change, Error>>,
}

impl Listener {
    /// The part of the filter that the server honours.
    pub fn accepted(&self) -> &SubscriptionFilter {
        &self.accepted
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Option<Result<Change, Error>> {
        self.changes.next().await
    }
}

impl Stream for Listener {
    type Item = Result<Change, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.changes.poll_next_unpin(context)
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("accepted", &self.accepted).finish_non_exhaustive()
    }
}

impl Client {
    /// Listens for the changes that `filter` names. No change after this returns is missed.
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<Listener, Error> {
        let link = self.link().await?;
        if link.server.version.is_modern() {
            let after = self.0.settings.timeouts.idle;
            let pauses = link.pauses.clone();
            let opened = pauses.timeout(after, self.listen_modern(link, filter)).await;
            return opened.unwrap_or(Err(Error::Timeout { after, setting: "timeout" }));
        }
        match self.listen_legacy(link, filter.clone()).await {
            Err(Error::SessionLost) => self.listen_legacy(self.link().await?, filter).await,
            outcome => outcome,
        }
    }

    async fn listen_modern(
        &self,
        link: Arc<Link>,
        filter: SubscriptionFilter,
    ) -> Result<Listener, Error> {
        let params = Params::encode(&ListenParams::new(filter)).unwrap_or_default();
        let mut replies = self.start(&link, Listen::NAME, params, &Sending::default());
        let accepted = loop {
            match replies.next().await.unwrap_or_else(|| Err(unanswered()))? {
                Message::Notification(first) => match first.read::<Acknowledged>() {
                    Some(acknowledged) => break acknowledged.notifications,
                    None => link.receive(first.into()),
                },
                Message::Response(response) => {
                    return Err(response.outcome.map_or_else(Error::Protocol, |_| unanswered()));
                }
                Message::Request(_) => {}
            }
        };
        let changes = stream::unfold(Some((link, replies)), |state| async {
            let (link, mut replies) = state?;
            let error = loop {
                let next = tokio::select! {
                    next = replies.next() => next.unwrap_or_else(|| Err(unanswered())),
                    _ = link.closed.wait() => Err(Error::Closed("the client was closed".into())),
                };
                match next {
                    Ok(Message::Notification(notification)) => {
                        let change = Change::from_notification(&notification);
                        link.receive(notification.into());
                        if let Some(change) = change {
                            return Some((Ok(change), Some((link, replies))));
                        }
                    }
                    Ok(Message::Response(response)) => {
                        break Error::Protocol(response.outcome.err()?);
                    }
                    Ok(Message::Request(_)) => {}
                    Err(error) => break error,
                }
            };
            Some((Err(error), None))
        });
        Ok(Listener { accepted, changes: changes.fuse().boxed() })
    }

    async fn listen_legacy(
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
        self.send_once(link, method, params, &Sending::default(), &self.options()).await.map(drop)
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
