//! A task is a hash: its `record`, its `revision`, and the end of its `lease` by Redis's clock.

use std::time::Duration;

use compere_ext_tasks::{Stored, TaskStore, Tasks};
use compere_server::backend::{StoreFuture, key_prefix};
use futures_util::TryFutureExt;
use redis::Cmd;

use crate::ledger::{Counted, counted};
use crate::{Error, Redis, millis};

const CREATE: &Counted = &counted!(
    Tasks,
    "
local size = OVERHEAD + math.max(2048, #ARGV[2])
if not make_room(size, ARGV[5]) then return FULL end
redis.call('HSET', key, 'record', ARGV[2], 'revision', 0, 'lease', now() + ARGV[4])
redis.call('PEXPIRE', key, ARGV[3])
count(key, size, ARGV[5])"
);

const LOAD: &Counted = &counted!(
    Tasks,
    "
local task = redis.call('HMGET', key, 'record', 'revision', 'lease')
return task[1] and {task[1], task[2], now() < tonumber(task[3]) and 1 or 0}"
);

// A full Redis refuses a script that starts by growing, but not one that first deletes. So in these
// two, a running task keeps its lease, and can still be cancelled or failed.
const RENEW: &Counted = &counted!(
    Tasks,
    "if redis.call('HDEL', key, 'lease') == 1 then redis.call('HSET', key, 'lease', now() + ARGV[2]) end"
);

const REPLACE: &Counted = &counted!(
    Tasks,
    "
if redis.call('HGET', key, 'revision') ~= ARGV[2] then return 0 end
local growth = math.max(2048, #ARGV[3]) - math.max(2048, redis.call('HSTRLEN', key, 'record'))
local _, owner = entry(key)
if not make_room(growth, owner) then return FULL end
if growth <= 0 then redis.call('HDEL', key, 'record') end
redis.call('HSET', key, 'record', ARGV[3], 'revision', ARGV[2] + 1)
grow(growth)
return 1"
);

const RELEASE: &Counted =
    &counted!(Tasks, "if redis.call('EXISTS', key) == 1 then offer(true) end");

/// The tasks of one service, which any of its replicas can answer for.
///
/// ```
/// use compere_ext_tasks::Tasks;
/// use compere_redis::Redis;
///
/// let tasks = Tasks::new().store(Redis::new("redis://127.0.0.1")?.tasks("shop"));
/// # Ok::<(), compere_redis::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct RedisTasks {
    redis: Redis,
    prefix: String,
}

impl Redis {
    /// The store for the tasks of the service called `audience`, which is the server's name unless
    /// it has set another.
    pub fn tasks(&self, audience: &str) -> RedisTasks {
        RedisTasks { redis: self.clone(), prefix: key_prefix(audience) }
    }
}

/// The Tasks extension, with [`Redis::tasks`] at `COMPERE_REDIS_URL` as its store. If that is not
/// set, tasks stay in this process.
///
/// ```
/// use compere_redis::{FromEnv, tasks_from_env};
/// use compere_server::{Fleet, Server};
///
/// let server = Server::builder("shop", "1.0").fleet(Fleet::from_env());
/// server.extension(tasks_from_env("shop")?).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the URL cannot be used.
pub fn tasks_from_env(audience: &str) -> Result<Tasks, Error> {
    Ok(crate::env::redis()?
        .map_or_else(Tasks::new, |redis| Tasks::new().store(redis.tasks(audience))))
}

impl RedisTasks {
    fn script(&self, counted: &Counted, id: &str) -> Cmd {
        self.redis.counted_script(counted, &format!("{}task:{id}", self.prefix))
    }
}

impl TaskStore for RedisTasks {
    fn create<'a>(
        &'a self,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> StoreFuture<'a, ()> {
        self.create_for("", id, record, ttl, lease)
    }

    fn create_for<'a>(
        &'a self,
        owner: &'a str,
        id: &'a str,
        record: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> StoreFuture<'a, ()> {
        let arguments = (record, millis(ttl), millis(lease), owner);
        self.redis.run(move || self.script(CREATE, id).arg(arguments).take())
    }

    fn load<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Stored>> {
        let task = self.redis.run::<Option<(String, u64, bool)>>(move || self.script(LOAD, id));
        Box::pin(task.map_ok(|task| {
            task.map(|(record, revision, is_leased)| Stored::new(record, revision, is_leased))
        }))
    }

    fn replace<'a>(&'a self, id: &'a str, revision: u64, record: &'a str) -> StoreFuture<'a, bool> {
        self.redis.run(move || self.script(REPLACE, id).arg((revision, record)).take())
    }

    fn renew<'a>(&'a self, id: &'a str, lease: Duration) -> StoreFuture<'a, ()> {
        self.redis.run(move || self.script(RENEW, id).arg(millis(lease)).take())
    }

    fn release<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        self.redis.run(move || self.script(RELEASE, id))
    }
}
