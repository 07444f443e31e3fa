//! Gathers what the client reports of a server's quirks, for `doctor` and for warnings on stderr.

use std::sync::{Mutex, PoisonError};

use compere_transport::tolerance::{Quirk, TARGET};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// A server must not be able to fill the memory or the terminal with them.
const MOST_KEPT: usize = 200;

static SEEN: Mutex<Vec<Seen>> = Mutex::new(Vec::new());

#[derive(Clone, PartialEq)]
pub(crate) struct Seen {
    pub(crate) quirk: Quirk,
    /// What happened, and where.
    pub(crate) message: String,
}

/// Each different quirk so far.
pub(crate) fn seen() -> Vec<Seen> {
    SEEN.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// With `warns`, each that costs the user something is printed once.
pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(warns: bool) -> impl Layer<S> {
    Gather { warns }.with_filter(Targets::new().with_target(TARGET, Level::DEBUG))
}

struct Gather {
    warns: bool,
}

impl<S: Subscriber> Layer<S> for Gather {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Some(quirk) = fields.quirk else { return };
        let seen = Seen { quirk, message: format!("{} ({})", quirk.description(), fields.detail) };
        let mut all = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
        // This one has a new detail with each request.
        let is_repeat = |it: &Seen| *it == seen || it.quirk == quirk && quirk == Quirk::IdChanged;
        if all.len() >= MOST_KEPT || all.iter().any(is_repeat) {
            return;
        }
        if self.warns && *event.metadata().level() == Level::WARN {
            crate::terminal::warn(&seen.message);
        }
        all.push(seen);
    }
}

#[derive(Default)]
struct Fields {
    quirk: Option<Quirk>,
    detail: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "quirk" => self.quirk = Quirk::named(value),
            "detail" => self.detail = value.into(),
            _ => {}
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
