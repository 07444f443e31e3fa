//! A target that several clients can connect to.

use std::sync::Arc;

use compere_client::{Client, ClientBuilder, Target};
use compere_transport::{BoxFuture, Connect, Error, Exchange};
use compere_types::jsonrpc::Limits;

#[derive(Clone)]
pub(crate) struct Shared(Arc<dyn Connect>);

impl Shared {
    pub(crate) fn new<K>(target: impl Target<K>) -> Self {
        Self(target.into_connect().into())
    }
}

impl Connect for Shared {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        self.0.connect(limits)
    }

    fn can_reopen(&self) -> bool {
        self.0.can_reopen()
    }
}

pub(crate) fn default_client() -> ClientBuilder {
    Client::builder("compere", env!("CARGO_PKG_VERSION"))
}
