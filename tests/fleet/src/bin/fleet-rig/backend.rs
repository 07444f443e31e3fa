//! What only a real Redis can show: the contracts, and each way of losing data or going away.
//!
//! It flushes and reconfigures the server, which must be a scratch one with a password.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use compere_ext_tasks::TaskStore;
use compere_redis::Redis;
use compere_server::backend::{Bus, SpentFlows, StoreError, contract};
use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, IntoConnectionInfo};
use tokio::time::timeout;

const LONG: Duration = Duration::from_secs(60);

pub(crate) struct Admin(MultiplexedConnection);

impl Admin {
    pub(crate) async fn run<T: FromRedisValue>(&mut self, command: &str) -> Result<T> {
        self.run_words(&command.split(' ').collect::<Vec<_>>()).await
    }

    pub(crate) async fn run_words<T: FromRedisValue>(&mut self, words: &[&str]) -> Result<T> {
        Ok(redis::cmd(words[0]).arg(&words[1..]).query_async(&mut self.0).await?)
    }
}

pub(crate) async fn check(url: &str, tls_url: &str) -> Result<()> {
    // One handle is plain and the other speaks TLS, so the contracts test both.
    let (one, other) = (&Redis::new(url)?.timeout(LONG), &Redis::new(tls_url)?.timeout(LONG));
    tokio::join!(
        contract::sessions(one, other),
        contract::bus(one, other),
        contract::streams(one, other),
        contract::spent_flows(one, other),
    );
    compere_ext_tasks::check_store(&one.tasks("shop"), &other.tasks("shop")).await;

    let config = redis::AsyncConnectionConfig::new()
        .set_response_timeout(Some(LONG))
        .set_connection_timeout(Some(LONG));
    let client = redis::Client::open(url)?;
    let admin = &mut Admin(client.get_multiplexed_async_connection_with_config(&config).await?);
    crate::formats::check(one, admin).await?;
    every_key_is_prefixed_and_expires(admin).await?;
    a_wrong_login_fails_and_keeps_its_secret(url, tls_url).await?;
    each_kind_of_loss_changes_the_epoch(one, admin).await?;
    a_full_server_says_so(one, admin).await?;
    a_closed_connection_ends_the_bus_and_is_replaced(one, admin).await?;
    a_frozen_server_ends_the_bus_and_fails_commands(url, admin).await
}

async fn every_key_is_prefixed_and_expires(admin: &mut Admin) -> Result<()> {
    let keys: Vec<String> = admin.run("KEYS *").await?;
    ensure!(keys.iter().any(|key| key.starts_with("compere:shop:task:")), "no task is stored");
    for key in keys {
        ensure!(key.starts_with("compere:"), "{key} has no prefix");
        ensure!(admin.run::<i64>(&format!("PTTL {key}")).await? != -1, "{key} never expires");
    }
    Ok(())
}

async fn a_wrong_login_fails_and_keeps_its_secret(url: &str, tls_url: &str) -> Result<()> {
    let info = url.into_connection_info()?;
    let password = info.redis_settings().password().context("the URL has no password")?;
    let wrong_password = url.replace(password, &format!("{password}x"));
    let wrong_name = tls_url.replace("127.0.0.1", "localhost");
    for (url, cause) in [(wrong_password, "WRONGPASS"), (wrong_name, "certificate")] {
        let outcome = Redis::new(&url)?.timeout(LONG).is_spent("flow").await;
        let error = outcome
            .err()
            .with_context(|| format!("it connected, and should have failed with {cause}"))?;
        let text = format!("{error} {error:?}");
        ensure!(!text.contains(password), "an error has the password");
        ensure!(text.contains(cause), "an error does not name {cause}: {text}");
    }
    Ok(())
}

async fn each_kind_of_loss_changes_the_epoch(redis: &Redis, admin: &mut Admin) -> Result<()> {
    let mut seen = vec![redis.epoch("epoch", 10 * LONG).await?];
    let mut expect_new = async |after: &str| {
        let epoch = redis.epoch("epoch", 10 * LONG).await?;
        ensure!(!seen.contains(&epoch), "the epoch is an old one after {after}");
        seen.push(epoch);
        Ok(())
    };
    admin.run::<()>("FLUSHALL").await?;
    expect_new("a flush").await?;

    // What a promotion does to a replica, with the data left in place.
    admin.run::<()>("DEBUG CHANGE-REPL-ID").await?;
    expect_new("a failover").await?;

    // This key is the first to go, and frees enough that the epoch's own stays.
    admin.run::<()>("SETRANGE ballast 16000000 x").await?;
    admin.run::<()>("EXPIRE ballast 30").await?;
    admin.run::<()>("CONFIG SET maxmemory-policy volatile-ttl maxmemory 12mb").await?;
    admin.run::<()>("CONFIG SET maxmemory-policy noeviction maxmemory 0").await?;
    ensure!(admin.run::<bool>("EXISTS compere:epoch").await?, "the wrong key was evicted");
    expect_new("an eviction").await
}

async fn a_full_server_says_so(redis: &Redis, admin: &mut Admin) -> Result<()> {
    let tasks = redis.tasks("shop");
    tasks.create("running", "working", LONG, LONG).await?;
    admin.run::<()>("CONFIG SET maxmemory 1").await?;
    let outcome = redis.spend("flow", LONG).await;
    let kept = (tasks.renew("running", LONG).await, tasks.replace("running", 0, "cancelled").await);
    admin.run::<()>("CONFIG SET maxmemory 0").await?;
    ensure!(matches!(kept, (Ok(()), Ok(true))), "a running task met {kept:?}");
    ensure!(matches!(outcome, Err(StoreError::Full("maxmemory"))), "it gave {outcome:?}");
    Ok(())
}

async fn a_closed_connection_ends_the_bus_and_is_replaced(
    redis: &Redis,
    admin: &mut Admin,
) -> Result<()> {
    let mut events = redis.subscribe(&["topic".into()]).await?;
    admin.run::<()>("CLIENT KILL TYPE normal").await?;
    admin.run::<()>("CLIENT KILL TYPE pubsub").await?;
    ensure!(timeout(LONG / 2, events.next()).await == Ok(None), "the stream did not end");
    ensure!(redis.spend("flow", LONG).await?, "a refused `spend` was recorded");
    Ok(())
}

async fn a_frozen_server_ends_the_bus_and_fails_commands(
    url: &str,
    admin: &mut Admin,
) -> Result<()> {
    let redis = Redis::new(url)?;
    let mut events = redis.subscribe(&["topic".into()]).await?;
    redis.is_spent("flow").await?;
    // Longer than the wait for a ping and then for its answer.
    admin.run::<()>("CLIENT PAUSE 7000 ALL").await?;
    let (end, outcome) = tokio::join!(timeout(LONG / 2, events.next()), redis.is_spent("flow"));
    ensure!(end == Ok(None), "the stream did not end");
    ensure!(matches!(outcome, Err(StoreError::Unavailable(_))), "it gave {outcome:?}");
    admin.run::<()>("PING").await?;
    ensure!(redis.is_spent("flow").await?, "the record is gone");
    Ok(())
}
