//! W3C trace context in a message's `_meta`.
//!
//! The specification fixes that format, so the program's global propagator has no say. Baggage is
//! left out, since a server often belongs to someone else.

use std::collections::HashMap;

use compere_types::RawObject;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;

pub(crate) fn inject(context: &Context, meta: &mut RawObject) {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut fields);
    for (key, value) in fields {
        match value.is_empty() {
            true => drop(meta.remove(&key)),
            false => meta.insert(key, value.as_str()),
        }
    }
}

/// The sender's context, if it sent one that is valid.
#[cfg(feature = "server")]
pub(crate) fn extract(meta: &RawObject) -> Option<Context> {
    use opentelemetry::trace::TraceContextExt;

    /// What the W3C asks every receiver to take.
    const LONGEST: usize = 512;

    let propagator = TraceContextPropagator::new();
    let read = |key: &str| {
        let value = meta.get_str(key).filter(|value| value.len() <= LONGEST)?;
        Some((key.to_owned(), value.into_owned()))
    };
    let fields: HashMap<_, _> = propagator.fields().filter_map(read).collect();
    let context = propagator.extract_with_context(&Context::new(), &fields);
    context.span().span_context().is_valid().then_some(context.clone())
}
