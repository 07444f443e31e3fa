//! A legacy session's row is a hash.

use std::collections::BTreeMap;
use std::time::Duration;

use compere_server::backend::{Sessions, StoreFuture};
use futures_util::TryFutureExt;
use redis::Cmd;

use crate::{Redis, millis, name, script};

const CREATE: &str = "
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
redis.call('PEXPIRE', KEYS[1], ARGV[1])";

const LOAD: &str = "
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return redis.call('HGETALL', KEYS[1])";

/// A bare HSET would bring back a row that has gone, and with no expiry.
const SET: &str = "
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end";

impl Sessions for Redis {
    fn create<'a>(
        &'a self,
        key: &'a str,
        row: &'a BTreeMap<String, String>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.run(script(CREATE, key).arg(millis(keep)).arg(row).take())
    }

    fn load<'a>(
        &'a self,
        key: &'a str,
        keep: Duration,
    ) -> StoreFuture<'a, Option<BTreeMap<String, String>>> {
        let row = self.run::<BTreeMap<_, _>>(script(LOAD, key).arg(millis(keep)).take());
        Box::pin(row.map_ok(|row| (!row.is_empty()).then_some(row)))
    }

    fn set<'a>(
        &'a self,
        key: &'a str,
        field: &'a str,
        value: Option<&'a str>,
    ) -> StoreFuture<'a, ()> {
        self.run(match value {
            Some(value) => script(SET, key).arg(field).arg(value).take(),
            None => Cmd::hdel(name(key), field),
        })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.run(Cmd::del(name(key)))
    }
}
