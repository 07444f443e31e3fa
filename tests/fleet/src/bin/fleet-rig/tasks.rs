//! Tasks on a replica that is killed, and on one that is not.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use compere::Client;
use compere_ext_tasks::{Launched, TaskHandle, TaskStatus, TasksClient};

async fn connect(url: &str) -> Result<Client> {
    Ok(Client::builder("cook", "1.0").extension(TasksClient::new()).connect(url).await?)
}

/// Starts a task that never ends, and prints its id.
pub(crate) async fn start(url: &str) -> Result<()> {
    let client = connect(url).await?;
    let Launched::Task(task) = TaskHandle::start(&client, client.call_tool("simmer", ())).await?
    else {
        bail!("the call did not become a task");
    };
    println!("{}", task.id());
    Ok(())
}

pub(crate) async fn check(url: &str, lost: &str, kept: &str) -> Result<()> {
    let client = connect(url).await?;
    let [lost, kept] = [lost, kept].map(|id| TaskHandle::new(&client, id));
    let ended = tokio::time::timeout(Duration::from_secs(40), lost.wait()).await;
    let ended = ended.context("the killed replica's task is still working")?;
    let status = lost.get().await?.status;
    ensure!(status == TaskStatus::Failed, "the killed replica's task is {status:?}: {ended:?}");
    let status = kept.get().await?.status;
    ensure!(status == TaskStatus::Working, "the living replica's task is {status:?}");
    kept.cancel().await?;
    let status = kept.get().await?.status;
    ensure!(status == TaskStatus::Cancelled, "a cancelled task is {status:?}");
    Ok(())
}
