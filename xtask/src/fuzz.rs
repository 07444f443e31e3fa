//! Runs the checks of `tests/fuzz` under libFuzzer.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::run;
use crate::tools::{cargo, root, scratch};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";

pub(crate) fn check(seconds: &str, only: Option<&str>) -> Result<()> {
    let (folder, output) = (root().join("tests/fuzz"), scratch("fuzz"));
    let mut names: Vec<_> = (fs::read_dir(folder.join("seeds"))?)
        .map(|seed| Ok(seed?.file_name().to_string_lossy().into_owned()))
        .collect::<Result<_>>()?;
    names.sort();
    ensure!(only.is_none_or(|only| names.iter().any(|it| it == only)), "name one of {names:?}");
    let install = ["install", "--quiet", "--locked", "--debug", CARGO_FUZZ, "--root"];
    run(cargo().args(install).arg(&output))?;

    for name in names.iter().filter(|name| only.is_none_or(|only| only == *name)) {
        let corpus = output.join("corpus").join(name);
        fs::create_dir_all(&corpus)?;
        let seed = fs::read_to_string(folder.join("seeds").join(name))?;
        for (index, input) in seed.lines().chain([&*seed]).enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), input)?;
        }
        let mut fuzz = Command::new(output.join("bin/cargo-fuzz"));
        // No crate has `unsafe`, and without a sanitizer this runs on stable Rust.
        fuzz.args(["run", "--sanitizer=none", "--features=libfuzzer", "--fuzz-dir"]).arg(&folder);
        fuzz.arg("--target-dir").arg(&output).arg("fuzz").arg(&corpus);
        fuzz.args(["--", "-timeout=5", "-rss_limit_mb=1024", "-max_len=8192", "-verbosity=0"]);
        fuzz.args(["-print_final_stats=1", "-print_funcs=0"]);
        fuzz.arg(format!("-max_total_time={seconds}"));
        fuzz.env("CHECK", name).env("CARGO_PROFILE_RELEASE_LTO", "off").current_dir(root());
        println!("== {name}");
        run(&mut fuzz).with_context(|| format!("the check `{name}` failed"))?;
    }
    Ok(())
}
