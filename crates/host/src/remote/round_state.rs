//! The state between a call's rounds. The upstream cannot tell callers apart, so it is here that
//! state is bound to one.

use compere_seal::{Binding, Sealer};
use compere_server::{Call, Reply, RoundSealer};
use compere_types::{ErrorObject, InputRequired};
use serde_json::Value;

use super::RemoteSource;

const PURPOSE: &str = "gateway";

impl RemoteSource {
    pub(super) fn round_sealer(&self, call: &Call) -> RoundSealer {
        let settings = &self.upstream.settings;
        let sealer = RoundSealer::within(call, PURPOSE, &self.prefix.add(""))
            .timeout(settings.round_timeout);
        match &settings.sealer {
            Some(own) => sealer.sealer(own.clone()),
            None => sealer,
        }
    }

    /// The upstream's state, or the ticket of a parked call, if `call` has brought one.
    pub(super) async fn open_state(&self, call: &Call) -> Result<Option<String>, ErrorObject> {
        if call.params().fields.get("requestState").is_none() {
            return Ok(None);
        }
        if let Some(sealer) = &self.upstream.settings.sealer
            && let Some(state) = self.open_version_1(call, sealer).await
        {
            return Ok(state);
        }
        // It is an `Option` inside the token too, since an empty state is not the same as none.
        Ok(self.round_sealer(call).open::<Option<String>>().await?.flatten())
    }

    pub(super) async fn seal_state(
        &self,
        call: &Call,
        asked: InputRequired,
    ) -> Result<Reply, ErrorObject> {
        let sealed = self.round_sealer(call).seal(&asked.request_state).await?;
        Ok(Reply::InputRequired(asked.request_state(sealed)))
    }

    /// Version 1 of this token was bound to the arguments as they were written, with sorted keys.
    /// It could outlast its process only if it was sealed with a `codec`.
    async fn open_version_1(&self, call: &Call, sealer: &Sealer) -> Option<Option<String>> {
        let fields = &call.params().fields;
        let mut arguments = fields.decode_key::<Value>("arguments").ok()?.unwrap_or_default();
        arguments.sort_all_objects();
        let binding = Binding::new(PURPOSE).principal(call.identity().as_deref()).request(&[
            self.prefix.add(call.method()).as_bytes(),
            call.name()?.as_bytes(),
            arguments.to_string().as_bytes(),
        ]);
        let opened = sealer.open(&binding, &fields.get_str("requestState")?).await.ok()?;
        serde_json::from_slice(&opened.payload).ok()
    }
}
