//! Runs a legacy call, and does what a session's own methods ask for.

use std::sync::Arc;

use compere_types::jsonrpc::{Request, Response};
use compere_types::methods::{Initialize, Method, Ping, SetLogLevel, Subscribe, Unsubscribe};
use compere_types::{
    DiscoverResult, ErrorObject, ProtocolVersion, RequestId, SetLogLevelParams, UriParams,
};
use serde::de::DeserializeOwned;

use super::back_channel::Route;
use super::handshake::Handshake;
use super::news::News;
use super::state::Edit;
use super::{InUse, Retention, Session, Sessions};
use crate::core::{Call, Held, Peer, Reply, Running};

impl Sessions {
    /// What is known of the client that sent `request`, or `None` if it has skipped the handshake.
    ///
    /// An `initialize` takes effect here, before the layers have answered it, since a client may
    /// send more without waiting.
    pub(crate) fn peer_of(
        &self,
        session: &Session,
        request: &Request,
    ) -> Result<Option<Peer>, ErrorObject> {
        if request.method() == Initialize::NAME {
            let handshake = Handshake::negotiate(&self.core, request)?;
            session.state().apply(Edit::Handshake(handshake));
        }
        let Some(mut peer) = session.peer() else {
            // A ping may come before the handshake.
            if request.method() == Ping::NAME {
                return Ok(self.core.settings().versions.newest_legacy().map(Peer::unknown));
            }
            return Ok(None);
        };
        if session.retention() != Retention::Everything {
            peer.log_level = None;
        }
        Ok(Some(peer))
    }

    /// Starts `call`. `why_only_the_response` is what its transport said, if it can send no more.
    pub(crate) fn run(
        self: &Arc<Self>,
        session: &InUse,
        call: Call,
        why_only_the_response: Option<&'static str>,
    ) -> Running {
        let sessions = self.clone();
        let in_use = session.clone();
        Running::with(call, Some(session.in_flight()), |mut call| {
            Box::pin(async move {
                let route = sessions.route_of_answers(&in_use, why_only_the_response);
                let reply = in_use.back_channel.converse(&mut call, route).await?;
                match call.method() {
                    Initialize::NAME | SetLogLevel::NAME | Subscribe::NAME | Unsubscribe::NAME => {
                        // Boxed, so that other calls do not carry the room for this.
                        Box::pin(sessions.remember(&in_use, &call, reply)).await
                    }
                    _ => Ok(reply),
                }
            })
        })
    }

    /// Hands a client's response to the question that waits for it, on whichever replica.
    pub(crate) fn deliver_response(&self, session: &Session, response: Response) {
        let Some(Response { id: Some(id), outcome }) = session.back_channel.deliver(response)
        else {
            return;
        };
        if let Some(replica) = Route::replica_named_in(&id) {
            let news = News::Answered { id: id.clone(), outcome };
            self.store.pass_on(session, Some(replica), news);
        }
    }

    /// Cancels the session's call with that id, on whichever replica.
    pub(crate) fn cancel(&self, session: &Session, id: RequestId) {
        if !session.in_flight().cancel(&id) {
            self.store.pass_on(session, None, News::Cancelled(id));
        }
    }

    fn route_of_answers(&self, session: &Session, transport: Option<&'static str>) -> Route<'_> {
        match (session.retention(), transport) {
            (Retention::Nothing, _) => Route::None("The server is `sessionless`; turn that off."),
            (Retention::OnlyTheHandshake, _) => Route::None(
                "The server's `Fleet` has keys but no backend; give it one, such as Redis.",
            ),
            (Retention::Everything, Some(reason)) => Route::None(reason),
            (Retention::Everything, None) => match self.changes.bus() {
                Some(bus) if session.key().is_some() => Route::AnyReplica(bus),
                _ => Route::Direct,
            },
        }
    }

    /// Does what a session's own method asks for, now that the layers have let it through.
    async fn remember(
        &self,
        session: &Session,
        call: &Call,
        mut reply: Reply,
    ) -> Result<Reply, ErrorObject> {
        if session.retention() != Retention::Everything {
            if call.method() != Initialize::NAME {
                return Err(keeps_no_state(call.method()));
            }
            if let Reply::Discover(result) = &mut reply {
                withdraw_stateful_capabilities(result);
            }
            return Ok(reply);
        }
        let settings = self.core.settings();
        let edit = match call.method() {
            Initialize::NAME => match session.state().handshake() {
                Some(handshake) => Edit::Handshake(handshake),
                None => return Ok(reply),
            },
            SetLogLevel::NAME => {
                let edit = Edit::LogLevel(decode::<SetLogLevelParams>(call)?.level);
                session.state().apply(edit.clone());
                edit
            }
            Subscribe::NAME => {
                let UriParams { uri, .. } = decode(call)?;
                settings.check_uri(&uri)?;
                session.state().interest().add_resource(&uri, settings)?;
                if let Reply::Subscription(subscription) = &reply {
                    session.hold(&uri, subscription.take_held());
                }
                Edit::Subscribe(uri)
            }
            _ => {
                let UriParams { uri, .. } = decode(call)?;
                settings.check_uri(&uri)?;
                session.state().interest().remove_resource(&uri);
                session.hold(&uri, Held::new());
                Edit::Unsubscribe(uri)
            }
        };
        self.store.save(session, edit).await?;
        Ok(reply)
    }
}

fn decode<T: DeserializeOwned>(call: &Call) -> Result<T, ErrorObject> {
    call.params().decode().map_err(|error| ErrorObject::undecodable_params(&error))
}

/// A session that lasts only for a request cannot be sent logs or changes.
fn withdraw_stateful_capabilities(result: &mut DiscoverResult) {
    result.capabilities.0.remove("logging");
    for capability in result.capabilities.0.values_mut() {
        if let Some(settings) = capability.as_object_mut() {
            settings.retain(|key, _| key != "listChanged" && key != "subscribe");
        }
    }
}

fn keeps_no_state(method: &str) -> ErrorObject {
    ErrorObject::invalid_request(format!(
        "Cannot serve '{method}': this server keeps no state for a legacy session. Use revision {}.",
        ProtocolVersion::LATEST
    ))
}
