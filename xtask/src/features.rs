//! Lints each crate with no feature, and with each of its features alone.

use anyhow::{Context, Result};

use crate::process::run;
use crate::tools::{cargo, published};

pub(crate) fn check() -> Result<()> {
    let mut count = 0;
    for (name, features) in published()? {
        for feature in features.iter().map(String::as_str).chain([""]) {
            let mut clippy = cargo();
            clippy.args(["clippy", "--quiet", "--no-deps", "--no-default-features", "-p", &name]);
            run(clippy.args(["--features", feature, "--", "--deny", "warnings"]))
                .with_context(|| format!("{name} fails with the features [{feature}]"))?;
            count += 1;
        }
    }
    println!("{count} sets of features compile.");
    Ok(())
}
