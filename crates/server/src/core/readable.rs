//! Lets a caller subscribe only to what it can read, by reading each resource as that caller.
//!
//! The read goes through every layer to the handler, since any of them may be where access is
//! checked. It is made before the subscription enters the layers, so that it never waits for a
//! permit which that holds.

use compere_types::jsonrpc::{Params, Request};
use compere_types::methods::{Method, ReadResource};
use compere_types::{ErrorCode, ErrorObject, ListenParams, RawJson, excerpt, meta};

use super::{Call, Handling, Reply};

/// Marks such a read.
#[derive(Clone)]
struct SubscriptionCheck {
    /// Whether the same request has already had another resource read.
    is_later: bool,
}

/// What a subscription that is not refused is told of.
#[derive(PartialEq, Eq)]
pub(crate) enum Hearing {
    Changes,
    /// Its resource is hidden from the caller. A refusal would show that there is one.
    Nothing,
}

impl Call {
    /// Whether this is a read that the server makes to see if the caller may subscribe. Its contents
    /// are dropped, so a handler that has checked the caller may skip work that is costly.
    pub fn is_subscription_check(&self) -> bool {
        self.extensions().get::<SubscriptionCheck>().is_some()
    }

    /// Whether this is such a read, and not the first for its `subscriptions/listen`. A layer that counts
    /// requests skips these.
    pub fn is_later_subscription_check(&self) -> bool {
        self.extensions().get::<SubscriptionCheck>().is_some_and(|check| check.is_later)
    }

    /// Checks that the caller of this `resources/subscribe` can read its resource.
    pub(crate) async fn check_subscribe(&self) -> Result<Hearing, ErrorObject> {
        match self.params().fields.get_str("uri") {
            Some(uri) if self.core().catalog().offers.resources => {
                self.check_readable(&uri, false).await
            }
            // The dispatch refuses it.
            _ => Ok(Hearing::Changes),
        }
    }

    /// Checks that the caller of this `subscriptions/listen` can read each of its resources. One that
    /// is not found is taken out, so that a deleted resource does not cost a client the rest. It gives
    /// the URIs of which the stream must hear [nothing](Hearing::Nothing).
    pub(crate) async fn check_listen(&mut self) -> Result<Vec<String>, ErrorObject> {
        let unreadable = |error| ErrorObject::undecodable_params(&error);
        let Ok(ListenParams { notifications: mut filter, .. }) = self.params().decode() else {
            return Ok(Vec::new());
        };
        let uris = filter.uris();
        if uris.is_empty() || !self.core().catalog().offers.resources {
            return Ok(Vec::new());
        }
        self.core().settings.check_uris(uris)?;
        let mut readable = Vec::new();
        let mut hidden = Vec::new();
        for (index, uri) in uris.iter().enumerate() {
            match self.check_readable(uri, index > 0).await {
                Ok(hearing) => {
                    readable.push(uri.clone());
                    if hearing == Hearing::Nothing {
                        hidden.push(uri.clone());
                    }
                }
                // The second is a URI whose variables do not fit their types.
                Err(error)
                    if error.is_resource_not_found() || error.code == ErrorCode::INVALID_PARAMS => {
                }
                Err(error) => return Err(error),
            }
        }
        if readable.len() < uris.len() {
            filter.resource_subscriptions = Some(readable);
            let filter = RawJson::encode(&filter).map_err(unreadable)?;
            self.params_mut().fields.insert("notifications", filter);
        }
        Ok(hidden)
    }

    async fn check_readable(&self, uri: &str, is_later: bool) -> Result<Hearing, ErrorObject> {
        let mut params = Params { meta: self.params().meta.clone(), ..Params::default() };
        params.meta.remove(meta::PROGRESS_TOKEN);
        params.fields.insert("uri", uri);
        let mut read = self.unheard(Request::new(self.id().clone(), ReadResource::NAME, params));
        read.extensions_mut().insert(SubscriptionCheck { is_later });
        match Handling::new(read.clone()).await {
            Ok(Reply::InputRequired(_)) => Err(ErrorObject::invalid_request(format!(
                "Cannot subscribe to {}: it asks a question before each read. Read it instead.",
                excerpt(uri)
            ))),
            Ok(_) => Ok(Hearing::Changes),
            // Nothing here serves the URI, so nothing guards it: it is a relay's, whose server checks
            // it, or is yet to be added. A source's "not mine" may be how that refuses a caller.
            Err(_) if read.is_name_unknown() && self.core().sources.are_all_relays() => {
                let is_hidden = self.resources_matching(uri).next().is_some();
                Ok(if is_hidden { Hearing::Nothing } else { Hearing::Changes })
            }
            Err(error) => Err(error),
        }
    }
}
