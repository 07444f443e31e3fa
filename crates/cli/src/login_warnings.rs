//! Shows what a login warns of, such as a wait for another program, when the SDK's log is off.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    Show.with_filter(Targets::new().with_target("compere_auth::client", Level::WARN))
}

struct Show;

impl<S: Subscriber> Layer<S> for Show {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut parts = Vec::new();
        event.record(&mut |_: &Field, value: &dyn Debug| parts.push(format!("{value:?}")));
        crate::terminal::warn(&parts.join(": "));
    }
}
