//! The legacy adapter: what a client of an earlier revision says once, kept for its later calls.

use std::fmt;
use std::sync::{Arc, Mutex};

use compere_transport::lock;
use compere_types::jsonrpc::{Message, Notification, Request};
use compere_types::methods::{
    Cancelled, Initialize, Method, Ping, SetLogLevel, Subscribe, Unsubscribe,
};
use compere_types::{
    ErrorObject, Implementation, InitializeParams, LogLevel, ProtocolVersion, RawJson, RequestId,
    SetLogLevelParams, SubscriptionFilter, UriParams,
};
use futures_util::future::Either;
use futures_util::{Stream, StreamExt};
use tokio::sync::SetOnce;

use super::back_channel::BackChannel;
use super::{Envelope, Running, call_modern};
use crate::call::Peer;
use crate::hub::Interest;
use crate::outbox::Outbox;
use crate::{Call, Reply, Server};

/// A session outlives its request, so what it keeps of the handshake has a limit of its own.
const LARGEST_KEPT: usize = 16 << 10;

/// One legacy client. It is a small row with no task of its own.
#[derive(Default)]
pub struct Session {
    peer: Mutex<Option<Peer>>,
    is_throwaway: bool,
    interest: Arc<Interest>,
    calls: Mutex<Vec<(RequestId, Outbox)>>,
    back_channel: BackChannel,
    closed: SetOnce<()>,
}

/// Keeps a call on its session's list, where a cancellation can find it.
pub(super) struct Tracked(Arc<Session>, Outbox);

