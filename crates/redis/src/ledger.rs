//! Keeps what a service stores in Redis within its budget. Each kind of key has a share of its own,
//! so that too many of one kind, such as sessions, never cost another its room.

use redis::Cmd;

use crate::{Redis, script};

/// A script on a key of that kind, which can use the functions of `ledger.lua`.
macro_rules! counted {
    ($kind:literal, $body:literal) => {
        concat!("local kind = '", $kind, "'\n", include_str!("ledger.lua"), $body)
    };
}
pub(crate) use counted;

impl Redis {
    /// The command for a `counted!` script. Its own arguments start at `ARGV[2]`.
    pub(crate) fn counted_script(&self, text: &'static str, key: &str) -> Cmd {
        script(text, key).arg(self.budget() / 4).take()
    }
}
