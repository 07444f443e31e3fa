//! The process that makes the load, and the phases in which its counts are taken.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result};

use super::replicas::LEDGER;
use super::tally::{Phase, Promise, Tally};
use super::{Rig, log, scratch};
use crate::process::Running;

pub(super) struct Guests {
    orders: ChildStdin,
    reports: Lines<BufReader<ChildStdout>>,
    phases: Vec<Phase>,
    _process: Running,
}

impl Guests {
    /// Starts them with an empty ledger.
    pub(super) fn start(rig: &Rig, url: &str, eras: &[&str]) -> Result<Self> {
        fs::write(scratch(LEDGER), "")?;
        let mut command = rig.part("guests");
        command.arg(url).args(eras).stderr(log("guests")?);
        let mut process = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let (orders, reports) =
            process.0.stdin.take().zip(process.0.stdout.take()).context("it has no pipes")?;
        let reports = BufReader::new(reports).lines();
        Phase::print_heading();
        Ok(Self { orders, reports, phases: Vec::new(), _process: process })
    }

    pub(super) fn phase(
        &mut self,
        name: &'static str,
        promise: Promise,
        upset: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.turn()?;
        upset().context(name)?;
        let phase = Phase::read(name, promise, &self.turn()?)?;
        phase.print();
        self.phases.push(phase);
        Ok(())
    }

    /// Starts or ends a phase.
    fn turn(&mut self) -> Result<String> {
        writeln!(self.orders)?;
        Ok(self.reports.next().context("the guests gave up; guests.log says why")??)
    }

    pub(super) fn tally(self) -> Result<Tally> {
        let tally = Tally::new(self.phases, &fs::read_to_string(scratch(LEDGER))?);
        println!("{tally}");
        Ok(tally)
    }
}

/// Waits until `count` more tables have been booked.
pub(super) fn wait_for_bookings(count: usize) -> Result<()> {
    let booked = || fs::read_to_string(scratch(LEDGER)).map_or(0, |text| text.lines().count());
    let goal = booked() + count;
    super::wait_until("tables are booked", || booked() >= goal)
}
