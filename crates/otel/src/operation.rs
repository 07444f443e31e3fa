//! One request's span and its point in the histogram. Both roles record the same things.

use std::borrow::Cow;
use std::time::Instant;

use compere_types::jsonrpc::Params;
use compere_types::methods::{CallTool, GetPrompt, Method};
use compere_types::{CallToolResult, ErrorCode, ErrorObject, ProtocolVersion, RawJson, excerpt};
use opentelemetry::KeyValue;
use opentelemetry::trace::Status;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::Recorder;

const METHOD: &str = "mcp.method.name";
const TOOL: &str = "gen_ai.tool.name";
const PROMPT: &str = "gen_ai.prompt.name";
/// The conventions' value for what has no name of its own.
const OTHER: &str = "_OTHER";
/// The most bytes of content or of a URI that a span gets.
const LONGEST: usize = 8192;

/// It is recorded when it is dropped, so a cancelled call counts too.
pub(crate) struct Operation {
    pub(crate) span: Span,
    recorder: Recorder,
    started: Instant,
    /// What the span and the histogram share.
    labels: Vec<KeyValue>,
    /// The `error.type`, and the description of the span's status.
    failure: Option<(Cow<'static, str>, String)>,
}

impl Recorder {
    pub(crate) fn start(
        &self,
        method: &str,
        params: &Params,
        version: ProtocolVersion,
    ) -> Operation {
        let text = |key| params.fields.get_str(key);
        let target = match method {
            CallTool::NAME => Some(TOOL),
            GetPrompt::NAME => Some(PROMPT),
            _ => None,
        };
        let target = target.zip(text("name").map(|name| excerpt(&name).into_owned()));
        let name = match &target {
            Some((_, target)) => format!("{method} {target}"),
            None => excerpt(method).into_owned(),
        };
        let span = tracing::info_span!("mcp", otel.name = name.as_str(), otel.kind = self.kind);

        let mut labels = vec![
            KeyValue::new(METHOD, excerpt(method).into_owned()),
            KeyValue::new("mcp.protocol.version", version.as_str()),
        ];
        labels.extend(target.map(|(key, name)| KeyValue::new(key, name)));
        if method == CallTool::NAME {
            labels.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
            if let Some(arguments) = params.fields.get("arguments").filter(|_| self.records_content)
            {
                span.set_attribute("gen_ai.tool.call.arguments", clip(arguments.as_str()));
            }
        }
        if let Some(uri) = text("uri").filter(|_| method.starts_with("resources/")) {
            span.set_attribute("mcp.resource.uri", clip(&uri));
        }
        labels.iter().for_each(|label| span.set_attribute(label.key.clone(), label.value.clone()));
        let failure = Some(("cancelled".into(), String::new()));
        Operation { span, recorder: self.clone(), started: Instant::now(), labels, failure }
    }
}

impl Operation {
    /// Says that the server has no tool or prompt by this call's name.
    pub(crate) fn hide_name(&mut self) {
        self.hide(&[TOOL, PROMPT]);
    }

    pub(crate) fn succeed(mut self) {
        self.failure = None;
    }

    pub(crate) fn fail(mut self, kind: impl Into<Cow<'static, str>>, message: &str) {
        let description = if self.recorder.records_content { message } else { "" };
        self.failure = Some((kind.into(), clip(description)));
    }

    pub(crate) fn refuse(mut self, error: &ErrorObject) {
        if error.code == ErrorCode::METHOD_NOT_FOUND {
            self.hide(&[METHOD, TOOL, PROMPT]);
        }
        self.label("rpc.response.status_code", error.code.to_string());
        self.fail(error.code.to_string(), &error.message);
    }

    pub(crate) fn end_tool_call(self, result: &CallToolResult) {
        if result.is_error == Some(true) {
            return self.fail("tool_error", &result.text());
        }
        if let Some(Ok(json)) = self.recorder.records_content.then(|| RawJson::encode(result)) {
            self.span.set_attribute("gen_ai.tool.call.result", clip(json.as_str()));
        }
        self.succeed();
    }

    fn label(&mut self, key: &'static str, value: String) {
        self.span.set_attribute(key, value.clone());
        self.labels.push(KeyValue::new(key, value));
    }

    /// Keeps names that a caller made up out of the histogram, where each would start a series.
    fn hide(&mut self, keys: &[&str]) {
        for label in &mut self.labels {
            if keys.contains(&label.key.as_str()) {
                label.value = OTHER.into();
            }
        }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let Some((kind, description)) = self.failure.take() {
            self.label("error.type", kind.into_owned());
            self.span.set_status(Status::error(description));
        }
        self.recorder.durations.record(self.started.elapsed().as_secs_f64(), &self.labels);
    }
}

fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST)].into()
}
