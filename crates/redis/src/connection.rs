//! The one connection that carries a replica's commands, and is made again when it breaks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use compere_server::StoreError;
use compere_server::backend::StoreFuture;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisError, RedisResult};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use crate::Error;
use crate::address::Address;

/// A fleet's backend in Redis or Valkey. Its clones share one connection.
///
/// It connects when it is first used, and again after an outage, so a replica can start while Redis
/// is down.
///
/// ```
/// use compere_redis::Redis;
/// use compere_server::{Fleet, Server};
///
/// # let key = [7; 32];
/// let fleet = Fleet::with_keys([key]).backend(Redis::new("redis://127.0.0.1:6379")?);
/// Server::builder("shop", "1.0").fleet(fleet).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Redis {
    pub(crate) address: Arc<Address>,
    pub(crate) timeout: Duration,
    link: Arc<Mutex<Option<Arc<Link>>>>,
}

struct Link {
    commands: MultiplexedConnection,
    /// Ends as soon as the socket closes, so no command is sent down one that is known to be dead.
    driver: AbortHandle,
}

impl Redis {
    /// The server at `redis://user:password@host:6379/0`, of which only the host is required. With
    /// `rediss://` it uses TLS, and trusts the system's certificates.
    ///
    /// # Errors
    /// If `url` is not of that form.
    pub fn new(url: &str) -> Result<Self, Error> {
        let address = Arc::new(Address::parse(url)?);
        Ok(Self { address, timeout: Duration::from_secs(2), link: Arc::default() })
    }

    /// Sets how long a command may take, connecting included. The default is two seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends `command` once. It is never repeated, since Redis may have run it.
    pub(crate) fn run<T: FromRedisValue + Send + 'static>(
        &self,
        command: Cmd,
    ) -> StoreFuture<'_, T> {
        Box::pin(async move {
            let mut used = None;
            let work = async {
                let mut commands = used.insert(self.link().await?).commands.clone();
                command.query_async(&mut commands).await
            };
            let outcome = self.in_time(work).await;
            // The socket may lead nowhere, or to a server that is no longer the primary.
            if let (Err(StoreError::Unavailable(_)), Some(used)) = (&outcome, used)
                && let Ok(mut slot) = self.link.try_lock()
            {
                slot.take_if(|link| Arc::ptr_eq(link, &used));
            }
            outcome
        })
    }

    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, StoreError> {
        let cause = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if error.code() == Some("OOM") => {
                return Err(StoreError::Full("maxmemory"));
            }
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer in {:?}", self.timeout),
        };
        Err(StoreError::Unavailable(format!("Redis at {}: {cause}", self.address).into()))
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| !link.driver.is_finished()) {
            return Ok(link.clone());
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let socket = self.address.open().await?;
        let (commands, driver) =
            MultiplexedConnection::new_with_config(&self.address.login, socket, config).await?;
        let driver = tokio::spawn(driver).abort_handle();
        Ok(slot.insert(Arc::new(Link { commands, driver })).clone())
    }
}

/// Leaves out the server's own words, which may repeat a password, a key or a value.
fn describe(error: &RedisError) -> String {
    match error.code() {
        Some(code) => format!("it answered {code}"),
        None if error.is_io_error() => error.to_string(),
        None => error.category().into(),
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("address", &self.address.to_string()).finish_non_exhaustive()
    }
}
