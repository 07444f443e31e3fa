//! A client's notifications, for the handlers that an author has given them.

use compere_types::jsonrpc::{Notification, Request};
use compere_types::{RawJson, meta};

use super::Envelope;
use crate::call::Peer;
use crate::server::Handling;
use crate::{Call, Server};

/// Takes a modern client's notification.
pub fn notify_modern(server: &Server, notification: Notification, envelope: Envelope) {
    let members = &notification.params.meta;
    let peer = Peer {
        version: server.protocol_versions().newest(),
        capabilities: members
            .get(meta::CLIENT_CAPABILITIES)
            .cloned()
            .unwrap_or_else(RawJson::empty_object),
        info: members.get(meta::CLIENT_INFO).cloned(),
        log_level: None,
    };
    notify(server, notification, peer, envelope);
}

/// Sends `notification` through the layers to its handler, on a task, if it has a handler.
pub(super) fn notify(server: &Server, notification: Notification, peer: Peer, envelope: Envelope) {
    if !server.0.routes.get(notification.method()).is_some_and(|route| route.is_notification) {
        return;
    }
    let Ok(turn) = server.0.notification_turns.clone().try_acquire_owned() else {
        return tracing::warn!(
            "Dropped a notification: `Limits::max_calls_in_flight` others are being handled"
        );
    };
    let request = Request::new("notification", notification.method(), notification.params.clone());
    let call = Call::new(server.clone(), request, peer, envelope).into_notification();
    call.outbox.close();
    tokio::spawn(async move {
        if let Err(error) = Handling::new(call).await {
            tracing::debug!(error = ?error.message, "A notification was refused");
        }
        drop(turn);
    });
}
