//! Builds the benchmark's programs and their peers, and measures them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::process::{capture, read, run};
use crate::tools::{cargo, outside, root, scratch, target};

pub(crate) const PEERS: &[&str] =
    &["tests/bench/peers/floor", "tests/bench/peers/rmcp", "tests/bench/peers/rmcp-client"];

pub(crate) fn speed(arguments: &[&str]) -> Result<()> {
    capture(Command::new("wrk").arg("--version"))
        .context("this needs wrk. On Debian: apt-get install wrk")?;
    eprintln!("Building in release mode, which takes some minutes the first time");
    run(cargo().args(["build", "--quiet", "--release", "-p", "compere-bench"]))?;
    for peer in PEERS {
        run(outside("build", peer).arg("--release"))?;
    }
    let mut harness = Command::new("python3");
    harness.arg("-B").arg(root().join("tests/bench/harness/bench.py")).args(arguments);
    harness.arg("--programs").arg(target().join("release"));
    harness.arg("--peers").arg(scratch("peers").join("release"));
    run(harness.arg("--chart").arg(root().join("docs/performance.svg")))
}

/// Builds a stdio-only server from nothing, on this SDK and on rmcp.
pub(crate) fn footprint() -> Result<()> {
    println!(
        "| A stdio-only server | Crates | Clean release build | Stripped |\n|---|---|---|---|"
    );
    for (name, folder, program, features) in [
        ("rmcp", "tests/bench/peers/rmcp", "peer-rmcp", ""),
        ("Compère without `validation`", "tests/bench", "bench-server", ""),
        ("Compère", "tests/bench", "bench-server", "validation"),
    ] {
        let output = scratch("footprint");
        let cargo = |action| {
            let mut command = outside(action, folder);
            command.args(["--no-default-features", "--features", features]);
            command.env("CARGO_TARGET_DIR", &output).env("CARGO_PROFILE_RELEASE_STRIP", "true");
            command
        };
        let tree = read(cargo("tree").args(["--edges", "normal,build", "--prefix", "none"]))?;
        let crates: BTreeSet<Vec<_>> =
            tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
        if output.exists() {
            fs::remove_dir_all(&output)?;
        }
        let start = Instant::now();
        run(cargo("build").args(["--release", "--bin", program]))?;
        let seconds = start.elapsed().as_secs();
        let megabytes = fs::metadata(output.join("release").join(program))?.len() as f64 / 1e6;
        println!("| {name} | {} | {seconds} s | {megabytes:.1} MB |", crates.len());
    }
    Ok(())
}
