//! Takes one call upstream, and brings back its notifications and its result or questions.

use std::time::Duration;

use compere_client::{Client, Error, PendingCall};
use compere_server::{Call, FromCall, Log, Reply, RoundSealer};
use compere_types::jsonrpc::{Notification, Params};
use compere_types::methods::{
    CallTool, Cancelled, Complete, GetPrompt, Logged, Method, Notice, Progressed, ReadResource,
};
use compere_types::{
    CallToolResult, Change, ErrorCode, ErrorObject, InputRequired, RawJson, RawObject, meta,
};
use serde_json::json;

use super::Remote;
use super::parked::{Flight, Step};
use super::pool::Terms;

/// The caller decides how long a call may be silent, and cancels it. This is only the ceiling.
const LONGEST_SILENCE: Duration = Duration::from_secs(60 * 60);

const UPSTREAM_FAILED: &str = "The upstream server failed. The gateway's log has the cause.";

impl Remote {
    /// One round of a call.
    pub(super) async fn forward(
        &self,
        call: &Call,
        mut params: Params,
    ) -> Result<Reply, ErrorObject> {
        self.changes.publish_to(call);
        let sealer = self.round_sealer(call);
        // As JSON, since an empty state is not the same as none.
        let state = sealer.open::<Option<String>>().await?.flatten();
        params.fields.remove("requestState");
        let terms = Terms::of(call);
        let step = if self.needs_own_connection(&terms) {
            params.fields.remove("inputResponses");
            let flight = match state {
                Some(ticket) => self.parked.resume(&ticket, call, &sealer)?,
                None => {
                    let lease = self.lease(terms).await?;
                    let request = self.request(lease.client(), call, params);
                    Flight::start(lease, call, request.timeout(LONGEST_SILENCE))
                }
            };
            flight.run(&self.parked, self.settings.round_timeout).await?
        } else {
            if let Some(state) = state {
                params.fields.insert("requestState", state.as_str());
            }
            let request = self.on_shared(call, &terms, params).timeout(LONGEST_SILENCE);
            Step::Done(request.once().await.map_err(failed)?)
        };
        match step {
            Step::Asked(asked) => seal_state(&sealer, asked).await,
            Step::Done(result) => {
                let mut members = result.members().map_err(unreadable)?;
                let Some(kind) = members.remove("resultType") else { return reply(call, members) };
                if kind.to_str().as_deref() != Some("input_required") {
                    return Err(unreadable("its resultType is not one of the core's"));
                }
                let mut asked: InputRequired = members.to_json().decode().map_err(unreadable)?;
                asked.meta.iter_mut().for_each(|members| drop(members.remove(meta::SERVER_INFO)));
                seal_state(&sealer, asked).await
            }
        }
    }

    /// A list. It asks nothing, so it need not have a connection to itself.
    pub(super) async fn fetch(&self, call: &Call, params: Params) -> Result<RawJson, ErrorObject> {
        let terms = Terms::of(call);
        let request = match self.needs_own_connection(&terms) {
            true => self.request(&self.client_for(terms).await?, call, params),
            false => self.on_shared(call, &terms, params),
        };
        request.once().await.map_err(failed)
    }

    /// A legacy server learns what its client can do once, and does not say which call a question
    /// or a log message is for.
    fn needs_own_connection(&self, terms: &Terms) -> bool {
        !self.shared.protocol_version().is_modern() && !terms.is_plain()
    }

    fn on_shared(&self, call: &Call, terms: &Terms, params: Params) -> PendingCall<RawJson> {
        let mut request = self.request(&self.shared, call, params);
        if self.shared.protocol_version().is_modern() {
            request = request.meta(meta::CLIENT_CAPABILITIES, json!(terms.capabilities));
            if let Some(level) = terms.log_level {
                request = request.meta(meta::LOG_LEVEL, json!(level));
            }
        }
        let call = call.clone();
        request.on_notification(move |notification| pass_on(&call, notification))
    }

    fn request(&self, client: &Client, call: &Call, mut params: Params) -> PendingCall<RawJson> {
        // These describe the caller's own hop.
        let hop =
            [meta::PROTOCOL_VERSION, meta::CLIENT_INFO, meta::CLIENT_CAPABILITIES, meta::LOG_LEVEL];
        hop.iter().for_each(|key| drop(params.meta.remove(key)));
        // A task would outlive the call, and nothing upstream would say whose it is.
        params.fields.remove("task");
        client.request_raw(call.method(), params)
    }

    /// The upstream sees one client, so it is here that state is bound to the caller.
    fn round_sealer(&self, call: &Call) -> RoundSealer {
        let sealer = RoundSealer::within(call, "gateway", &self.prefix.add(""))
            .timeout(self.settings.round_timeout);
        match &self.settings.sealer {
            Some(own) => sealer.sealer(own.clone()),
            None => sealer,
        }
    }
}

async fn seal_state(sealer: &RoundSealer, asked: InputRequired) -> Result<Reply, ErrorObject> {
    let sealed = sealer.seal(&asked.request_state).await?;
    Ok(Reply::InputRequired(asked.request_state(sealed)))
}

/// A typed reply, which the server then fits to the caller's revision.
fn reply(call: &Call, mut members: RawObject) -> Result<Reply, ErrorObject> {
    if let Some(Ok(mut theirs)) = members.remove("_meta").as_ref().map(RawJson::members) {
        theirs.remove(meta::SERVER_INFO);
        if !theirs.is_empty() {
            members.insert("_meta", theirs.to_json());
        }
    }
    match call.method() {
        CallTool::NAME => {
            // As text, so that no number loses a digit.
            let structured = members.remove("structuredContent");
            members.to_json().decode().map(|mut result: CallToolResult| {
                result.structured_content = structured;
                Reply::Tool(result)
            })
        }
        GetPrompt::NAME => members.to_json().decode().map(Reply::Prompt),
        ReadResource::NAME => members.to_json().decode().map(Reply::Resource),
        Complete::NAME => members.to_json().decode().map(Reply::Completion),
        _ => Ok(Reply::Other(members)),
    }
    .map_err(unreadable)
}

/// Gives the caller a notification of its call. Changes go to all who listen, by another way.
pub(super) fn pass_on(call: &Call, notification: &Notification) {
    match notification.method() {
        Progressed::NAME => {
            if let Some(token) = call.params().meta.get(meta::PROGRESS_TOKEN) {
                let mut progress = notification.clone();
                progress.params.fields.insert(meta::PROGRESS_TOKEN, token.clone());
                call.notify(progress);
            }
        }
        Logged::NAME => {
            if let (Ok(log), Some(message)) = (Log::from_call(call), notification.read::<Logged>())
            {
                log.send(&message);
            }
        }
        Cancelled::NAME => {}
        _ if Change::from_notification(notification).is_some() => {}
        _ => call.notify(notification.clone()),
    }
}

/// The upstream's own refusals pass. The rest may quote its stderr or its address, which are not
/// for callers.
pub(super) fn failed(error: Error) -> ErrorObject {
    match error {
        Error::Protocol(error) if !is_about_the_hop(&error) => error,
        error => {
            tracing::warn!(%error, "The upstream server failed");
            ErrorObject::internal(UPSTREAM_FAILED)
        }
    }
}

fn is_about_the_hop(error: &ErrorObject) -> bool {
    matches!(error.code, ErrorCode::HEADER_MISMATCH | ErrorCode::UNSUPPORTED_VERSION)
        || error.required_scopes().is_some()
}

pub(super) fn unreadable(cause: impl ToString) -> ErrorObject {
    failed(Error::bad_answer(&*compere_types::excerpt(&cause.to_string())))
}
