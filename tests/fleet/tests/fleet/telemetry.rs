//! The spans and histograms of a client and a server that talk to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use compere::types::ProtocolVersion;
use compere::types::jsonrpc::Params;
use compere::{Client, Progress, Server, ToolError, tool};
use compere_otel::Telemetry;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, TraceId, TracerProvider};
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;

/// Repeats a word, fails with it, or never answers.
#[tool(read_only)]
async fn echo(word: String, progress: Progress) -> Result<String, ToolError> {
    tracing::info_span!("inside").in_scope(|| progress.report(1, 1));
    match word.as_str() {
        "secret failure" => Err(ToolError::new(word)),
        "never" => std::future::pending().await,
        _ => Ok(word),
    }
}

async fn connect(telemetry: Telemetry, version: ProtocolVersion) -> Client {
    let server = Server::builder("shop", "1").layer(telemetry.clone()).tool(echo).build().unwrap();
    let client = Client::builder("host", "1").protocol_versions(version).layer(telemetry);
    client.connect(server).await.unwrap()
}

/// One subscriber for the whole process, since `tracing` caches what each call site is wanted for.
/// Tests tell their spans apart by trace.
fn exporter() -> &'static InMemorySpanExporter {
    static EXPORTER: OnceLock<InMemorySpanExporter> = OnceLock::new();
    EXPORTER.get_or_init(|| {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        let layer =
            layer.with_filter(filter_fn(|span| span.is_span() && span.name() != "mcp.call"));
        tracing_subscriber::registry().with(layer).init();
        exporter
    })
}

fn spans(trace: TraceId) -> Vec<SpanData> {
    let all = exporter().get_finished_spans().unwrap().into_iter();
    all.filter(|span| span.span_context.trace_id() == trace).collect()
}

/// The spans of `work`, which runs in a new trace.
async fn trace(work: impl IntoFuture) -> Vec<SpanData> {
    exporter();
    let root = tracing::info_span!("root");
    let id = root.context().span().span_context().trace_id();
    work.into_future().instrument(root).await;
    spans(id)
}

fn find<'a>(spans: &'a [SpanData], name: &str, kind: SpanKind) -> &'a SpanData {
    let found = spans.iter().find(|span| span.name == name && span.span_kind == kind);
    found.unwrap_or_else(|| panic!("no {kind:?} span {name} in {spans:#?}"))
}

fn map<'a>(attributes: impl IntoIterator<Item = &'a KeyValue>) -> BTreeMap<String, String> {
    attributes.into_iter().map(|it| (it.key.to_string(), it.value.to_string())).collect()
}

