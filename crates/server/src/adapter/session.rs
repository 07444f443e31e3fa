//! The legacy adapter: what a client of an earlier revision says once, kept for its later calls.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;

use compere_transport::lock;
use compere_types::jsonrpc::{Message, Notification, Request, Response};
use compere_types::methods::{
    Cancelled, Initialize, Method, Ping, SetLogLevel, Subscribe, Unsubscribe,
};
use compere_types::{
    Change, ErrorObject, ProtocolVersion, RawJson, RequestId, SetLogLevelParams,
    SubscriptionFilter, UriParams,
};
use futures_util::future::Either;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Notify, SetOnce};
use tokio::time::Instant;

use super::back_channel::BackChannel;
use super::row::{self, Row};
use super::{Envelope, Running, SessionKey, call_modern};
use crate::call::Peer;
use crate::fleet::{FleetEvent, SessionEvent};
use crate::outbox::Outbox;
use crate::{Call, Reply, Server};

/// One legacy client. It is a small row with no task of its own.
#[derive(Default)]
pub struct Session {
    pub(crate) row: Row,
    /// Set once it is filed. A session on a pipe never is.
    pub(super) key: OnceLock<SessionKey>,
    pub(crate) mail: Notify,
    keeping: Keeping,
    calls: Mutex<Vec<(RequestId, Outbox)>>,
    back_channel: BackChannel,
    closed: SetOnce<()>,
    last_ended: Mutex<Option<Instant>>,
}

/// How much of a session lasts from one request to the next.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeping {
    #[default]
    Kept,
    /// Only the handshake, in its id.
    Sealed,
    Nothing,
}

/// Held by a call or a stream, so that the session is idle only from when that ends.
struct InUse(Arc<Session>);

/// Keeps a call on its session's list, where a cancellation can find it.
pub(super) struct Tracked(InUse, Outbox);

