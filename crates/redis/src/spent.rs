//! A spent flow is a key. The epoch tells when Redis may have lost some.

use std::time::Duration;

use compere_server::SpentFlows;
use compere_server::backend::StoreFuture;
use redis::Cmd;

use crate::{Redis, millis, name, script};

/// A flush removes the epoch with the rest. Other losses can leave it: a restart from an old
/// snapshot, a failover to a replica that lagged, an eviction. Each changes one of these three
/// figures, so the epoch is stored with them, and replaced when they differ.
const EPOCH: &str = r"
local function info(section, field)
  return assert(string.match(redis.call('INFO', section), '\n' .. field .. ':(%w+)'))
end
local history = info('server', 'run_id') .. ' ' .. info('replication', 'master_replid')
  .. ' ' .. info('stats', 'evicted_keys')
local epoch, seen = string.match(redis.call('GET', KEYS[1]) or '', '^1 (%w+) (.*)$')
if seen ~= history then
  epoch = ARGV[2]
  redis.call('SET', KEYS[1], '1 ' .. epoch .. ' ' .. history, 'PX', ARGV[1])
elseif redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[1])
end
return epoch";

/// The value of a spent flow's key: its format version, and nothing more.
const SPENT: &str = "1";

impl SpentFlows for Redis {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        self.run(redis::cmd("SET").arg((name(key), SPENT, "NX", "PX", millis(keep))).take())
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        self.run(Cmd::exists(name(key)))
    }

    fn epoch<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, String> {
        let fresh = format!("{:032x}", u128::from_be_bytes(compere_server::seal::random()));
        self.run(script(EPOCH, key).arg(millis(keep)).arg(fresh).take())
    }
}
