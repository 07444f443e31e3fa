//! Carries one publish to every stream that wants it, in either era.

use std::collections::{HashMap, HashSet};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use compere_transport::{Queue, lock};
use compere_types::jsonrpc::Notification;
use compere_types::methods::Acknowledged;
use compere_types::{
    Change, ErrorObject, ListenParams, RawJson, RawObject, RequestId, ServerCapabilities,
    SubscriptionFilter, meta,
};
use futures_util::{Stream, StreamExt};

use crate::middleware::Answer;
use crate::{Call, Reply, Server};

/// A stream repeats its request's id in every notification.
const LONGEST_ID: usize = 1024;
/// Bytes for each subscription that is allowed. A session keeps its URIs with no connection open.
const MEAN_URI: usize = 128;

pub(crate) struct Hub {
    limit: usize,
    backlog: usize,
    subscribers: Arc<Mutex<HashMap<usize, Arc<Subscriber>>>>,
}

/// The changes that one stream or session wants.
#[derive(Debug, Default)]
pub(crate) struct Interest(Mutex<HashSet<Change>>);

struct Subscriber {
    interest: Arc<Interest>,
    changes: Queue<Arc<Change>>,
}

/// The changes for one stream. Dropping it leaves the hub.
pub(crate) struct Subscription {
    subscriber: Arc<Subscriber>,
    subscribers: Arc<Mutex<HashMap<usize, Arc<Subscriber>>>>,
}

impl Hub {
    pub(crate) fn new(limit: usize, backlog: usize) -> Self {
        Self { limit, backlog, subscribers: Arc::default() }
    }

    pub(crate) fn subscribe(&self, interest: Arc<Interest>) -> Result<Subscription, ErrorObject> {
        let mut subscribers = lock(&self.subscribers);
        if subscribers.len() >= self.limit {
            return Err(ErrorObject::internal(format!(
                "Too many listen streams: the limit is {}. Try again later, or raise \
                 `max_listen_streams`.",
                self.limit
            )));
        }
        let subscriber = Arc::new(Subscriber { interest, changes: Queue::default() });
        subscribers.insert(Arc::as_ptr(&subscriber).addr(), subscriber.clone());
        Ok(Subscription { subscriber, subscribers: self.subscribers.clone() })
    }

    pub(crate) fn publish(&self, change: Change) {
        let change = Arc::new(change);
        for subscriber in lock(&self.subscribers).values() {
            if !lock(&subscriber.interest.0).contains(&change) {
                continue;
            }
            // A change only says to fetch again, so one that is already waiting covers a repeat.
            let keeps_up = subscriber.changes.edit(|waiting| {
                if waiting.len() >= self.backlog {
                    if waiting.contains(&change) {
                        return true;
                    }
                    let mut seen = HashSet::new();
                    waiting.retain(|change| seen.insert(change.clone()));
                }
                let has_room = waiting.len() < self.backlog;
                if has_room {
                    waiting.push_back(change.clone());
                }
                has_room
            });
            if keeps_up == Some(false) {
                tracing::warn!(
                    "Closing a listen stream that is {} changes behind. To allow more, raise \
                     `max_waiting_changes`.",
                    self.backlog
                );
                subscriber.changes.close();
            }
        }
    }

    pub(crate) fn end_streams(&self) {
        lock(&self.subscribers).values().for_each(|subscriber| subscriber.changes.close());
    }
}

impl Interest {
    pub(crate) fn add_lists(&self, filter: &SubscriptionFilter) {
        let lists = [Change::Tools, Change::Prompts, Change::Resources];
        lock(&self.0).extend(lists.into_iter().filter(|list| filter.wants(list)));
    }

