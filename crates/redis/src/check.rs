//! Finds what is wrong with how Redis is set up, before a user's request does.

use std::collections::BTreeMap;
use std::time::Duration;

use compere_server::backend::{Bus, Problem, Sessions, SpentFlows, StoreError, Streams};

use crate::Redis;
use crate::connection::Failure;

/// The rights that a user of Redis needs, as `ACL SETUSER` takes them. docs/operating/deploy.md has them too.
const RIGHTS: &str = "~compere:* &compere:* +@all -@dangerous +info";
/// How long the keys of a check are kept.
const BRIEFLY: Duration = Duration::from_millis(1);

impl Redis {
    pub(crate) async fn problems(&self, key_prefix: &str) -> Result<Vec<Problem>, StoreError> {
        let mut problems = Vec::new();
        let mut is_full = false;
        match self.try_everything(key_prefix).await {
            Ok(()) => {}
            Err(StoreError::Full(setting)) => is_full = setting == "maxmemory",
            Err(error) => match Failure::of(&error) {
                Some(failure) if failure.is_denied() => {
                    let advice = format!(
                        "Redis does not let this user do all that is needed ({failure}). Run: ACL \
                         SETUSER NAME on >PASSWORD {RIGHTS}"
                    );
                    return Ok(vec![Problem::new("permissions", advice)]);
                }
                Some(failure) if failure.is_of_login() => {
                    let advice = format!(
                        "The login was refused ({failure}). Correct the user and the password in \
                         the URL, with any `@`, `/` or `%` in them percent-encoded."
                    );
                    return Ok(vec![Problem::new("login", advice)]);
                }
                Some(failure) if failure.is_read_only() => {
                    let advice =
                        "Redis is a replica, and takes no writes. Name the primary in the URL.";
                    return Ok(vec![Problem::new("role", advice)]);
                }
                _ => return Err(error),
            },
        }
        let info = self.info().await?;
        if let Some((host, port)) = self.followed_primary() {
            let advice = format!(
                "Redis at {} is a replica, so its primary at {host}:{port} is used. That works only \
                 while both are up. Name the primary in the URL.",
                self.address
            );
            problems.push(Problem::new("role", advice));
        }
        let (used, most) = (info.number("used_memory"), info.number("maxmemory"));
        let policy = info.text("maxmemory_policy");
        if most > 0 && policy != "noeviction" {
            let advice = format!(
                "Redis has the policy {policy}, so it may evict sessions, tasks and the records of \
                 confirmations. Run: CONFIG SET maxmemory-policy noeviction"
            );
            problems.push(Problem::new("eviction_policy", advice));
        }
        if is_full || most > 0 && used > most / 10 * 9 {
            let advice = format!(
                "Redis has used {used} of its {most} bytes, and refuses confirmations and new \
                 sessions when it is full. Raise its `maxmemory`, or move other data out."
            );
            problems.push(Problem::new("full", advice));
        }
        Ok(problems)
    }

    /// Uses each kind of command once.
    async fn try_everything(&self, key_prefix: &str) -> Result<(), StoreError> {
        let random = u64::from_be_bytes(compere_server::seal::random());
        let key = |kind: &str| format!("{key_prefix}check:{kind}-{random:x}");
        self.publish(&key("topic"), "").await?;
        self.info().await?;
        self.create(&key("row"), &BTreeMap::from([("check".into(), String::new())]), BRIEFLY)
            .await?;
        self.append(&key("log"), None, BRIEFLY).await?;
        self.set_note(None, &key("note"), "", BRIEFLY).await?;
        self.time().await.map(drop)
    }
}
