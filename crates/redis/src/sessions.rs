//! A legacy session's row is a hash.

use std::collections::BTreeMap;
use std::time::Duration;

use compere_server::backend::{Sessions, StoreFuture};
use futures_util::TryFutureExt;

use crate::ledger::{Counted, counted};
use crate::{Redis, millis};

const CREATE: &Counted = &counted!(
    Sessions,
    "
local size = OVERHEAD
for index = 4, #ARGV do size = size + #ARGV[index] end
if not make_room(size) then return FULL end
redis.call('HSET', key, unpack(ARGV, 4))
redis.call('PEXPIRE', key, ARGV[2])
count(key, size, ARGV[3])
offer(false)"
);

const LOAD: &Counted = &counted!(
    Sessions,
    "
if redis.call('PEXPIRE', key, ARGV[2]) == 1 then offer(true) end
return redis.call('HGETALL', key)"
);

/// A bare HSET would bring back a row that has gone, and with no expiry.
const SET: &Counted = &counted!(
    Sessions,
    "
local field, value = ARGV[2], ARGV[3]
local function size(text) return text and 64 + #field + #text or 0 end
local growth = size(value) - size(redis.call('HGET', key, field))
if not make_room(growth) then return FULL end
if redis.call('EXISTS', key) == 0 then return end
if value then redis.call('HSET', key, field, value) else redis.call('HDEL', key, field) end
grow(growth)"
);

const REMOVE: &Counted = &counted!(Sessions, "redis.call('DEL', key) count(key, 0)");

impl Sessions for Redis {
    fn create<'a>(
        &'a self,
        key: &'a str,
        row: &'a BTreeMap<String, String>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        let owner = row.get("owner").map_or("", String::as_str);
        self.run(move || self.counted_script(CREATE, key).arg((millis(keep), owner, row)).take())
    }

    fn load<'a>(
        &'a self,
        key: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, Option<BTreeMap<String, String>>> {
        let row = self
            .run::<BTreeMap<_, _>>(move || self.counted_script(LOAD, key).arg(millis(keep)).take());
        Box::pin(row.map_ok(|row| (!row.is_empty()).then_some(row)))
    }

    fn set<'a>(
        &'a self,
        key: &'a str,
        field: &'a str,
        value: Option<&'a str>,
    ) -> StoreFuture<'a, ()> {
        self.run(move || self.counted_script(SET, key).arg(field).arg(value).take())
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.run(move || self.counted_script(REMOVE, key))
    }
}
