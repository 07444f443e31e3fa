// Always in the docs, but a doctest only with the features that its example needs.
#![cfg_attr(any(not(doctest), all(feature = "client", feature = "server")), doc = include_str!("../README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg(any(feature = "client", feature = "server"))]

#[cfg(feature = "client")]
mod client;
mod operation;
mod propagation;
#[cfg(feature = "server")]
mod server;

use opentelemetry::InstrumentationScope;
use opentelemetry::metrics::{Histogram, Meter, MeterProvider};

/// The bounds that the conventions give, in seconds.
const BUCKETS: [f64; 14] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 30., 60., 120., 300.];

/// A layer for a server or for a client. Add it first, so that it times the others too.
///
/// ```
/// let telemetry = compere_otel::Telemetry::new();
/// ```
#[derive(Debug, Clone)]
pub struct Telemetry {
    meter: Meter,
    records_content: bool,
}

impl Telemetry {
    /// Sends its metrics to the global meter provider, which must have been set by now.
    pub fn new() -> Self {
        Self::with_meter_provider(&*opentelemetry::global::meter_provider())
    }

    /// Sends its metrics to `provider`.
    pub fn with_meter_provider(provider: &(impl MeterProvider + ?Sized)) -> Self {
        let scope = InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
            .with_version(env!("CARGO_PKG_VERSION"));
        Self { meter: provider.meter_with_scope(scope.build()), records_content: false }
    }

    /// Puts tools' arguments and results on the spans, and the messages of errors, which may quote
    /// them. Whoever reads the traces then reads the users' data.
    #[must_use]
    pub fn dangerously_record_content(self) -> Self {
        Self { records_content: true, ..self }
    }

    fn recorder(&self, kind: &'static str, description: &'static str) -> Recorder {
        let durations = (self.meter.f64_histogram(format!("mcp.{kind}.operation.duration")))
            .with_unit("s")
            .with_description(description)
            .with_boundaries(BUCKETS.into());
        Recorder { kind, durations: durations.build(), records_content: self.records_content }
    }
}

impl Default for Telemetry {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings, once the role is known.
#[derive(Clone)]
struct Recorder {
    kind: &'static str,
    durations: Histogram<f64>,
    records_content: bool,
}
