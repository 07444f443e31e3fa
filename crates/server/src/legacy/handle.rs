//! The way to a legacy client that outlasts a call, for a source that passes another server on.

use std::fmt;
use std::sync::{Arc, Weak};

use compere_types::jsonrpc::{Message, Notification, Params};
use compere_types::methods::{Initialize, Method};
use compere_types::{Change, ErrorObject, InputRequest, ProtocolVersion, RawJson, TreeLimit};
use serde_json::Value;

use super::news::News;
use super::{InUse, Retention, Session, Sessions};
use crate::core::{Call, Outbox, fit_answer, fit_question};

/// Sends a legacy client notifications and requests, during a call or after it.
///
/// They go on the stream of the call that this came from while that is open, and otherwise on the
/// session's own. The handle does not keep the session alive.
#[derive(Clone)]
pub struct SessionHandle {
    sessions: Weak<Sessions>,
    session: Weak<Session>,
    call: Option<Outbox>,
}

impl Call {
    /// The way to this call's client, for a [relay](crate::Source::is_relay). Only a legacy client
    /// with a whole session has one.
    pub fn session_handle(&self) -> Option<SessionHandle> {
        self.extensions().get().cloned()
    }
}

impl Sessions {
    /// Gives `call` its handle. `why_only_the_response` is set if it has no stream.
    pub(crate) fn attach_handle(
        self: &Arc<Self>,
        session: &InUse,
        call: &mut Call,
        why_only_the_response: Option<&'static str>,
    ) {
        if session.retention() != Retention::Everything {
            return;
        }
        let mailbox = &session.back_channel.mailbox;
        let mut outbox = None;
        if call.method() == Initialize::NAME {
            mailbox.hold();
        } else {
            mailbox.release();
            if why_only_the_response.is_none() && !call.outbox().is_closed() {
                outbox = Some(call.outbox().clone());
            }
        }
        // A client that has opened no stream of its own gets what was waiting with its next call.
        if let Some(outbox) = &outbox
            && !session.state().has_stream()
        {
            while let Some(message) = mailbox.try_pop() {
                outbox.send(message);
            }
        }
        let sessions = Arc::downgrade(self);
        let session = Arc::downgrade(&session.shared());
        call.extensions_mut().insert(SessionHandle { sessions, session, call: outbox });
    }
}

impl SessionHandle {
    /// Sends `notification`. This never waits, and drops what a slow client cannot keep up with.
    pub fn notify(&self, notification: Notification) {
        // Over HTTP a call's stream can break and never be resumed, and a change must not be lost.
        let is_stored = self.session.upgrade().is_some_and(|session| session.key().is_some());
        let needs_own_stream = is_stored && Change::from_notification(&notification).is_some();
        match &self.call {
            Some(call) if !needs_own_stream && !call.is_closed() => call.notify(notification),
            _ => self.send_between_calls(notification.into()),
        }
    }

    /// Sends a request that a server of that `revision` has made, and gives the client's own result
    /// or error. For a client of an older revision, a question is first fitted to it. Dropping the
    /// future withdraws the request.
    ///
    /// # Errors
    /// Also if the session ends, or if nothing comes in the server's `round_timeout`.
    pub async fn request(
        &self,
        method: &str,
        params: Params,
        revision: ProtocolVersion,
    ) -> Result<RawJson, ErrorObject> {
        let version = self.session.upgrade().and_then(|session| session.version());
        let version = version.ok_or_else(client_gone)?;
        if revision <= version {
            return self.request_as_it_is(method, params).await;
        }
        let Ok(question) = InputRequest::decode(method, Some(params.to_json())) else {
            return self.request_as_it_is(method, params).await;
        };
        let fitted = fit_question(question.clone(), version);
        if fitted == question {
            return self.request_as_it_is(method, params).await;
        }
        let unreadable = |error| ErrorObject::undecodable_params(&error);
        let answer = self.request_as_it_is(method, fitted.params().map_err(unreadable)?).await?;
        let mut answer: Value = answer.decode_within(TreeLimit::REQUEST).map_err(unreadable)?;
        fit_answer(&question, &mut answer, version);
        Ok(answer.into())
    }

    async fn request_as_it_is(&self, method: &str, params: Params) -> Result<RawJson, ErrorObject> {
        let sessions = self.sessions.upgrade().ok_or_else(client_gone)?;
        let session = self.session.upgrade().ok_or_else(client_gone)?;
        let route = sessions.route_of_answers(&session, None);
        let deadline = super::back_channel::Deadline::from_now(sessions.core.settings());
        let send = |message| match &self.call {
            Some(call) if !call.is_closed() => call.send(message),
            _ => self.send_between_calls(message),
        };
        session.back_channel.request(method, params, route, deadline, send).await?
    }

    fn send_between_calls(&self, message: Message) {
        let Some(sessions) = self.sessions.upgrade() else { return };
        let Some(session) = self.session.upgrade() else { return };
        let may_be_elsewhere = sessions.changes.bus().is_some() && session.key().is_some();
        if may_be_elsewhere && !session.state().has_stream() {
            sessions.store.pass_on(&session, None, News::Send(message.encode()));
        } else {
            session.back_channel.mailbox.push(message);
        }
    }
}

fn client_gone() -> ErrorObject {
    ErrorObject::internal("The client has gone")
}

impl fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionHandle").finish_non_exhaustive()
    }
}
