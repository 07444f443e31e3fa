//! The repository's own commands. Run `cargo xtask` for the list.

mod bench;
mod conformance;
mod fleet;
mod graph;
mod interop;
mod lint;
mod process;
mod tools;

use anyhow::{Result, bail};

use crate::process::run;

const USAGE: &str = "usage: cargo xtask COMMAND

  conformance [PREFIX]  run the official suite against the fixtures, or the scenarios that start so
  interop [TEXT]        run the other SDKs against this one, or the pairings that mention TEXT
  fleet [STAGE]         run three replicas behind nginx and on Redis, and upset each in turn
  vectors DIR           check against the specification's schemas and examples, and RFC 6570's vectors
  bench [PREFIX..]      measure speed and memory against rmcp, or only the workloads that start so
  footprint             measure the build time, crate count and size of a small server
  graph                 check which crate depends on what
  lint                  lint and type-check the helpers that are not part of the workspace";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["conformance", filter @ ..] => conformance::check(filter.first().unwrap_or(&"")),
        ["interop", filter @ ..] => interop::check(filter.first().unwrap_or(&"")),
        ["vectors", folder] => {
            run(std::process::Command::new(tools::programs()?.join("vectors")).arg(folder))
        }
        ["bench", rest @ ..] => bench::speed(rest),
        ["footprint"] => bench::footprint(),
        ["fleet", filter @ ..] => fleet::check(filter.first().unwrap_or(&"")),
        ["graph"] => graph::check(),
        ["lint"] => lint::check(),
        _ => bail!("{USAGE}"),
    }
}
