//! The stream of what a session is sent between calls: changes, and what is in its mailbox.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use compere_types::jsonrpc::{Message, Notification};
use compere_types::{ErrorObject, Principal};
use futures_util::{Stream, StreamExt, stream};

use super::{InUse, Sessions};
use crate::changes::ChangeStream;
use crate::latch::Latch;

/// A session's one stream of notifications. It ends when the session closes, when another takes
/// its place, or when it may have missed a change.
pub(super) struct Notifications {
    session: InUse,
    claim: u64,
    missed: VecDeque<Notification>,
    changes: ChangeStream,
}

impl Sessions {
    /// Opens the stream of a session that is in the store, in place of any that it has on any replica.
    pub(super) async fn open_notifications(
        &self,
        session: &InUse,
        principal: Option<&Principal>,
        stop: &Latch,
    ) -> Result<Notifications, ErrorObject> {
        self.changes.check_reachable().await?;
        let stream = self.start_notifications(session, principal, stop);
        self.store.claim_stream(session, stream.claim).await?;
        Ok(stream)
    }

    /// Opens the stream of a session that no other replica knows of.
    pub(super) fn open_local_notifications(
        &self,
        session: &InUse,
        principal: Option<&Principal>,
        stop: &Latch,
    ) -> Notifications {
        let stream = self.start_notifications(session, principal, stop);
        session.state().hear_claim(stream.claim, true);
        stream
    }

    /// The notifications of a connection. Its client cannot see that a stream has ended, so another
    /// is opened for it each time, which starts by catching up.
    pub(crate) fn connection_notifications(
        self: Arc<Self>,
        session: InUse,
        principal: Option<Principal>,
        stop: Latch,
    ) -> impl Stream<Item = Message> + Send + 'static {
        let open = move || {
            if session.is_closed() || stop.is_set() {
                return None;
            }
            Some(self.open_local_notifications(&session, principal.as_ref(), &stop))
        };
        let first = open();
        let later = std::iter::from_fn(move || Some(open()?.catching_up()));
        stream::iter(first.into_iter().chain(later)).flatten()
    }

    fn start_notifications(
        &self,
        session: &InUse,
        principal: Option<&Principal>,
        stop: &Latch,
    ) -> Notifications {
        let interest = session.state().interest().clone();
        let tenant = self.core.settings().tenant_of(principal);
        let changes = self.changes.subscribe(interest, tenant, stop.clone());
        let claim = u64::from_be_bytes(compere_seal::random());
        session.state().open_stream(claim, changes.closer());
        Notifications { session: session.clone(), claim, missed: VecDeque::new(), changes }
    }
}

impl Notifications {
    /// Starts with every change that the session wants, for a client that may have missed some.
    /// Each only says to fetch again.
    pub(super) fn catching_up(mut self) -> Self {
        let wanted = self.session.state().interest().all();
        self.missed = wanted.iter().map(|change| change.to_notification()).collect();
        self
    }
}

impl Stream for Notifications {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Message>> {
        if let Some(missed) = self.missed.pop_front() {
            return Poll::Ready(Some(missed.into()));
        }
        // A stream that has been replaced must not take the mail, or its wake-up.
        match self.changes.poll_next_unpin(context) {
            Poll::Pending => self.session.back_channel.mailbox.poll_pop(context),
            Poll::Ready(change) => Poll::Ready(change.map(Message::from)),
        }
    }
}

impl Drop for Notifications {
    fn drop(&mut self) {
        self.session.state().forget_stream(self.claim);
    }
}
