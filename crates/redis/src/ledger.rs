//! Keeps what a service stores in Redis within its budget. Each kind of key has a share of its own,
//! so that too many of one kind, such as sessions, never cost another its room.

use redis::Cmd;

use crate::{Redis, script};

/// A script on a key of one kind, which can use the functions of `ledger.lua`.
pub(crate) struct Counted {
    pub(crate) text: &'static str,
    pub(crate) kind: Kind,
}

/// What is stored. The shares of all the kinds make up the budget.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Sessions,
    #[cfg_attr(not(feature = "tasks"), expect(dead_code, reason = "it keeps its share"))]
    Tasks,
    Spent,
    Streams,
    Notes,
}

/// Makes a [`Counted`].
macro_rules! counted {
    ($kind:ident, $body:literal) => {
        $crate::ledger::Counted {
            kind: $crate::ledger::Kind::$kind,
            text: concat!(
                "local kind = string.lower('",
                stringify!($kind),
                "')\n",
                include_str!("ledger.lua"),
                $body
            ),
        }
    };
}
pub(crate) use counted;

impl Redis {
    /// The bytes that keys of that `kind` may take.
    pub(crate) fn share(&self, kind: Kind) -> usize {
        match kind {
            Kind::Sessions | Kind::Tasks | Kind::Spent => self.budget() / 4,
            Kind::Streams | Kind::Notes => self.budget() / 8,
        }
    }

    /// The command for a script. Its own arguments start at `ARGV[2]`.
    pub(crate) fn counted_script(&self, counted: &Counted, key: &str) -> Cmd {
        script(counted.text, key).arg(self.share(counted.kind)).take()
    }
}

/// Stands for the principal with the id `caller`, which so stays out of Redis. It is empty for the
/// anonymous callers.
pub(crate) fn owner(caller: Option<&str>) -> String {
    let digest = caller.map(|id| compere_server::seal::digest(&[id.as_bytes()]));
    digest.iter().flatten().take(8).map(|byte| format!("{byte:02x}")).collect()
}
