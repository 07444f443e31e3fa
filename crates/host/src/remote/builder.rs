//! The settings of a `Remote`.

use std::fmt;
use std::time::Duration;

use compere_client::{ClientBuilder, Error, Target};
use compere_seal::{Codec, Sealer};

use super::{Remote, Upstream};
use crate::ServerEntry;
use crate::shared::{Shared, default_client};

/// The settings of a [`Remote`].
pub struct RemoteBuilder {
    pub(super) client: Box<dyn Fn() -> ClientBuilder + Send + Sync>,
    /// Only if it is not the server's own.
    pub(super) sealer: Option<Sealer>,
    pub(super) is_shared: bool,
    pub(super) declares_list_changes: bool,
    pub(super) max_connections: usize,
    pub(super) max_subscriptions: Option<usize>,
    pub(super) idle_timeout: Duration,
    pub(super) timeout: Duration,
    pub(super) queue_timeout: Duration,
    pub(super) round_timeout: Duration,
}

impl RemoteBuilder {
    pub(super) fn new() -> Self {
        Self {
            client: Box::new(default_client),
            sealer: None,
            is_shared: false,
            declares_list_changes: false,
            max_connections: 64,
            max_subscriptions: None,
            idle_timeout: Duration::from_secs(30 * 60),
            timeout: Duration::from_secs(60 * 60),
            queue_timeout: Duration::from_secs(30),
            round_timeout: Duration::from_secs(600),
        }
    }

    /// Has `client` give the name, revisions, layers and limits of each connection to the upstream.
    /// It needs no handlers: questions go to the caller.
    #[must_use]
    pub fn client(self, client: impl Fn() -> ClientBuilder + Send + Sync + 'static) -> Self {
        Self { client: Box::new(client), ..self }
    }

    /// Offers only the tools that `entry` allows. Call it after [`client`](Self::client).
    pub(crate) fn restricted_by(self, entry: ServerEntry) -> Self {
        let client = self.client;
        Self { client: Box::new(move || entry.restrict(client())), ..self }
    }

    /// Seals the state between rounds with `codec`, and not with the keys of the server's `Fleet`.
    #[must_use]
    pub fn codec(self, codec: impl Codec) -> Self {
        Self { sealer: Some(Sealer::new(codec, "compere-host")), ..self }
    }

    /// Puts every caller on one connection, for a server that can run only once. Callers then share
    /// whatever it remembers, and it is given nobody's roots.
    #[must_use]
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Tells callers that the lists may change, even if the upstream does not. They then hear of a
    /// [`restart`](Remote::restart).
    #[must_use]
    pub fn declare_list_changes(self) -> Self {
        Self { declares_list_changes: true, ..self }
    }

    /// Sets how many connections may be open. When that many are, the longest idle makes room. The
    /// default is 64.
    #[must_use]
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: count.clamp(1, 1 << 16), ..self }
    }

    /// Sets how long a connection with no call and no subscription stays open. The default is 30
    /// minutes.
    #[must_use]
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Sets how long the upstream may be silent about a call. If it then ignores a ping too, its
    /// connection is replaced. The default is one hour, since callers have limits of their own.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how long a call waits for a connection, or for its turn on a shared one. The default is
    /// 30 seconds.
    #[must_use]
    pub fn queue_timeout(self, queue_timeout: Duration) -> Self {
        Self { queue_timeout, ..self }
    }

    /// Sets how long a modern caller has to answer a round of questions. The default is ten minutes.
    #[must_use]
    pub fn round_timeout(self, timeout: Duration) -> Self {
        Self { round_timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// Sets how many subscriptions one connection may have. The default is 1,024, and 64 for a
    /// modern upstream, to which each is a stream.
    #[must_use]
    pub fn max_subscriptions(self, count: usize) -> Self {
        Self { max_subscriptions: Some(count), ..self }
    }

    /// Checks that a server value, a URL or a command answers. Unless callers are to share it, the
    /// connection that this makes is closed again.
    pub async fn connect<K>(self, target: impl Target<K>) -> Result<Remote, Error> {
        let remote = self.without_connecting(target);
        remote.0.check().await?;
        Ok(remote)
    }

    /// Makes the `Remote` at once. The first caller finds out whether the server answers.
    pub fn without_connecting<K>(self, target: impl Target<K>) -> Remote {
        Remote(Upstream::new(Shared::new(target), self))
    }
}

impl fmt::Debug for RemoteBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteBuilder").finish_non_exhaustive()
    }
}
