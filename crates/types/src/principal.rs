//! Who is calling. It is never on the wire: whatever authenticates a request supplies it.

use std::sync::Arc;

/// An authenticated caller.
///
/// Put one in the extensions of an HTTP request, and the server binds sessions and sealed state to
/// it and hands it to handlers.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Principal {
    id: Arc<str>,
}

impl Principal {
    /// The caller with this `id`, which must be stable and must belong to no other caller.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self { id: id.into() }
    }

    /// The caller's id.
    pub fn id(&self) -> &str {
        &self.id
    }
}
