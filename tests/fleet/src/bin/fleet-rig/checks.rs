//! The ways in which Redis can be set up wrongly, and the rights that the operator's page grants.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use compere_redis::Redis;
use compere_server::backend::{Bus, SpentFlows};

use crate::backend::{Admin, keeps_the_contracts};

const PAGE: &str = include_str!("../../../../../docs/operating/deploy.md");
const LONG: Duration = Duration::from_secs(60);

async fn expect_problems(url: &str, names: &[&str]) -> Result<()> {
    let problems = Redis::new(url)?.timeout(LONG).check("shop:").await?;
    let found = Vec::from_iter(problems.iter().map(|problem| problem.name));
    ensure!(found == names, "in place of {names:?}, the check found {problems:?}");
    Ok(())
}

pub(crate) async fn each_problem_is_named(url: &str, admin: &mut Admin) -> Result<()> {
    expect_problems(url, &[]).await?;
    admin.be_a_replica(expect_problems(url, &["role"])).await??;
    admin.run::<()>("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1gb").await?;
    expect_problems(url, &["eviction_policy"]).await?;
    admin.run::<()>("CONFIG SET maxmemory-policy noeviction maxmemory 500kb").await?;
    expect_problems(url, &["full"]).await?;
    admin.run::<()>("CONFIG SET maxmemory 0").await?;

    let grant = PAGE.lines().find(|line| line.starts_with("ACL SETUSER"));
    let grant = grant.context("docs/operating/deploy.md grants no rights")?;
    let url = format!("redis://NAME:PASSWORD@{}", url.split_once('@').context("no login")?.1);
    expect_problems(&url, &["login"]).await?;
    for withheld in ["-info", "-eval", "-publish", "resetkeys", "resetchannels"] {
        admin.run::<()>(&format!("{grant} {withheld}")).await?;
        expect_problems(&url, &["permissions"]).await.context(withheld)?;
    }
    admin.run::<()>(grant).await?;
    expect_problems(&url, &[]).await?;
    let user = &Redis::new(&url)?.timeout(LONG);
    keeps_the_contracts(user, user).await;
    Ok(())
}

pub(crate) async fn a_client_certificate_is_shown(
    tls_url: &str,
    folder: &Path,
    admin: &mut Admin,
) -> Result<()> {
    admin.run::<()>("CONFIG SET tls-ca-cert-file authority.pem tls-auth-clients yes").await?;
    let redis = || Redis::new(tls_url).map(|redis| redis.timeout(LONG));
    ensure!(redis()?.time().await.is_err(), "Redis asked for no certificate");
    let (chain, key) = (fs::read(folder.join("redis.pem"))?, fs::read(folder.join("redis.key"))?);
    redis()?.client_certificate(&chain, &key)?.time().await?;
    admin.run("CONFIG SET tls-auth-clients no").await
}
