//! A flag that is set once, and that any number of tasks can wait for.

use std::sync::Arc;

use tokio::sync::SetOnce;

/// Clones are the same flag.
#[derive(Debug, Clone, Default)]
pub(crate) struct Latch(Arc<SetOnce<()>>);

impl Latch {
    pub(crate) fn set(&self) {
        // It fails only if it has been set before.
        let _ = self.0.set(());
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.initialized()
    }

    pub(crate) fn wait(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        let flag = self.0.clone();
        async move { *flag.wait().await }
    }
}
