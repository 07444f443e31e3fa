//! A legacy stream's log is a Redis stream. Its ids come from the clock, so they only grow.

use std::time::Duration;

use compere_server::backend::{StoreFuture, Streams};
use futures_util::TryFutureExt;

use crate::{Redis, millis, script};

/// A stream that is trimmed to nothing still exists, which is how an empty log is made.
const APPEND: &str = "
if ARGV[2] then
  redis.call('XADD', KEYS[1], 'MAXLEN', 1024, '*', 'entry', ARGV[2])
elseif redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('XADD', KEYS[1], 'MAXLEN', 0, '*', 'entry', '')
end
redis.call('PEXPIRE', KEYS[1], ARGV[1])";

const READ: &str = "
if redis.call('EXISTS', KEYS[1]) == 0 then return false end
local entries = redis.call('XRANGE', KEYS[1], ARGV[1], '+')
for index, entry in ipairs(entries) do entries[index] = {entry[1], entry[2][2]} end
return entries";

impl Streams for Redis {
    fn append<'a>(
        &'a self,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.run(script(APPEND, key).arg(millis(keep)).arg(entry).take())
    }

    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> StoreFuture<'a, Option<Vec<(String, String)>>> {
        let start = after.map_or("-".into(), |cursor| format!("({cursor}"));
        let entries = self.run::<Option<Vec<[String; 2]>>>(script(READ, key).arg(start).take());
        Box::pin(entries.map_ok(|entries| Some(entries?.into_iter().map(Into::into).collect())))
    }
}
