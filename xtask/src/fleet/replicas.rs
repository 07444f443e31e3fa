//! Three processes of one program, and the ways of replacing one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Rig, log, scratch, secret};
use crate::process::{Running, listen};

pub(super) const LEDGER: &str = "ledger.txt";

pub(super) struct Replicas {
    /// What the next replica to start gets as `COMPERE_KEYS`.
    pub(super) keys: String,
    pub(super) program: PathBuf,
    arguments: &'static [&'static str],
    redis_url: Option<String>,
    processes: [Option<Running>; 3],
}

impl Replicas {
    pub(super) fn start(
        rig: &Rig,
        program: impl AsRef<Path>,
        arguments: &'static [&'static str],
        redis_url: Option<String>,
    ) -> Result<Self> {
        let (program, processes) = (rig.programs.join(program), Default::default());
        let mut replicas = Self { keys: secret()?, program, arguments, redis_url, processes };
        (0..3).try_for_each(|index| replicas.spawn(rig, index))?;
        rig.addresses.iter().try_for_each(|address| rig.nginx.wait_for(address))?;
        Ok(replicas)
    }

    pub(super) fn restart_in_turn(&mut self, rig: &Rig) -> Result<()> {
        (0..3).try_for_each(|index| self.restart(rig, index))
    }

    /// Stops one with SIGTERM, and waits until its successor gets requests.
    pub(super) fn restart(&mut self, rig: &Rig, index: usize) -> Result<()> {
        self.processes[index].take().context("the replica is not running")?.terminate()?;
        self.revive(rig, index)
    }

    pub(super) fn kill(&mut self, index: usize) {
        self.processes[index] = None;
    }

    pub(super) fn revive(&mut self, rig: &Rig, index: usize) -> Result<()> {
        self.spawn(rig, index)?;
        rig.nginx.wait_for(&rig.addresses[index])
    }

    fn spawn(&mut self, rig: &Rig, index: usize) -> Result<()> {
        let (mut command, address) = (Command::new(&self.program), &rig.addresses[index]);
        command.args(self.arguments).args(["--http", address]);
        command.env("COMPERE_KEYS", &self.keys).env("LEDGER", scratch(LEDGER));
        match &self.redis_url {
            Some(url) => command.env("COMPERE_REDIS_URL", url),
            None => command.env_remove("COMPERE_REDIS_URL"),
        };
        command.stderr(log(&format!("replica-{index}"))?);
        self.processes[index] = Some(listen(&mut command, address)?);
        Ok(())
    }
}
