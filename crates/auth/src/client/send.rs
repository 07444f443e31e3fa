//! One request to the server: sent with the best token at hand, and again after each challenge.

use std::sync::Arc;

use compere_http_client::{Authorizer, UnsignedRequest};
use compere_transport::Error as CallError;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use reqwest::Response;

use super::challenge::Challenge;
use super::renew::{Effort, rejected};
use super::session::Session;
use super::{OAuth, Record};
use crate::credentials::secret_header;
use crate::{BoxFuture, Error, lock};

/// Room for a nonce, a refresh and the grants, even if other callers' tokens are tried between them.
const MOST_SENDS: usize = 10;
const MOST_GRANTS: u8 = 3;

impl Authorizer for OAuth {
    fn send<'a>(
        &'a self,
        request: UnsignedRequest<'a>,
    ) -> BoxFuture<'a, Result<Response, CallError>> {
        Box::pin(async move { self.session(request.server()).send(&request).await })
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Other(Arc::new(error))
    }
}

impl Session {
    async fn send(self: Arc<Self>, request: &UnsignedRequest<'_>) -> Result<Response, CallError> {
        let mut record = self.fresh(request).await?;
        let mut effort =
            Effort { may_log_in: request.is_awaited(), has_refreshed: false, grants: 0 };
        let mut sends = 0;
        loop {
            let response = request.send(self.credentials(&record, request)?).await?;
            sends += 1;
            let has_nonce = self.server_nonce.note(response.headers());
            let address = request.server_address(&response);
            let challenge = Challenge::of(&response, address)
                .or_else(|| Challenge::of_mistaken_403(&response, address, record.is_live()));
            let Some(challenge) = challenge else { return Ok(response) };
            let refused = || rejected(&challenge, record.access_token()).into();
            if sends >= MOST_SENDS {
                return Err(refused());
            }
            if challenge.wants_nonce && has_nonce {
                continue;
            }
            // Asking for the same again would get the same answer.
            let is_stuck = effort.grants > 0 && challenge.scopes.is_subset(&record.scopes);
            if is_stuck || effort.grants >= MOST_GRANTS {
                self.note_fruitless(&record.issuer, &challenge);
                return Err(refused());
            }
            let _paused = request.pause_timeouts();
            match Box::pin(self.renew(&record, Some(&challenge), &mut effort)).await? {
                Some(renewed) => record = renewed,
                None => return Ok(response),
            }
        }
    }

    /// The record, renewed first if its token is near its end and that needs no person.
    async fn fresh(self: &Arc<Self>, request: &UnsignedRequest<'_>) -> Result<Arc<Record>, Error> {
        let record = self.with_own_scopes(self.current().await?, request).await?;
        let is_silent = record.refresh_token().is_some() || !self.settings.grant.needs_a_person();
        if !record.is_due() || !is_silent {
            return Ok(record);
        }
        let _paused = request.pause_timeouts();
        let mut effort = Effort { may_log_in: false, has_refreshed: false, grants: 0 };
        match Box::pin(self.renew(&record, None, &mut effort)).await {
            Err(error) if record.is_live() => {
                tracing::warn!(%error, "A token could not be renewed early, and is used while it lasts");
                Ok(record)
            }
            Err(error) => {
                // The provider may have moved, which only the server's next challenge can say.
                lock(&self.state).found = None;
                Err(error)
            }
            Ok(renewed) => Ok(renewed.unwrap_or(record)),
        }
    }

    /// `record`, or a new one if it was stored by a client that asked for fewer scopes than this one does.
    async fn with_own_scopes(
        self: &Arc<Self>,
        record: Arc<Record>,
        request: &UnsignedRequest<'_>,
    ) -> Result<Arc<Record>, Error> {
        let has_them = self.settings.scopes.iter().all(|scope| record.scopes.contains(scope));
        if has_them || record.tokens.is_none() || !request.is_awaited() {
            return Ok(record);
        }
        let _paused = request.pause_timeouts();
        let step_up = Challenge::step_up(record.scopes.clone());
        let mut effort = Effort { may_log_in: true, has_refreshed: false, grants: 0 };
        Ok(Box::pin(self.renew(&record, Some(&step_up), &mut effort)).await?.unwrap_or(record))
    }

    fn credentials(
        &self,
        record: &Record,
        request: &UnsignedRequest<'_>,
    ) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        let Some(tokens) = &record.tokens else { return Ok(headers) };
        let key = record.dpop_key.as_ref().filter(|_| tokens.is_bound);
        let token = &tokens.access_token;
        let scheme = if key.is_some() { "DPoP" } else { "Bearer" };
        headers.extend(secret_header(format!("{scheme} {token}")).map(|it| (AUTHORIZATION, it)));
        if let Some(key) = key {
            let target = (request.method(), request.url());
            key.prove(target, Some(token), &self.server_nonce, &mut headers)?;
        }
        Ok(headers)
    }
}
