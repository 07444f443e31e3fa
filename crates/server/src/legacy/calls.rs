//! Runs a legacy call, and does what a session's own methods ask for.

use std::sync::Arc;

use compere_types::jsonrpc::{Params, Request, Response};
use compere_types::methods::{Initialize, Method, Ping, SetLogLevel, Subscribe, Unsubscribe};
use compere_types::{
    Change, DiscoverResult, ErrorObject, ProtocolVersion, RequestId, SetLogLevelParams, UriParams,
};
use serde::de::DeserializeOwned;

use super::back_channel::Route;
use super::handshake::Handshake;
use super::news::News;
use super::state::Edit;
use super::{InUse, Retention, Session, Sessions};
use crate::core::{Answer, Call, Hearing, Peer, Reply, admit_resource};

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
        } else {
            session.note_use();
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

    /// Answers `call`. `why_only_the_response` is what its transport said, if it can send no more.
    pub(crate) fn answer(
        self: &Arc<Self>,
        session: &InUse,
        mut call: Call,
        why_only_the_response: Option<&'static str>,
    ) -> Answer {
        let sessions = self.clone();
        let session = session.clone();
        let changes_the_session = matches!(
            call.method(),
            Initialize::NAME | SetLogLevel::NAME | Subscribe::NAME | Unsubscribe::NAME
        );
        if !changes_the_session {
            return Box::pin(async move {
                let route = sessions.route_of_answers(&session, why_only_the_response);
                session.back_channel.converse(&mut call, route).await
            });
        }
        // A client may subscribe and unsubscribe without waiting, and the later must win.
        Box::pin(session.edits.take().run(async move {
            let mut hearing = Hearing::Changes;
            if call.method() == Subscribe::NAME {
                hearing = Box::pin(call.check_subscribe()).await?;
            }
            let route = sessions.route_of_answers(&session, why_only_the_response);
            let reply = session.back_channel.converse(&mut call, route).await?;
            if hearing == Hearing::Nothing && session.retention() == Retention::Everything {
                return Ok(reply);
            }
            sessions.remember(&session, &call, reply).await
        }))
    }

    /// Shows the sources each subscription of `session` that another replica has admitted, for as
    /// long as this is polled. What they watch for it then runs where the session's stream is.
    pub(crate) async fn adopt_subscriptions(session: &Session, new_call: impl Fn(Request) -> Call) {
        loop {
            let wanted = session.state().interest().all();
            for change in wanted {
                let Change::Resource(uri) = &change else { continue };
                if session.holds(uri) {
                    continue;
                }
                let params = Params::encode(&UriParams::new(uri)).unwrap_or_default();
                match admit_resource(new_call(Request::new("adopted", Subscribe::NAME, params)))
                    .await
                {
                    Ok(Reply::Subscription(admitted)) => session.hold(uri, admitted.take_held()),
                    refusal => tracing::warn!(?refusal, "A subscription is not watched here"),
                }
                // The client may have unsubscribed meanwhile.
                if !session.state().interest().contains(&change) {
                    session.release(uri);
                }
            }
            session.has_new_subscription.notified().await;
        }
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

    pub(super) fn route_of_answers(
        &self,
        session: &Session,
        transport: Option<&'static str>,
    ) -> Route<'_> {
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
            Initialize::NAME => {
                let Some(handshake) = session.state().handshake() else { return Ok(reply) };
                self.table.recount(session)?;
                Edit::Handshake(handshake)
            }
            SetLogLevel::NAME => {
                let edit = Edit::LogLevel(decode::<SetLogLevelParams>(call)?.level);
                session.state().apply(edit.clone());
                edit
            }
            Subscribe::NAME => {
                let UriParams { uri, .. } = decode(call)?;
                settings.check_uri(&uri)?;
                session.state().interest().add_resource(&uri, settings)?;
                if let Err(over) = self.table.recount(session) {
                    session.state().interest().remove_resource(&uri);
                    return Err(over.into());
                }
                if let Reply::Subscription(subscription) = &reply {
                    session.hold(&uri, subscription.take_held());
                }
                Edit::Subscribe(uri)
            }
            _ => {
                let UriParams { uri, .. } = decode(call)?;
                settings.check_uri(&uri)?;
                session.state().interest().remove_resource(&uri);
                session.release(&uri);
                self.table.recount(session)?;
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