    pub(crate) fn add_resource(&self, server: &Server, uri: &str) -> Result<(), ErrorObject> {
        check_uri(server, uri)?;
        let (change, limit) = (Change::Resource(uri.into()), server.0.settings.max_subscriptions);
        let mut wanted = lock(&self.0);
        if wanted.contains(&change) {
            return Ok(());
        }
        let (count, size) = wanted.iter().fold((1, uri.len()), |(count, size), held| match held {
            Change::Resource(uri) => (count + 1, size + uri.len()),
            _ => (count, size),
        });
        check_count(count, limit)?;
        let most = limit.saturating_mul(MEAN_URI).max(server.0.settings.max_uri_length);
        if size > most {
            return Err(ErrorObject::invalid_params(format!(
                "Too many subscriptions: the limit is {most} bytes of URIs. Drop some, or raise \
                 `max_subscriptions`."
            )));
        }
        wanted.insert(change);
        Ok(())
    }

    /// Adds or removes a resource that has already passed the limits.
    pub(crate) fn set(&self, uri: &str, is_wanted: bool) {
        let (mut wanted, change) = (lock(&self.0), Change::Resource(uri.into()));
        if is_wanted {
            wanted.insert(change)
        } else {
            wanted.remove(&change)
        };
    }

    pub(crate) fn clear_resources(&self) {
        lock(&self.0).retain(|change| !matches!(change, Change::Resource(_)));
    }

    pub(crate) fn all(&self) -> Vec<Change> {
        lock(&self.0).iter().cloned().collect()
    }
}

impl Stream for Subscription {
    type Item = Notification;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Notification>> {
        self.subscriber.changes.poll_pop(context).map(|change| Some(change?.to_notification()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.subscribers).remove(&Arc::as_ptr(&self.subscriber).addr());
    }
}

fn check_count(count: usize, limit: usize) -> Result<(), ErrorObject> {
    if count <= limit {
        return Ok(());
    }
    Err(ErrorObject::invalid_params(format!(
        "Too many subscriptions: the limit is {limit}. Drop some, or raise `max_subscriptions`."
    )))
}

pub(crate) fn check_uri(server: &Server, uri: &str) -> Result<(), ErrorObject> {
    let limit = server.0.settings.max_uri_length;
    if uri.len() <= limit {
        return Ok(());
    }
    Err(ErrorObject::invalid_params(format!(
        "URI too long: the limit is {limit} bytes. Shorten it, or raise `max_uri_length`."
    )))
}

/// Answers `subscriptions/listen`. The future keeps nothing of the request, since it lives long.
pub(crate) fn listen(call: &Call, offered: &ServerCapabilities) -> Result<Answer, ErrorObject> {
    if matches!(call.id(), RequestId::String(id) if id.len() > LONGEST_ID) {
        return Err(ErrorObject::invalid_request(format!(
            "Invalid request: the `id` of a listen request may have at most {LONGEST_ID} bytes"
        )));
    }
    let params: ListenParams =
        call.params().decode().map_err(|error| ErrorObject::undecodable_params(&error))?;
    let filter = params.notifications.offered_by(offered);
    // Repeats count too, since each is looked up and acknowledged.
    check_count(filter.uris().len(), call.server.0.settings.max_subscriptions)?;
    let interest = Arc::new(Interest::default());
    interest.add_lists(&filter);
    filter.uris().iter().try_for_each(|uri| interest.add_resource(&call.server, uri))?;
    let mut changes = call.server.0.hub.subscribe(interest)?;

    let (id, outbox, server) = (call.id().clone(), call.outbox.clone(), call.server.clone());
    let mut next = Some(Notification::of::<Acknowledged>(&ListenParams::new(filter)));
    Ok(Box::pin(async move {
        server.can_listen().await?;
        while let Some(mut notification) = next {
            notification.params.meta.insert(meta::SUBSCRIPTION_ID, RawJson::from(&id));
            outbox.deliver(notification).await;
            next = changes.next().await;
        }
        let mut result = RawObject::default();
        result.insert("_meta", serde_json::json!({ meta::SUBSCRIPTION_ID: id }));
        Ok(Reply::Other(result))
    }))
}
