//! What Redis says of itself.

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisResult};

pub(crate) struct Info(InfoDict);

impl Info {
    pub(crate) async fn of(commands: &MultiplexedConnection) -> RedisResult<Self> {
        redis::cmd("INFO").query_async(&mut commands.clone()).await.map(Self)
    }

    pub(crate) fn text(&self, field: &str) -> String {
        self.0.get(field).unwrap_or_default()
    }

    pub(crate) fn number(&self, field: &str) -> usize {
        self.0.get(field).unwrap_or_default()
    }

    /// The host and port of the server that this one is a replica of, if it is one.
    pub(crate) fn primary(&self) -> Option<(String, u16)> {
        (self.text("role") == "slave")
            .then_some((self.0.get("master_host")?, self.0.get("master_port")?))
    }

    /// For a replica: its run id, the replication id that it had before, and the one that it has.
    ///
    /// A primary that steps down keeps its old id as the second only if its successor has taken
    /// every one of its writes. So this shows that a failover has lost nothing.
    pub(crate) fn handover(&self) -> String {
        ["run_id", "master_replid2", "master_replid"].map(|field| self.text(field)).join(" ")
    }
}
