//! Runs a mix of good and bad peers on loopback, then checks that nothing is left of them.
//!
//! Server and clients share this process, so a leak on either side shows. `crowd` then sets a careless
//! client beside a careful one, on a server of their own.

mod crowd;
mod deaf;
mod relay;
mod server;
mod visit;

use std::alloc::System;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cap::Cap;
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::server::Site;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 1 << 30);
static TALLY: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

const VISITORS: usize = 8;
const WARM_UP: Duration = Duration::from_secs(8);
/// Tables keep their capacity, and what expires is dropped at the next use. This does not grow with
/// the length of a run, so a longer one finds a smaller leak.
const HEAP_SLACK: usize = 512 << 10;
/// What the records of the confirmations in `Site::let_go` take.
const BUDGET_SLACK: usize = 32 << 10;

fn count(what: &'static str) {
    *TALLY.lock().unwrap().entry(what).or_default() += 1;
}

#[derive(Debug, Clone, Copy)]
struct Level {
    tasks: usize,
    files: usize,
    heap: usize,
}

impl Level {
    fn now() -> Result<Self> {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let files = std::fs::read_dir("/proc/self/fd").context("this needs Linux")?.count();
        Ok(Self { tasks, files, heap: HEAP.allocated() })
    }

    /// Waits for tasks and files to come back to this level, and for the server to hold nothing.
    async fn regained(self, site: &Site) -> Result<Self> {
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            sleep(Duration::from_millis(200)).await;
            let held = site.let_go().await?;
            let level = Self::now()?;
            if level.tasks <= self.tasks && level.files <= self.files && held < BUDGET_SLACK {
                return Ok(level);
            }
            ensure!(
                Instant::now() < deadline,
                "it stays at {level:?}, above {self:?}, with {held} bytes of the budget"
            );
        }
    }
}

async fn load(site: &Site, time: Duration, rng: &mut Rng) -> Result<()> {
    let (deadline, mut visitors) = (Instant::now() + time, JoinSet::new());
    for index in 0..=VISITORS {
        let (site, mut rng) = (site.clone(), rng.fork());
        visitors.spawn(async move {
            while Instant::now() < deadline {
                match index {
                    VISITORS => deaf::visit(&site).await?,
                    _ => visit::visit(&site, &mut rng).await?,
                }
            }
            anyhow::Ok(())
        });
    }
    while let Some(ended) = visitors.join_next().await {
        ended??;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = std::env::args().nth(1);
    if argument.as_deref() == Some(crowd::SERVE) {
        return crowd::serve().await;
    }
    let seconds = argument.map_or(Ok(120), |text| text.parse());
    let time = Duration::from_secs(seconds.context("usage: soak [SECONDS]")?);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some(server::MEANT) {
            report(panic);
            std::process::exit(1);
        }
    }));

    let (site, mut rng) = (Site::start().await?, Rng::with_seed(1));
    let mut idle = Level::now()?;
    // The first session starts the one task that drops those which have expired.
    idle.tasks += 1;
    load(&site, WARM_UP, &mut rng).await?;
    let warm = idle.regained(&site).await?;
    load(&site, time, &mut rng).await?;
    let end = idle.regained(&site).await?;

    for (what, count) in TALLY.lock().unwrap().iter() {
        println!("{count:>9} {what}");
    }
    for (when, Level { tasks, files, heap }) in [("Idle", idle), ("Warm", warm), ("End", end)] {
        println!("{when:>9} {tasks} tasks, {files} file descriptors, {} KiB of heap", heap >> 10);
    }
    ensure!(end.heap <= warm.heap + HEAP_SLACK, "the heap grew");
    crowd::check(time / 3).await
}
