//! Books tables without a break, while replicas, keys and Redis are replaced.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::nginx::ready;
use super::replicas::{LEDGER, Replicas};
use super::tally::{Phase, Tally};
use super::{Rig, log, scratch, secret, wait_until};
use crate::interop::{LEGACY, MODERN};
use crate::process::{Running, read};

const PROBE_EVERY: Duration = Duration::from_millis(25);
const OUTAGE: Duration = Duration::from_secs(2);

pub(super) fn check(rig: &mut Rig) -> Result<()> {
    control(rig)?;
    let mut replicas = Replicas::start(rig, "fleet-rig", &["replica"], Some(rig.redis.url()))?;
    let mut guests = Guests::start(rig, &[MODERN, LEGACY])?;
    let _probing = probe(rig.nginx.address.clone());
    Phase::print_heading();

    guests.phase("restart each replica", false, || replicas.restart_in_turn(rig))?;
    guests.phase("kill one replica", true, || {
        let start_task = |index: usize| {
            let url = format!("http://{}/mcp", rig.addresses[index]);
            anyhow::Ok(read(rig.part("start-task").arg(url))?.trim().to_owned())
        };
        let (kept, lost) = (start_task(1)?, start_task(0)?);
        replicas.kill(0);
        read(rig.part("check-tasks").args([rig.nginx.url(), lost, kept]))?;
        replicas.revive(rig, 0)
    })?;
    guests.phase("rotate the key", false, || {
        let (old, new) = (replicas.keys.clone(), secret()?);
        [format!("{old},{new}"), format!("{new},{old}"), new].into_iter().try_for_each(|keys| {
            replicas.keys = keys;
            replicas.restart_in_turn(rig)
        })
    })?;
    guests.phase("restart Redis, empty", true, || restart_redis(rig))?;
    // From before the phase's first bookings, so Redis comes back with their flows unspent.
    rig.redis.snapshot()?;
    guests.phase("restart Redis, stale", true, || restart_redis(rig))?;

    let tally = guests.tally()?;
    println!("{tally}\nThe killed replica's task failed, and another's went on.");
    tally.judge()
}

/// Keys alone do not stop a second replica from running a resent round. If the same count does not
/// show that, its zero below would mean nothing.
fn control(rig: &Rig) -> Result<()> {
    let _replicas = Replicas::start(rig, "fleet-rig", &["replica"], None)?;
    let mut guests = Guests::start(rig, &[MODERN])?;
    let booked = || fs::read_to_string(scratch(LEDGER)).map_or(0, |text| text.lines().count());
    let phase =
        guests.during("control", true, || wait_until("tables are booked", || booked() > 30))?;
    guests.phases.push(phase);
    let tally = guests.tally()?;
    println!("As a control, with keys but no Redis: {tally}");
    ensure!(tally.twice > 0 && tally.judge().is_err(), "the control booked nothing twice");
    Ok(fs::remove_file(scratch(LEDGER))?)
}

fn restart_redis(rig: &mut Rig) -> Result<()> {
    let all_say = |addresses: &[String], state: &str| {
        let body = format!(r#"{{"ready":true,"backend":"{state}"}}"#);
        wait_until(&format!("each replica says {body}"), || {
            addresses.iter().all(|address| ready(address).is_ok_and(|text| text.ends_with(&body)))
        })
    };
    rig.redis.kill();
    all_say(&rig.addresses, "down")?;
    std::thread::sleep(OUTAGE);
    rig.redis.revive()?;
    all_say(&rig.addresses, "up")
}

/// Asks for `/ready` through nginx, as the operator's page says to, until the result is dropped.
fn probe(address: String) -> mpsc::Sender<()> {
    let (sender, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        while dropped.recv_timeout(PROBE_EVERY) == Err(RecvTimeoutError::Timeout) {
            let _ = ready(&address);
        }
    });
    sender
}

/// The process that makes the load.
struct Guests {
    orders: ChildStdin,
    reports: Lines<BufReader<ChildStdout>>,
    phases: Vec<Phase>,
    _process: Running,
}

impl Guests {
    fn start(rig: &Rig, eras: &[&str]) -> Result<Self> {
        let mut command = rig.part("guests");
        command.arg(rig.nginx.url()).args(eras).stderr(log("guests")?);
        let mut process = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let (orders, reports) =
            process.0.stdin.take().zip(process.0.stdout.take()).context("it has no pipes")?;
        let reports = BufReader::new(reports).lines();
        Ok(Self { orders, reports, phases: Vec::new(), _process: process })
    }

    fn phase(
        &mut self,
        name: &'static str,
        may_fail: bool,
        upset: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let phase = self.during(name, may_fail, upset)?;
        phase.print();
        self.phases.push(phase);
        Ok(())
    }

    fn during(
        &mut self,
        name: &'static str,
        may_fail: bool,
        upset: impl FnOnce() -> Result<()>,
    ) -> Result<Phase> {
        self.turn()?;
        upset().context(name)?;
        Phase::read(name, may_fail, &self.turn()?)
    }

    /// Starts or ends a phase.
    fn turn(&mut self) -> Result<String> {
        writeln!(self.orders)?;
        Ok(self.reports.next().context("the guests gave up; guests.log says why")??)
    }

    fn tally(self) -> Result<Tally> {
        Ok(Tally::new(self.phases, &fs::read_to_string(scratch(LEDGER))?))
    }
}
