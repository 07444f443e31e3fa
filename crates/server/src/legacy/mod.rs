//! The revisions before 2026-07-28, as an adapter in front of the core.
//!
//! A legacy client says once, in `initialize`, what a modern one says on every request, and the
//! server may send it questions. This keeps its session, asks its questions and calls the core again
//! as a modern client would, and lets it resume a stream that broke.

mod back_channel;
mod calls;
mod handle;
mod handshake;
mod mailbox;
mod news;
mod notifications;
mod resume;
mod session;
mod single_stream;
mod state;
mod store;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use compere_types::ProtocolVersion;

pub use self::handle::SessionHandle;
pub use self::resume::StreamItem;
pub(crate) use self::resume::{EventId, Resumption, unnumbered};
use self::session::SessionFactory;
pub(crate) use self::session::{InUse, Retention, Session};
pub(crate) use self::single_stream::SingleStreams;
use self::store::{MemoryStore, SealedStore, SessionTable, SharedStore};
pub(crate) use self::store::{SessionStore, StoreKind};
pub(crate) use self::turns::Turn;
use crate::background::Background;
use crate::changes::{ChangeSettings, Changes};
use crate::core::{Core, Peer, SessionHook};

/// The limits on sessions over HTTP. The builder's setters describe each.
pub(crate) struct SessionSettings {
    pub(crate) idle_timeout: Duration,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { idle_timeout: Duration::from_secs(24 * 60 * 60) }
    }
}

/// One server's sessions, and what serves them.
pub(crate) struct Sessions {
    core: Arc<Core>,
    changes: Arc<Changes>,
    background: Arc<Background>,
    factory: SessionFactory,
    table: Arc<SessionTable>,
    store: Box<dyn SessionStore>,
}

impl Sessions {
    /// Makes the sessions and, with them, the changes: in a fleet, news of sessions arrives on the
    /// same bus.
    pub(crate) fn new(
        core: Arc<Core>,
        kind: StoreKind,
        session_settings: &SessionSettings,
        change_settings: &ChangeSettings,
        hooks: Vec<SessionHook>,
        background: Arc<Background>,
    ) -> Self {
        let most_calls = core.settings().limits.max_calls_in_flight;
        let factory = SessionFactory::new(most_calls, hooks, background.clone());
        let table = SessionTable::new(session_settings, core.budget().clone());
        let memory = MemoryStore::new(table.clone());
        let mut changes = Changes::alone(change_settings);
        let store: Box<dyn SessionStore> = match kind {
            StoreKind::Memory => Box::new(memory),
            StoreKind::Sealed => {
                Box::new(SealedStore::new(memory, core.sealer().clone(), factory.clone()))
            }
            StoreKind::Shared { backend, key_prefix } => {
                let listener = news::listener(table.clone(), core.clone());
                changes = Changes::shared(change_settings, backend.clone(), &key_prefix, listener);
                let bus = changes.bus().expect("shared changes have a bus").clone();
                Box::new(SharedStore::new(
                    memory,
                    backend,
                    key_prefix,
                    bus,
                    core.clone(),
                    factory.clone(),
                ))
            }
        };
        Self { core, changes: Arc::new(changes), background, factory, table, store }
    }

    pub(crate) fn changes(&self) -> &Arc<Changes> {
        &self.changes
    }

    pub(crate) fn store(&self) -> &dyn SessionStore {
        &*self.store
    }

    /// A session that waits for `initialize`, and is in no store yet.
    pub(crate) fn start(&self, retention: Retention) -> InUse {
        InUse::new(self.factory.make(retention))
    }

    /// A session for one request only, for a server that keeps none.
    pub(crate) fn assume(&self, version: ProtocolVersion) -> InUse {
        // What the client can do is not known. Assuming everything makes a question fail for its
        // real cause, which is that it cannot be sent.
        let everything =
            r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}"#;
        let capabilities = compere_types::RawJson::trusted(everything.into());
        let session = self.start(Retention::Nothing);
        session.state().initialize(Peer { capabilities, ..Peer::unknown(version) }, &[]);
        session
    }

    /// Fails the questions of stored sessions, unless another replica can take their answers. A
    /// process that has stopped taking requests calls this.
    pub(crate) fn fail_unanswerable_questions(&self) {
        if self.changes.bus().is_none() {
            for session in self.table.busy() {
                session.fail_questions();
            }
        }
    }

    /// Ends the calls of stored sessions, each with an error.
    pub(crate) fn stop_calls(&self) {
        for session in self.table.busy() {
            session.in_flight().stop_all();
        }
    }

    /// Forgets the sessions that nothing is using, if a hook waits to hear of their end. A process
    /// that is about to exit calls this.
    pub(crate) fn end_idle(&self) {
        if self.factory.has_hooks() {
            self.table.remove_idle();
        }
    }
}
