//! Replicas of the last release and of this code share one Redis, while one replaces the other.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::Rig;
use super::guests::{Guests, wait_for_bookings};
use super::replicas::Replicas;
use super::tally::Promise;
use crate::interop::{LEGACY, MODERN};
use crate::process::run;
use crate::tools;

const LAST_RELEASE: &str = "2b3d234";

pub(super) fn check(rig: &mut Rig) -> Result<()> {
    let (old, new) = (build_last_release()?, rig.programs.join("fleet-rig"));
    let mut replicas = Replicas::start(rig, &old, &["replica"], Some(rig.redis.url()))?;
    let mut guests = Guests::start(rig, &rig.nginx.url(), &[MODERN, LEGACY])?;
    let _probing = rig.nginx.probe();
    for (name, program) in [("upgrade", new), ("roll back", old)] {
        replicas.program = program;
        guests.phase(name, Promise::Unnoticed, || {
            (0..3).try_for_each(|index| {
                replicas.restart(rig, index)?;
                wait_for_bookings(150)
            })
        })?;
    }
    guests.tally()?.judge()
}

fn build_last_release() -> Result<PathBuf> {
    let folder = tools::scratch("releases").join(LAST_RELEASE);
    let archive = folder.with_extension("tar");
    fs::create_dir_all(&folder)?;
    let mut git = Command::new("git");
    run(git.current_dir(tools::root()).args(["archive", LAST_RELEASE, "--output"]).arg(&archive))?;
    run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&folder))?;
    let mut cargo = tools::cargo();
    cargo.current_dir(&folder).env("CARGO_TARGET_DIR", folder.join("target"));
    run(cargo.args([
        "build",
        "--quiet",
        "--locked",
        "-p",
        "compere-fleet-tests",
        "--bin",
        "fleet-rig",
    ]))?;
    Ok(folder.join("target/debug/fleet-rig"))
}
