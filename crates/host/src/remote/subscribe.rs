//! A caller's subscription, in either era, as a watch on its connection.

use compere_client::Error;
use compere_server::{Call, Subscription};
use compere_types::jsonrpc::Params;
use compere_types::methods::{Listen, Method};
use compere_types::{ErrorObject, ListenParams, RawJson, SubscriptionFilter, meta};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::RemoteSource;
use super::capabilities::for_modern_upstream;
use super::connection::InUse;
use super::tasks::{self, Owner};
use super::watches::{Sink, Watching};

/// Notifications that wait for one listen stream. One that falls further behind is ended.
const BACKLOG: usize = 1024;

/// A caller's listen stream, as far as one upstream feeds it.
pub(crate) struct Feed {
    _watching: Watching,
    notifications: mpsc::Receiver<compere_types::jsonrpc::Notification>,
    /// What the upstream has agreed to send, if it has said so yet.
    accepted: Option<SubscriptionFilter>,
}

impl RemoteSource {
    pub(super) async fn admit(
        &self,
        call: &Call,
        subscription: &mut Subscription,
    ) -> Result<(), ErrorObject> {
        if call.method() != Listen::NAME {
            let watching = self.subscribe_session(call, &subscription.filter).await?;
            subscription.hold(watching);
            return Ok(());
        }
        let feed = self.feed(call, &subscription.filter).await?;
        self.acknowledge(&feed, &mut subscription.filter);
        subscription.run_beside(feed.run(call.clone()));
        Ok(())
    }

    /// Starts to listen for what the listen request `call` wants. `filter` is the core's part of that.
    pub(crate) async fn feed(
        &self,
        call: &Call,
        filter: &SubscriptionFilter,
    ) -> Result<Feed, ErrorObject> {
        let connection = self.connection(call);
        let mut filter = filter.clone();
        filter.extra = self.extensions_of_filter(call);
        let mut params = Params::default();
        if !filter.extra.is_empty() {
            let capabilities = for_modern_upstream(call, connection.is_shared);
            params.meta.insert(meta::CLIENT_CAPABILITIES, json!(capabilities));
        }
        let (sender, notifications) = mpsc::channel(BACKLOG);
        let sink = Sink::Stream(sender);
        let (watching, accepted) = self.watch(call, &connection, filter, params, sink).await?;
        Ok(Feed { _watching: watching, notifications, accepted })
    }

    /// Makes `filter` say what the caller will really be sent.
    pub(crate) fn acknowledge(&self, feed: &Feed, filter: &mut SubscriptionFilter) {
        let Some(mut accepted) = feed.accepted.clone() else { return };
        if self.is_stand_in() {
            if self.upstream.settings.declares_list_changes {
                accepted.tools_list_changed = filter.tools_list_changed;
                accepted.prompts_list_changed = filter.prompts_list_changed;
                accepted.resources_list_changed = filter.resources_list_changed;
            }
            *filter = accepted;
        } else if let Some(Value::Array(ids)) = accepted.extra.remove(tasks::IDS)
            && let Value::Array(all) = filter.extra.entry(tasks::IDS).or_insert(json!([]))
        {
            all.extend(ids);
        }
    }

    /// The members of the caller's filter that are not the core's, as far as they are for this
    /// upstream, and the caller's to ask for.
    fn extensions_of_filter(&self, call: &Call) -> compere_types::JsonObject {
        let asked = call.params().decode::<ListenParams>();
        let mut members = asked.map(|params| params.notifications.extra).unwrap_or_default();
        if let Some(Value::Array(ids)) = members.get_mut(tasks::IDS) {
            ids.retain(|id| {
                match self.upstream.task_owners.owner(id.as_str().unwrap_or(""), call) {
                    Owner::TheCaller => true,
                    Owner::Unknown => self.is_stand_in(),
                    Owner::Another => false,
                }
            });
        }
        if !self.is_stand_in() {
            members.retain(|key, value| key == tasks::IDS && *value != json!([]));
        }
        members
    }

    pub(crate) async fn subscribe_session(
        &self,
        call: &Call,
        filter: &SubscriptionFilter,
    ) -> Result<Option<Watching>, ErrorObject> {
        let Some(session) = call.session_handle() else { return Ok(None) };
        let may_have_it = self.upstream.facts().is_none_or(|facts| facts.capabilities.resources());
        if !self.is_stand_in() && !may_have_it {
            return Ok(None);
        }
        if self.is_stand_in()
            && let route = self.route(call).await?
            && route.is_transparent
        {
            let uri = filter.uris().first().map_or("", String::as_str);
            let watching = route.connection.watches.pass_on(uri, self.subscription_limit())?;
            self.fetch(&route, call, call.method(), call.params().clone()).await?;
            return Ok(Some(watching));
        }
        let connection = self.connection(call);
        let sink = Sink::Session(session);
        let (watching, _) =
            self.watch(call, &connection, filter.clone(), Params::default(), sink).await?;
        Ok(Some(watching))
    }

    /// A stand-in's refusal is the caller's. A mount's is not: the URI may be another mount's, and
    /// one that is down may come back.
    async fn watch(
        &self,
        call: &Call,
        connection: &InUse,
        filter: SubscriptionFilter,
        params: Params,
        sink: Sink,
    ) -> Result<(Watching, Option<SubscriptionFilter>), ErrorObject> {
        let is_open = if self.is_stand_in() {
            self.route(call).await.map(|_| true)?
        } else {
            self.is_worth_trying(call) && self.try_route(call).await
        };
        let watching = connection.watches.watch(filter, params, sink, self.subscription_limit())?;
        if !is_open {
            return Ok((watching, None));
        }
        match watching.accepted().await {
            Some(Err(error @ Error::Protocol(_))) if self.is_stand_in() => {
                Err(self.upstream.refusal(error))
            }
            acceptance => Ok((watching, acceptance.and_then(Result::ok))),
        }
    }

    async fn try_route(&self, call: &Call) -> bool {
        let patience = self.upstream.settings.queue_timeout;
        matches!(tokio::time::timeout(patience, self.route(call)).await, Ok(Ok(_)))
    }

    fn subscription_limit(&self) -> usize {
        // Each is a stream to a modern upstream, and HTTP/2 servers allow about 100 at once.
        let is_modern = self.upstream.facts().is_some_and(|facts| facts.is_modern);
        self.upstream.settings.max_subscriptions.unwrap_or(if is_modern { 64 } else { 1024 })
    }
}

impl Feed {
    /// Sends the notifications on the stream of the listen request `call`.
    pub(crate) async fn run(mut self, call: Call) -> Result<(), ErrorObject> {
        while let Some(mut notification) = self.notifications.recv().await {
            notification.params.meta.insert(meta::SUBSCRIPTION_ID, RawJson::from(call.id()));
            call.deliver(notification).await;
        }
        Err(ErrorObject::internal("The stream was read too slowly, and has missed changes."))
    }
}
