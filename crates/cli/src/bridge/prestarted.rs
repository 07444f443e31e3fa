//! A command that runs from the moment that the bridge does, as it would if the host had started it.
//! Its handshake waits for the host's, whose capabilities it must have.

use std::sync::Arc;

use compere_transport::{BoxFuture, Connect, Error, Exchange};
use compere_types::jsonrpc::Limits;
use tokio::sync::Mutex;

use crate::target::Target;

#[derive(Clone)]
pub(super) struct Prestarted {
    target: Target,
    /// The first process, until a connection takes it.
    first: Arc<Mutex<Option<Arc<dyn Exchange>>>>,
}

impl Prestarted {
    pub(super) async fn start(target: Target, limits: Limits) -> Result<Self, Error> {
        let first = target.connect(limits).await?;
        Ok(Self { target, first: Arc::new(Mutex::new(Some(first))) })
    }

    /// Ends the first process, if no connection has taken it.
    pub(super) async fn discard(&self) {
        let mut first = self.first.lock().await;
        if let Some(process) = first.take() {
            process.close().await;
        }
    }
}

impl Connect for Prestarted {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        Box::pin(async move {
            let first = self.first.lock().await.take();
            match first {
                Some(process) => Ok(process),
                None => self.target.connect(limits).await,
            }
        })
    }
}