impl Session {
    /// A session that waits for `initialize`.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub(super) fn with(keeping: Keeping) -> Arc<Self> {
        Arc::new(Self { keeping, ..Self::default() })
    }

    /// Whether it can hold no questions, log level, subscriptions or streams between requests.
    pub fn is_stateless(&self) -> bool {
        self.keeping != Keeping::Kept
    }

    /// A session for one request only, for a server that keeps none.
    pub fn throwaway(version: ProtocolVersion) -> Arc<Self> {
        // What the client can do is not known. Assuming everything makes a question fail for its
        // real cause, the missing back-channel.
        let everything =
            r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}"#;
        let capabilities = RawJson::trusted(everything.into());
        let peer = Peer { version, capabilities, info: None, log_level: None };
        let session = Self::with(Keeping::Nothing);
        *lock(&session.row.peer) = Some(peer);
        session
    }

    /// The revision that was agreed, once one was.
    pub fn version(&self) -> Option<ProtocolVersion> {
        lock(&self.row.peer).as_ref().map(|peer| peer.version)
    }

    /// Starts a legacy call, which may be `initialize`.
    pub fn call(
        self: &Arc<Self>,
        server: &Server,
        request: Request,
        envelope: Envelope,
    ) -> Running {
        // This acts before the layers have answered, since a client may send more without waiting.
        if request.method() == Initialize::NAME
            && let Err(error) = self.row.initialize(server, &request)
        {
            return Running::refused(request.id, error);
        }
        let peer = self.row.peer().or_else(|| {
            // A ping may come before the handshake.
            let version = server
                .protocol_versions()
                .newest_legacy()
                .filter(|_| request.method() == Ping::NAME)?;
            Some(Peer {
                version,
                capabilities: RawJson::empty_object(),
                info: None,
                log_level: None,
            })
        });
        let Some(mut peer) = peer else { return call_modern(server, request, envelope) };
        peer.log_level.take_if(|_| self.is_stateless());

        let no_back_channel = match self.keeping {
            Keeping::Kept => envelope.no_back_channel,
            Keeping::Sealed => {
                Some("The server's `Fleet` has keys but no backend; give it one, such as Redis.")
            }
            Keeping::Nothing => Some("The server is `sessionless`; turn that off."),
        };
        let call = Call::new(server.clone(), request, peer, envelope);
        let mut calls = lock(&self.calls);
        if calls.len() >= server.limits().max_calls_in_flight {
            return Running::refused(call.id().clone(), server.limits().too_many_calls());
        }
        calls.push((call.id().clone(), call.outbox.clone()));
        drop(calls);
        let (session, tracked) = (self.clone(), Tracked(InUse(self.clone()), call.outbox.clone()));
        Running::new(call, Some(tracked), |mut call| {
            Either::Right(Box::pin(async move {
                let reply = session.back_channel.converse(&mut call, no_back_channel).await?;
                session.apply(&call, reply).await
            }))
        })
    }

    /// Takes a notification from the client, or its response to a question.
    pub fn deliver(&self, server: &Server, message: Message, envelope: &Envelope) {
        // What no call here waits for may be for one on another replica.
        let pass_on = |to: Option<&str>, event| {
            if let Some((replica, &key)) = server.0.replica.as_ref().zip(self.key.get()) {
                replica.tell(server, to, &FleetEvent::Session(key, event));
            }
        };
        match message {
            Message::Response(response) => {
                if let Some(Response { id: Some(RequestId::String(id)), outcome }) =
                    self.answer(response)
                    && let Some((replica, _)) = id.split_once('.')
                    && replica.len() <= 32
                    && replica.bytes().all(|byte| byte.is_ascii_hexdigit())
                {
                    pass_on(
                        Some(replica),
                        SessionEvent::Answered { id: id.as_str().into(), outcome },
                    );
                }
            }
            Message::Notification(notification) => {
                match (notification.read::<Cancelled>(), self.row.peer()) {
                    (Some(cancelled), _) => {
                        tracing::debug!(id = %cancelled.request_id, reason = ?cancelled.reason, "Cancelled");
                        if !self.cancel(&cancelled.request_id) {
                            pass_on(None, SessionEvent::Cancelled(cancelled.request_id));
                        }
                    }
                    (None, Some(peer)) => {
                        super::notified::notify(server, notification, peer, envelope.clone())
                    }
                    (None, None) => super::notify_modern(server, notification, envelope.clone()),
                }
            }
            Message::Request(_) => {}
        }
    }

    pub(crate) fn answer(&self, response: Response) -> Option<Response> {
        self.back_channel.deliver(response)
    }

    /// Cancels the call with that id, and says whether any call here has it.
    pub(crate) fn cancel(&self, id: &RequestId) -> bool {
        let calls = lock(&self.calls);
        let mut named = calls.iter().filter(|(other, _)| other == id);
        let (first, second) = (named.next(), named.next());
        // Some hosts give every call the same id. A cancellation of one could be of any.
        if let (Some((_, outbox)), None) = (first, second) {
            outbox.cancel();
        }
        first.is_some()
    }

    /// A notification of every change that this session wants, for a client that may have missed
    /// some. Each only says to fetch again.
    pub fn all_changes(&self, server: &Server) -> Vec<Notification> {
        let lists = SubscriptionFilter::lists().offered_by(&server.capabilities());
        let is_offered =
            |change: &Change| matches!(change, Change::Resource(_)) || lists.wants(change);
        self.row
            .interest
            .all()
            .into_iter()
            .filter(is_offered)
            .map(|change| change.to_notification())
            .collect()
    }

    /// The notifications of the changes that this session wants, and of the questions that are
    /// withdrawn, until it is closed.
    ///
    /// # Errors
    /// If the server has as many listen streams as it may.
    pub fn changes(
        self: &Arc<Self>,
        server: &Server,
    ) -> Result<impl Stream<Item = Notification> + Send + use<>, ErrorObject> {
        let session = InUse(self.clone());
        let closed = async move { session.closed().await };
        let (session, mut changes) =
            (self.clone(), server.0.hub.subscribe(self.row.interest.clone())?);
        let notifications = stream::poll_fn(move |context| {
            match session.back_channel.withdrawn.poll_pop(context) {
                Poll::Pending => changes.poll_next_unpin(context),
                withdrawal => withdrawal,
            }
        });
        Ok(notifications.take_until(closed))
    }

    /// Cancels the session's calls and ends its stream of changes.
    pub fn close(&self) {
        let _ = self.closed.set(());
        lock(&self.calls).iter().for_each(|(_, outbox)| outbox.cancel());
    }

    /// Whether [`close`](Self::close) was called.
    pub fn is_closed(&self) -> bool {
        self.closed.initialized()
    }

    /// When a call or a stream last ended.
    pub(super) fn last_ended(&self) -> Option<Instant> {
        *lock(&self.last_ended)
    }

    /// Does what a session's own methods ask for, once the layers have let them through.
    async fn apply(&self, call: &Call, mut reply: Reply) -> Result<Reply, ErrorObject> {
        let undecodable = |error| ErrorObject::undecodable_params(&error);
        let uri =
            || call.params().decode().map(|params: UriParams| params.uri).map_err(undecodable);
        let (field, value) = match (call.method(), &mut reply) {
            (Initialize::NAME, Reply::Discover(result)) if self.is_stateless() => {
                result.capabilities.0.remove("logging");
                for settings in result.capabilities.0.values_mut().filter_map(|v| v.as_object_mut())
                {
                    settings.retain(|key, _| key != "listChanged" && key != "subscribe");
                }
                return Ok(reply);
            }
            (method @ (SetLogLevel::NAME | Subscribe::NAME | Unsubscribe::NAME), _)
                if self.is_stateless() =>
            {
                return Err(ErrorObject::invalid_request(format!(
                    "Cannot serve '{method}': this server keeps no state for a legacy session. \
                     Use revision {}.",
                    ProtocolVersion::LATEST
                )));
            }
            (Initialize::NAME, _) => (row::HANDSHAKE.to_owned(), self.row.handshake(usize::MAX)?),
            (SetLogLevel::NAME, _) => {
                let params: SetLogLevelParams = call.params().decode().map_err(undecodable)?;
                let level = serde_json::json!(params.level).to_string();
                self.row.apply(row::LOG_LEVEL, Some(&level));
                (row::LOG_LEVEL.to_owned(), Some(level))
            }
            (Subscribe::NAME, _) => {
                let uri = uri()?;
                self.row.interest.add_resource(&call.server, &uri)?;
                ([row::SUBSCRIPTION, &uri].concat(), Some(String::new()))
            }
            (Unsubscribe::NAME, _) => {
                let uri = uri()?;
                crate::hub::check_uri(&call.server, &uri)?;
                self.row.interest.set(&uri, false);
                ([row::SUBSCRIPTION, &uri].concat(), None)
            }
            _ => return Ok(reply),
        };
        Box::pin(call.server.sessions().store(self, field, value)).await?;
        Ok(reply)
    }
}

impl InUse {
    async fn closed(&self) {
        self.0.closed.wait().await;
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *lock(&self.0.last_ended) = Some(Instant::now());
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.0.calls);
        if let Some(index) = calls.iter().position(|(_, outbox)| outbox.is(&self.1)) {
            calls.swap_remove(index);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("version", &self.version()).finish_non_exhaustive()
    }
}
