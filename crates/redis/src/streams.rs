//! A legacy stream's log is a Redis stream. Its ids come from the clock, so they only grow.

use std::time::Duration;

use compere_server::backend::{StoreFuture, Streams};
use futures_util::TryFutureExt;

use crate::ledger::{Counted, counted, owner};
use crate::{Redis, millis, script};

/// A stream that is trimmed to nothing still exists, which is how an empty log is made.
const APPEND: &Counted = &counted!(
    Streams,
    "
local owner, text = ARGV[3], ARGV[4]
local growth = text and 32 + #text or 0
if text and redis.call('XLEN', key) >= 1024 then
  growth = #text - #redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1][2][2]
end
local was_there = redis.call('EXISTS', key) == 1
if not make_room(growth + (was_there and 0 or OVERHEAD)) then return FULL end
local is_new = redis.call('EXISTS', key) == 0
-- It has just given way to itself, and a log with a hole must not go on.
if is_new and was_there then return FULL end
if text then
  redis.call('XADD', key, 'MAXLEN', 1024, '*', 'entry', text)
elseif is_new then
  redis.call('XADD', key, 'MAXLEN', 0, '*', 'entry', '')
end
redis.call('PEXPIRE', key, ARGV[2])
if is_new then count(key, OVERHEAD + growth, owner) else grow(growth) end
offer(true)"
);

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
        self.append_for(None, key, entry, keep)
    }

    fn append_for<'a>(
        &'a self,
        caller: Option<&'a str>,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        let arguments = move || (millis(keep), owner(caller), entry);
        self.run(move || self.counted_script(APPEND, key).arg(arguments()).take())
    }

    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> StoreFuture<'a, Option<Vec<(String, String)>>> {
        let start = after.map_or("-".into(), |cursor| format!("({cursor}"));
        let entries =
            self.run::<Option<Vec<[String; 2]>>>(move || script(READ, key).arg(&start).take());
        Box::pin(entries.map_ok(|entries| Some(entries?.into_iter().map(Into::into).collect())))
    }
}
