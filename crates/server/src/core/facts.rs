//! What is found out about a call further in, which its layers can ask about afterwards.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Call, HandlerError};

/// One for all the clones of a call.
#[derive(Default)]
pub(super) struct Facts {
    is_name_unknown: AtomicBool,
    was_resumed: AtomicBool,
    was_replayed: AtomicBool,
    has_started_confirmed_body: AtomicBool,
    pub(super) failure: Mutex<Option<Box<HandlerError>>>,
}

impl Facts {
    pub(super) fn note_unknown_name(&self) {
        self.is_name_unknown.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_resumed(&self) {
        self.was_resumed.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_replayed(&self) {
        self.was_replayed.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_start_of_confirmed_body(&self) {
        self.has_started_confirmed_body.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_started_confirmed_body(&self) -> bool {
        self.has_started_confirmed_body.load(Ordering::Relaxed)
    }
}

impl Call {
    /// Whether this was a copy of a confirmed round, which ran nothing and was told how the first had
    /// ended. A layer asks this afterwards.
    pub fn was_replayed(&self) -> bool {
        self.outbox.facts().was_replayed.load(Ordering::Relaxed)
    }

    /// Whether the call has been answered with "no such tool, prompt or resource". A layer that
    /// labels metrics by [`name`](Self::name) asks this afterwards, since a client can make up any
    /// number of names.
    pub fn is_name_unknown(&self) -> bool {
        self.outbox.facts().is_name_unknown.load(Ordering::Relaxed)
    }

    /// Whether this turned out to be a later round of a call that asks: its `requestState` was one
    /// that this service had sealed. A layer asks this afterwards, since a client can send any text.
    pub fn was_resumed(&self) -> bool {
        self.outbox.facts().was_resumed.load(Ordering::Relaxed)
    }
}
