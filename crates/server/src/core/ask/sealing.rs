//! Seals what a call must remember from one round to the next into its `requestState`.

use std::fmt;
use std::time::{Duration, SystemTime};

use compere_schema::canonical;
use compere_seal::{Binding, ManualClock, Sealer};
use compere_types::{ErrorObject, RawJson};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::core::{Call, Outbox};

/// Seals and opens the `requestState` of one call, with the fleet's keys. The client can neither
/// read nor change it, and it opens only for the same caller, method, name and arguments.
///
/// Resolvers and [`Step`](crate::Step) use this by themselves. It is for a layer or a
/// [`Source`](crate::Source) that answers with [`Reply::InputRequired`](crate::Reply::InputRequired).
///
/// ```
/// use compere_server::types::InputRequired;
/// use compere_server::{Call, HandlerError, Reply, RoundSealer};
///
/// /// Tells the client to call again, and counts how often it has.
/// async fn not_yet(call: &Call) -> Result<Reply, HandlerError> {
///     let sealer = RoundSealer::new(call, "com.example/polls");
///     let polls: u32 = sealer.open().await?.unwrap_or(0);
///     let state = sealer.seal(&(polls + 1)).await?;
///     Ok(Reply::InputRequired(InputRequired::new().request_state(state)))
/// }
/// ```
pub struct RoundSealer {
    sealer: Sealer,
    binding: Binding,
    method: String,
    token: Option<RawJson>,
    /// When the round began. State expires from then, so that none outlives the record that a body
    /// has run.
    started: SystemTime,
    timeout: Duration,
    max_size: usize,
    outbox: Outbox,
}

impl RoundSealer {
    /// A sealer for the round that `call` is. State that was sealed for another `purpose` does not
    /// open, so name one that is yours alone.
    pub fn new(call: &Call, purpose: &'static str) -> Self {
        Self::within(call, purpose, "")
    }

    /// The same, for one of several users of `purpose` whose state must be kept apart.
    pub fn within(call: &Call, purpose: &'static str, scope: &str) -> Self {
        let core = call.core();
        let fields = &call.params().fields;
        let arguments = call.arguments.as_ref().or(fields.get("arguments"));
        let arguments = canonical(arguments.map_or("{}", RawJson::as_str));
        let binding = Binding::new(purpose).principal(call.identity().as_deref()).request(&[
            [scope, call.method()].concat().as_bytes(),
            call.name().unwrap_or_default().as_bytes(),
            arguments.as_bytes(),
        ]);
        Self {
            sealer: core.sealer().clone(),
            binding,
            method: call.method().to_owned(),
            token: fields.get("requestState").cloned(),
            started: core.sealer().now(),
            timeout: core.settings.round_timeout,
            max_size: core.settings.max_state_size,
            outbox: call.outbox.clone(),
        }
    }

    /// Uses `sealer` in place of the server's own.
    #[must_use]
    pub fn sealer(self, sealer: Sealer) -> Self {
        Self { started: sealer.now(), sealer, ..self }
    }

    /// Sets how long the state can be opened. The default is the server's `round_timeout`.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// The state that came with the call, or `None` on a first round.
    ///
    /// # Errors
    /// If it was changed, has expired, or is for another caller or request.
    pub async fn open<T: DeserializeOwned>(&self) -> Result<Option<T>, ErrorObject> {
        Ok(self.open_with(&self.sealer).await?.map(|(state, _)| state))
    }

    /// As [`open`](Self::open), but state that has expired within the last `timeout` is given too,
    /// with `true`.
    pub(super) async fn open_even_if_late<T: DeserializeOwned>(
        &self,
    ) -> Result<Option<(T, bool)>, ErrorObject> {
        let earlier = self.started.checked_sub(self.timeout).unwrap_or(SystemTime::UNIX_EPOCH);
        let opened = self.open_with(&self.sealer.clone().clock(ManualClock::at(earlier))).await?;
        Ok(opened.map(|(state, expires)| (state, expires <= self.started)))
    }

    /// The state, and when it expires.
    async fn open_with<T: DeserializeOwned>(
        &self,
        sealer: &Sealer,
    ) -> Result<Option<(T, SystemTime)>, ErrorObject> {
        let Some(token) = &self.token else { return Ok(None) };
        let token = match token.to_str() {
            Some(token) if token.len() <= self.max_size => token,
            _ => return Err(self.reject("malformed")),
        };
        let opened = sealer.open(&self.binding, &token).await;
        let opened = opened.map_err(|reason| self.reject(reason))?;
        let state =
            serde_json::from_slice(&opened.payload).map_err(|_| self.reject("malformed"))?;
        self.outbox.facts().note_resumed();
        Ok(Some((state, opened.expires)))
    }

    /// Seals `state`, as the `requestState` for the next round.
    ///
    /// # Errors
    /// If the codec fails, or the token would be past `max_state_size`.
    pub async fn seal(&self, state: &(impl Serialize + Sync)) -> Result<String, ErrorObject> {
        let failed = |error: &dyn fmt::Display| {
            tracing::error!(%error, "State could not be sealed");
            ErrorObject::internal("Internal error")
        };
        let payload = serde_json::to_vec(state).map_err(|error| failed(&error))?;
        let token = self.sealer.seal(&self.binding, self.expiry(), &payload).await;
        let token = token.map_err(|error| failed(&error))?;
        if token.len() > self.max_size {
            return Err(ErrorObject::internal(format!(
                "Sealed state too large: the limit is {} bytes. Keep less in memos and answers, or \
                 raise `max_state_size`.",
                self.max_size
            )));
        }
        Ok(token)
    }

    /// Logs `reason`, and gives the refusal of state that cannot be used. The client gets the same
    /// words for every cause, so that it learns nothing from trying.
    pub fn reject(&self, reason: impl fmt::Display) -> ErrorObject {
        tracing::warn!("requestState rejected on {}: {reason}", self.method);
        ErrorObject::invalid_params("Invalid or expired requestState")
            .data(json!({ "reason": "invalid_request_state" }))
    }

    pub(super) fn expiry(&self) -> SystemTime {
        self.started + self.timeout
    }
}

impl fmt::Debug for RoundSealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RoundSealer").field("method", &self.method).finish_non_exhaustive()
    }
}