impl Session {
    /// A session that waits for `initialize`.
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// A session for one request only, for a server that keeps none.
    pub fn throwaway(version: ProtocolVersion) -> Arc<Self> {
        // What the client can do is not known. Assuming everything makes a question fail for its
        // real cause, the missing back-channel.
        let everything =
            r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}"#;
        let capabilities = RawJson::trusted(everything.into());
        let peer = Peer { version, capabilities, info: None, log_level: None };
        Arc::new(Self { peer: Mutex::new(Some(peer)), is_throwaway: true, ..Self::default() })
    }

    /// The revision that was agreed, once one was.
    pub fn version(&self) -> Option<ProtocolVersion> {
        lock(&self.peer).as_ref().map(|peer| peer.version)
    }

    /// Starts a legacy call, which may be `initialize`.
    pub fn call(
        self: &Arc<Self>,
        server: &Server,
        request: Request,
        envelope: Envelope,
    ) -> Running {
        if request.method() == Initialize::NAME
            && let Err(error) = self.initialize(server, &request)
        {
            return Running::refused(request.id, error);
        }
        let peer = lock(&self.peer).clone().or_else(|| {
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
        let Some(peer) = peer else { return call_modern(server, request, envelope) };

        let no_back_channel = envelope.no_back_channel;
        let call = Call::new(server.clone(), request, peer, envelope);
        let mut calls = lock(&self.calls);
        if calls.len() >= server.limits().max_calls_in_flight {
            return Running::refused(call.id().clone(), server.limits().too_many_calls());
        }
        calls.push((call.id().clone(), call.outbox.clone()));
        drop(calls);
        let (session, tracked) = (self.clone(), Tracked(self.clone(), call.outbox.clone()));
        Running::new(call, Some(tracked), |mut call| {
            Either::Right(Box::pin(async move {
                let reply = session.back_channel.converse(&mut call, no_back_channel).await?;
                session.apply(&call, reply)
            }))
        })
    }

    /// Takes a notification from the client, or its response to a question.
    pub fn deliver(&self, server: &Server, message: Message, envelope: &Envelope) {
        match message {
            Message::Response(response) => self.back_channel.deliver(response),
            Message::Notification(notification) => {
                let Some(cancelled) = notification.read::<Cancelled>() else {
                    let (peer, envelope) = (lock(&self.peer).clone(), envelope.clone());
                    return match peer {
                        Some(peer) => super::notified::notify(server, notification, peer, envelope),
                        None => super::notify_modern(server, notification, envelope),
                    };
                };
                tracing::debug!(id = %cancelled.request_id, reason = ?cancelled.reason, "Cancelled");
                let calls = lock(&self.calls);
                let mut named = calls.iter().filter(|(id, _)| *id == cancelled.request_id);
                // Some hosts give every call the same id. A cancellation of one could be of any.
                if let (Some((_, outbox)), None) = (named.next(), named.next()) {
                    outbox.cancel();
                }
            }
            Message::Request(_) => {}
        }
    }

    /// The notifications of the changes that this session wants, until it is closed.
    ///
    /// # Errors
    /// If the server has as many listen streams as it may.
    pub fn changes(
        self: &Arc<Self>,
        server: &Server,
    ) -> Result<impl Stream<Item = Notification> + Send + use<>, ErrorObject> {
        let session = self.clone();
        let closed = async move { *session.closed.wait().await };
        Ok(server.0.hub.subscribe(self.interest.clone())?.take_until(closed))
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

    /// This acts before the layers have answered, since a client may send more without waiting.
    fn initialize(&self, server: &Server, request: &Request) -> Result<(), ErrorObject> {
        let params: InitializeParams =
            request.params.decode().map_err(|error| ErrorObject::undecodable_params(&error))?;
        let served = server.protocol_versions();
        let version = ProtocolVersion::named(&params.protocol_version)
            .filter(|&version| !version.is_modern() && served.contains(version))
            .or(served.newest_legacy())
            .ok_or_else(|| ErrorObject::unsupported_version(&params.protocol_version, served))?;
        let kept = |value: serde_json::Result<RawJson>| {
            value
                .ok()
                .filter(|json| json.as_str().len() <= LARGEST_KEPT)
                .map(|json| json.detached())
        };
        let capabilities = kept(RawJson::encode(&params.capabilities)).ok_or_else(|| {
            let message =
                format!("Invalid params: `capabilities` must be under {LARGEST_KEPT} bytes");
            ErrorObject::invalid_params(message)
        })?;
        let info = params.client_info;
        let info = kept(RawJson::encode(&info))
            .or_else(|| kept(RawJson::encode(&Implementation::new(info.name, info.version))));
        let log_level = (!self.is_throwaway).then_some(LogLevel::Info);
        *lock(&self.peer) = Some(Peer { version, capabilities, info, log_level });
        self.interest.add_lists(&SubscriptionFilter::lists());
        Ok(())
    }

    /// Does what a session's own methods ask for, once the layers have let them through.
    fn apply(&self, call: &Call, mut reply: Reply) -> Result<Reply, ErrorObject> {
        let undecodable = |error| ErrorObject::undecodable_params(&error);
        let uri =
            || call.params().decode().map(|params: UriParams| params.uri).map_err(undecodable);
        match (call.method(), &mut reply) {
            (Initialize::NAME, Reply::Discover(result)) if self.is_throwaway => {
                result.capabilities.0.remove("logging");
                for settings in result.capabilities.0.values_mut().filter_map(|v| v.as_object_mut())
                {
                    settings.retain(|key, _| key != "listChanged" && key != "subscribe");
                }
            }
            (method @ (SetLogLevel::NAME | Subscribe::NAME | Unsubscribe::NAME), _)
                if self.is_throwaway =>
            {
                return Err(ErrorObject::invalid_request(format!(
                    "Cannot serve '{method}': this server keeps no state for a legacy session. \
                     Use revision {}.",
                    ProtocolVersion::LATEST
                )));
            }
            (SetLogLevel::NAME, _) => {
                let params: SetLogLevelParams = call.params().decode().map_err(undecodable)?;
                lock(&self.peer).iter_mut().for_each(|peer| peer.log_level = Some(params.level));
            }
            (Subscribe::NAME, _) => self.interest.add_resource(&call.server, &uri()?)?,
            (Unsubscribe::NAME, _) => self.interest.remove_resource(uri()?),
            _ => {}
        }
        Ok(reply)
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.calls);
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
