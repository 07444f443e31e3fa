//! The one connection that carries a replica's commands. It is made again when it breaks, and after
//! a failover it follows the old primary to the new.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use compere_server::StoreError;
use compere_server::backend::StoreFuture;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisError, RedisResult};
use tokio::task::AbortHandle;

use crate::Error;
use crate::address::Address;
use crate::info::Info;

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
    memory_budget: usize,
    link: Arc<tokio::sync::Mutex<Option<Arc<Link>>>>,
    known: Arc<Mutex<Known>>,
}

struct Link {
    commands: MultiplexedConnection,
    /// Ends as soon as the socket closes, so no command is sent down one that is known to be dead.
    driver: AbortHandle,
    /// Whether new commands need another. Those that are under way may still be answered.
    is_retired: AtomicBool,
}

/// What Redis has last said of itself.
#[derive(Default)]
struct Known {
    /// Zero if it has no limit.
    max_memory: usize,
    /// The primary that is used, if the server at the address is its replica.
    followed: Option<(String, u16)>,
    /// See [`Info::handover`].
    handover: String,
}

/// Why a command failed. It leaves out the server's own words, which may repeat a password, a key or
/// a value.
#[derive(Debug, thiserror::Error)]
#[error("Redis at {address}: {description}")]
pub(crate) struct Failure {
    address: String,
    description: String,
    code: Option<String>,
}

impl Redis {
    /// The server at `redis://user:password@host:6379/0`, of which only the host is required. With
    /// `rediss://` it uses TLS, and trusts the system's certificates.
    ///
    /// # Errors
    /// If `url` is not of that form.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self {
            address: Arc::new(Address::parse(url)?),
            timeout: Duration::from_secs(2),
            memory_budget: 256 << 20,
            link: Arc::default(),
            known: Arc::default(),
        })
    }

    /// Sets how long a command may take, connecting included. The default is two seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the bytes that one service may store. The default is 256 MiB. If half of Redis's
    /// `maxmemory` is less, that counts.
    #[must_use]
    pub fn memory_budget(self, memory_budget: usize) -> Self {
        Self { memory_budget, ..self }
    }

    /// Shows Redis a client certificate. Both arguments are the text of PEM files.
    ///
    /// # Errors
    /// If they cannot be used, or the URL is not `rediss://`.
    pub fn client_certificate(self, certificates: &[u8], key: &[u8]) -> Result<Self, Error> {
        let address = Arc::new(self.address.with_client_certificate(certificates, key)?);
        Ok(Self { address, link: Arc::default(), ..self })
    }

    pub(crate) fn budget(&self) -> usize {
        match self.known().max_memory {
            0 => self.memory_budget,
            most => self.memory_budget.min(most / 2),
        }
    }

    pub(crate) fn handover(&self) -> String {
        self.known().handover.clone()
    }

    pub(crate) fn followed_primary(&self) -> Option<(String, u16)> {
        self.known().followed.clone()
    }

    pub(crate) async fn info(&self) -> Result<Info, StoreError> {
        let info = self.in_time(async { Info::of(&self.link().await?.commands).await }).await?;
        self.known().max_memory = info.number("maxmemory");
        Ok(info)
    }

    /// Sends the command that `make` gives, once there is a connection. It is repeated only if a
    /// replica has refused it, since otherwise Redis may have run it.
    pub(crate) fn run<'a, T: FromRedisValue + Send + 'static>(
        &'a self,
        make: impl Fn() -> Cmd + Send + Sync + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move {
            match self.run_once(&make).await {
                Err(error) if Failure::of(&error).is_some_and(Failure::is_read_only) => {}
                outcome => return outcome,
            }
            self.run_once(&make).await
        })
    }

    async fn run_once<T: FromRedisValue>(&self, make: impl Fn() -> Cmd) -> Result<T, StoreError> {
        let mut used = None;
        let work = async {
            let mut commands = used.insert(self.link().await?).commands.clone();
            let error = match make().query_async(&mut commands).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if code_of(&error) == Some("READONLY") {
                let handover = Info::of(&commands).await?.handover();
                self.known().handover = handover;
            }
            Err(error)
        };
        let outcome = self.in_time(work).await;
        // The socket may lead nowhere, or to a server that is no longer the primary.
        if let (Err(StoreError::Unavailable(_)), Some(used)) = (&outcome, used) {
            used.is_retired.store(true, Ordering::Relaxed);
        }
        outcome
    }

    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, StoreError> {
        let (description, code) = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => match code_of(&error) {
                Some("OOM") => return Err(StoreError::Full("maxmemory")),
                Some("FULL") => return Err(StoreError::Full("Redis::memory_budget")),
                Some(code) => (format!("it answered {code}"), Some(code.to_owned())),
                None if error.is_io_error() => (error.to_string(), None),
                None => (error.category().into(), None),
            },
            Err(_) => (format!("no answer in {:?}", self.timeout), None),
        };
        let address = self.address.to_string();
        Err(StoreError::Unavailable(Box::new(Failure { address, description, code })))
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| link.is_usable()) {
            return Ok(link.clone());
        }
        let mut link = Link::open(&self.address).await?;
        // A user who may not ask is told so by the check.
        let mut info = Info::of(&link.commands).await.ok();
        let mut followed = info.as_ref().and_then(Info::primary);
        if let (Some((host, port)), Some(replica)) = (&followed, &info) {
            self.known().handover = replica.handover();
            match Link::open(&self.address.at(host, *port)).await {
                Ok(primary) => {
                    info = Info::of(&primary.commands).await.ok();
                    link = primary;
                }
                // The replica then refuses each write, which the check explains.
                Err(_) => followed = None,
            }
        }
        let mut known = self.known();
        known.followed = followed;
        known.max_memory = info.map_or(0, |info| info.number("maxmemory"));
        Ok(slot.insert(Arc::new(link)).clone())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The code of Redis's refusal. One from inside a script may come wrapped in a plain `ERR`.
fn code_of(error: &RedisError) -> Option<&str> {
    let detail = error.detail().unwrap_or_default();
    match error.code()? {
        "ERR" if detail.contains("The user executing the script") => Some("NOPERM"),
        "ERR" if detail.contains("ACL failure in script") => Some("NOPERM"),
        "ERR" => ["READONLY", "OOM"].into_iter().find(|code| detail.contains(code)).or(Some("ERR")),
        code => Some(code),
    }
}

impl Failure {
    pub(crate) fn of(error: &StoreError) -> Option<&Self> {
        let StoreError::Unavailable(cause) = error else { return None };
        cause.downcast_ref()
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.code.as_deref() == Some("READONLY")
    }

    pub(crate) fn is_of_login(&self) -> bool {
        matches!(self.code.as_deref(), Some("WRONGPASS" | "NOAUTH"))
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.code.as_deref() == Some("NOPERM")
    }
}

impl Link {
    async fn open(address: &Address) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let socket = address.open().await?;
        let (commands, driver) =
            MultiplexedConnection::new_with_config(&address.login, socket, config).await?;
        Ok(Self { commands, driver: tokio::spawn(driver).abort_handle(), is_retired: false.into() })
    }

    fn is_usable(&self) -> bool {
        !self.driver.is_finished() && !self.is_retired.load(Ordering::Relaxed)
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