#[tokio::test(start_paused = true)]
async fn client_server_and_handler_form_one_trace_on_every_revision() {
    for &version in ProtocolVersion::ALL {
        let client = connect(Telemetry::new(), version).await;
        let noticed = Arc::new(Mutex::new(None));
        let note = noticed.clone();
        let call =
            client.call_tool("echo", json!({ "word": "secret" })).on_notification(move |it| {
                *note.lock().unwrap() = it.params.meta.get_str("traceparent").map(String::from);
            });
        let spans = trace(call).await;
        let sent = find(&spans, "tools/call echo", SpanKind::Client);
        let served = find(&spans, "tools/call echo", SpanKind::Server);
        let (trace, id) = (served.span_context.trace_id(), served.span_context.span_id());
        assert_eq!(served.parent_span_id, sent.span_context.span_id());
        assert!(served.parent_span_is_remote, "the context went through `_meta`");
        assert_eq!(find(&spans, "inside", SpanKind::Internal).parent_span_id, id);
        assert_eq!(*noticed.lock().unwrap(), Some(format!("00-{trace}-{id}-01")));
        for span in [sent, served] {
            let attributes = map(&span.attributes);
            assert_eq!(attributes["mcp.method.name"], "tools/call");
            assert_eq!(attributes["mcp.protocol.version"], version.as_str());
            assert_eq!(attributes["gen_ai.tool.name"], "echo");
            assert_eq!(attributes["gen_ai.operation.name"], "execute_tool");
            assert_eq!((attributes.get("error.type"), &span.status), (None, &Status::Unset));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_foreign_context_is_taken_and_a_broken_one_is_ignored() {
    exporter();
    let server = Server::builder("shop", "1").layer(Telemetry::new()).tool(echo).build().unwrap();
    let client = Client::connect(server).await.unwrap();
    let call =
        |parent| client.call_tool("echo", json!({ "word": "a" })).meta("traceparent", parent);
    let parent = json!(format!("00-{:032x}-{:016x}-01", 0xabc, 0xdef));
    call(parent).meta("tracestate", "vendor=1").await.unwrap();
    let spans = spans(0xabc.into());
    let served = find(&spans, "tools/call echo", SpanKind::Server);
    assert_eq!(served.parent_span_id, 0xdef.into());
    assert_eq!(served.span_context.trace_state().get("vendor"), Some("1"));
    for broken in [json!(7), json!("00-é-0-01"), json!("0".repeat(10_000))] {
        assert_eq!(call(broken).await.unwrap().text(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn content_is_recorded_only_when_asked_for() {
    let calls = async |telemetry| {
        let client = connect(telemetry, MODERN).await;
        let echo = |word| client.call_tool("echo", json!({ "word": word })).into_future();
        trace(async { (echo("secret").await, echo("secret failure").await) }).await
    };
    let spans = calls(Telemetry::new()).await;
    assert_eq!(spans.iter().filter(|span| span.status == Status::error("")).count(), 2);
    assert!(!format!("{spans:?}").contains("secret"));

    let spans = calls(Telemetry::new().dangerously_record_content()).await;
    for kind in [SpanKind::Client, SpanKind::Server] {
        let attributes = map(&find(&spans, "tools/call echo", kind).attributes);
        assert_eq!(attributes["gen_ai.tool.call.arguments"], r#"{"word":"secret"}"#);
        assert!(attributes["gen_ai.tool.call.result"].contains(r#""text":"secret""#));
    }
    let failed = Status::error("Error executing tool echo: secret failure");
    assert_eq!(spans.iter().filter(|span| span.status == failed).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn each_outcome_has_its_series_and_made_up_names_share_one() {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let client = connect(Telemetry::with_meter_provider(&provider), MODERN).await;
    for (tool, word) in [
        ("echo", "a"),
        ("echo", "b"),
        ("echo", "secret failure"),
        ("echo", "never"),
        ("x", ""),
        ("y", ""),
    ] {
        let _ =
            client.call_tool(tool, json!({ "word": word })).timeout(Duration::from_secs(1)).await;
    }
    client.request_raw("made/up", Params::default()).await.unwrap_err();
    provider.force_flush().unwrap();

    let exported = exporter.get_finished_metrics().unwrap();
    for (role, unfinished) in [("client", "timeout"), ("server", "cancelled")] {
        let mut metrics =
            exported.last().unwrap().scope_metrics().flat_map(|scope| scope.metrics());
        let metric =
            metrics.find(|it| it.name() == format!("mcp.{role}.operation.duration")).unwrap();
        let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data() else {
            panic!("it is not a histogram");
        };
        assert_eq!(metric.unit(), "s");
        let mut series = BTreeSet::new();
        for point in histogram.data_points() {
            let labels = map(point.attributes());
            let [method, tool, error] = ["mcp.method.name", "gen_ai.tool.name", "error.type"]
                .map(|key| labels.get(key).map_or("-", String::as_str));
            series.insert(format!("{method} {tool} {error} {}", point.count()));
        }
        series
            .retain(|line| !line.starts_with("tools/list") && !line.starts_with("server/discover"));
        let expected = [
            "tools/call echo - 2",
            "tools/call echo tool_error 1",
            &format!("tools/call echo {unfinished} 1"),
            "tools/call _OTHER tool_error 2",
            "_OTHER - -32601 1",
        ];
        assert_eq!(series, expected.map(String::from).into(), "{role}");
    }
}
