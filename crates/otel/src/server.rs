//! The layer around a server's calls.

use compere_server::{Call, Next, Reply, from_fn};
use compere_types::{ErrorObject, RequestId, excerpt};
use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use tower_layer::Layer;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Recorder, Telemetry, propagation};

impl Layer<Next> for Telemetry {
    type Service = Next;

    fn layer(&self, inner: Next) -> Next {
        let recorder = self.recorder("server", "How long an MCP server took over a request.");
        from_fn(move |call, next| observe(recorder.clone(), call, next)).layer(inner)
    }
}

async fn observe(recorder: Recorder, mut call: Call, next: Next) -> Result<Reply, ErrorObject> {
    let mut operation = recorder.start(call.method(), call.params(), call.version());
    let span = &operation.span;
    if let Some(caller) = propagation::extract(&call.params().meta) {
        // This fails only in a program that exports no spans.
        let _ = span.set_parent(caller);
        span.add_link(Context::current().span().span_context().clone());
    }
    if !call.is_notification() {
        let id = match call.id() {
            RequestId::String(text) => excerpt(text).into_owned(),
            number => number.to_string(),
        };
        span.set_attribute("jsonrpc.request.id", id);
    }
    let context = span.context();
    call.tap(move |mut notification| {
        propagation::inject(&context, &mut notification.params.meta);
        Some(notification)
    });

    let outcome = span.in_scope(|| next.run(call.clone())).instrument(span.clone()).await;
    if call.is_name_unknown() {
        operation.hide_name();
    }
    match &outcome {
        Ok(Reply::Tool(result)) => operation.end_tool_call(result),
        Ok(_) => operation.succeed(),
        Err(error) => operation.refuse(error),
    }
    outcome
}
