//! A careless client beside a careful one, on a server with default settings. The careful one must see
//! no error, and the server must stay within twice its memory budget.
//!
//! The server is a process of its own, so that its peak is only its own.

mod careful;
mod careless;
mod server;

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::SetOnce;

use self::careful::Careful;
pub(crate) use self::careful::agreeing;
use self::careless::Way;
pub(crate) use self::server::serve;

/// The argument that makes this program the server.
pub(crate) const SERVE: &str = "serve";
const MIB: usize = 1 << 20;
const BUDGET: usize = 256 * MIB;

/// Each way of being careless goes on for at most `time`.
pub(crate) async fn check(time: Duration) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(SERVE).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut server = command.spawn()?;
    let output = BufReader::new(server.stdout.take().context("the server has no stdout")?);
    let address: SocketAddr = output.lines().next_line().await?.context("no address")?.parse()?;
    let process = server.id().context("the server has ended")?;
    let careful = Careful::connect(address).await?;

    println!("\n{:32}    sent  careful visits  MiB charged  peak MiB", "The careless client");
    let mut most_charged = 0;
    for (way, name) in Way::ALL {
        let end = SetOnce::new();
        let careless = async {
            let sent = way.go_on(address, time).await;
            end.set(())?;
            sent
        };
        let visits = async {
            let (mut visits, mut charged) = (0, 0);
            while !end.initialized() {
                charged = careful.visit().await.context("the careful client failed")?.max(charged);
                visits += 1;
            }
            anyhow::Ok((visits, charged))
        };
        let (sent, (visits, charged)) = tokio::try_join!(careless, visits).context(name)?;
        let peak = peak_memory(process)?;
        println!("{name:32}{sent:8}{visits:16}{:13}{:10}", charged / MIB, peak / MIB);
        most_charged = most_charged.max(charged);
    }
    ensure!(peak_memory(process)? <= 2 * BUDGET, "the server took more than twice its budget");
    ensure!(most_charged > BUDGET / 2, "the load never came near the budget");
    Ok(())
}

fn peak_memory(process: u32) -> Result<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<usize>()? << 10)
}
