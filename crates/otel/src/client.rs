//! The layer around a client's requests.

use compere_client::{Error, Next, Outgoing, from_fn};
use compere_types::methods::{CallTool, GetPrompt, Method};
use compere_types::{CallToolResult, ErrorCode, RawJson};
use tower_layer::Layer;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Recorder, Telemetry, propagation};

impl Layer<Next> for Telemetry {
    type Service = Next;

    fn layer(&self, inner: Next) -> Next {
        let recorder = self.recorder("client", "How long an MCP client waited for a response.");
        from_fn(move |request, next| observe(recorder.clone(), request, next)).layer(inner)
    }
}

async fn observe(recorder: Recorder, mut request: Outgoing, next: Next) -> Result<RawJson, Error> {
    let version = request.client().protocol_version();
    let mut operation = recorder.start(request.method(), &request.params, version);
    propagation::inject(&operation.span.context(), &mut request.params.meta);
    let is_tool_call = request.method() == CallTool::NAME;
    let is_prompt = request.method() == GetPrompt::NAME;
    if request.is_unlisted_tool() {
        operation.hide_name();
    }

    let outcome = next.run(request).instrument(operation.span.clone()).await;
    match &outcome {
        Ok(result) if is_tool_call && is_complete(result) => {
            match result.members().and_then(CallToolResult::read) {
                Ok(result) => operation.end_tool_call(&result),
                Err(error) => operation.fail("bad_answer", &error.to_string()),
            }
        }
        Ok(_) => operation.succeed(),
        Err(Error::Protocol(error)) => {
            // This is how a server says that it has no such prompt.
            if is_prompt && error.code == ErrorCode::INVALID_PARAMS {
                operation.hide_name();
            }
            operation.refuse(error);
        }
        Err(error) => operation.fail(kind(error), &error.to_string()),
    }
    outcome
}

/// A round of questions is no result, and its sealed state does not belong in a trace.
fn is_complete(result: &RawJson) -> bool {
    let members = result.members().unwrap_or_default();
    members.get_str("resultType").is_none_or(|kind| kind == "complete")
}

fn kind(error: &Error) -> String {
    match error {
        Error::Status { status, .. } => status.to_string(),
        Error::Timeout { .. } => "timeout".into(),
        Error::Unreachable(_) => "unreachable".into(),
        Error::Closed(_) | Error::Exited { .. } | Error::SessionLost => "closed".into(),
        Error::BadAnswer(_) => "bad_answer".into(),
        _ => "_OTHER".into(),
    }
}
