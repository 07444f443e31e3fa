//! Runs the official conformance suite against both fixtures, at each revision that it covers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::process::{capture, read, serve_http};
use crate::tools::{self, Npm};

/// How the suite lists a scenario that belongs to no revision.
const EXTENSION: &str = "extension";
const ROLES: [&str; 2] = ["server", "client"];

/// One scenario at one revision.
struct Run {
    role: &'static str,
    scenario: String,
    revision: String,
}

pub(crate) fn check(prefix: &str) -> Result<()> {
    let (suite, programs) = (Npm::install("tests/fixtures/suite")?, tools::programs()?);
    let (_server, origin) = serve_http(&mut Command::new(programs.join("conformance-server")))?;
    let expected = fs::read_to_string(tools::root().join("tests/fixtures/expected-failures.txt"))?;
    let is_expected = |name: &str| {
        expected.lines().any(|line| {
            line == name || line.strip_suffix('*').is_some_and(|start| name.starts_with(start))
        })
    };

    let runs = runs(&read(suite.command("conformance").arg("list"))?);
    let (mut table, mut surprises) = (BTreeMap::<_, (usize, usize)>::new(), 0);
    for run in runs.iter().filter(|run| run.scenario.starts_with(prefix)) {
        let mut command = suite.command("conformance");
        match run.role {
            "server" => command.args(["server", "--url", &format!("{origin}/mcp")]),
            // The suite gives this to a shell, so the path travels in a variable.
            _ => command
                .args(["client", "--command", r#""$FIXTURE""#])
                .env("FIXTURE", programs.join("conformance-client")),
        };
        let outcome = run.judge(&mut command);
        let cell = table.entry((run.revision.as_str(), run.role)).or_default();
        *cell = (cell.0 + usize::from(outcome.is_ok()), cell.1 + 1);
        let label = format!("{} {} at {}", run.role, run.scenario, run.revision);
        match (outcome, is_expected(&run.scenario)) {
            (Err(fault), false) => println!("FAILED {label}: {fault:#}"),
            (Ok(()), true) => println!("PASSED {label}: take it off the expected failures"),
            _ => continue,
        }
        surprises += 1;
    }
    print_table(&table);
    ensure!(!table.is_empty(), "no scenario starts with {prefix:?}");
    ensure!(surprises == 0, "{surprises} runs did not go as expected");
    Ok(())
}

/// Runs every server scenario of `revisions` against `url`. All must pass.
pub(crate) fn check_server(url: &str, revisions: &[&str]) -> Result<()> {
    let suite = Npm::install("tests/fixtures/suite")?;
    let all = runs(&read(suite.command("conformance").arg("list"))?);
    for revision in revisions {
        let (mut passed, mut count) = (0, 0);
        for run in all.iter().filter(|run| run.role == "server" && run.revision == *revision) {
            count += 1;
            match run.judge(suite.command("conformance").args(["server", "--url", url])) {
                Ok(()) => passed += 1,
                Err(fault) => println!("FAILED {} at {revision}: {fault:#}", run.scenario),
            }
        }
        println!("{passed}/{count} server scenarios passed at {revision}");
        ensure!(count > 0 && passed == count, "some scenarios failed, or none ran");
    }
    Ok(())
}

/// Reads the suite's list, in which a scenario is `  - name [revision,revision]`.
fn runs(list: &str) -> Vec<Run> {
    let (mut runs, mut role) = (Vec::new(), None);
    for line in list.lines() {
        let scenario = line
            .trim()
            .strip_prefix("- ")
            .and_then(|rest| rest.strip_suffix(']')?.split_once(" ["));
        match (scenario, role) {
            (None, _) => {
                role = ROLES.into_iter().find(|role| line.to_lowercase().starts_with(role))
            }
            (Some((name, revisions)), Some(role)) => {
                runs.extend(revisions.split(',').map(|revision| Run {
                    role,
                    scenario: name.into(),
                    revision: revision.into(),
                }))
            }
            (Some(_), None) => {}
        }
    }
    runs
}

impl Run {
    /// Stricter than the suite: a warning does not pass, and nor does a run that checked nothing.
    fn judge(&self, command: &mut Command) -> Result<()> {
        let results =
            tools::scratch("conformance-results").join(&self.revision).join(&self.scenario);
        let _ = fs::remove_dir_all(&results);
        command.args(["--scenario", &self.scenario, "--output-dir"]).arg(&results);
        if self.revision != EXTENSION {
            command.args(["--spec-version", &self.revision]);
        }
        let output = capture(command)?;
        let log = String::from_utf8_lossy(&output.stderr);
        let checks = find_checks(&results).with_context(|| format!("it left no results\n{log}"))?;
        let faults = checks
            .iter()
            .filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
        let faults: Vec<_> = faults
            .map(|check| {
                format!("\n  {} {}: {}", check["status"], check["id"], check["errorMessage"])
            })
            .collect();
        ensure!(faults.is_empty(), "{}", faults.concat());
        // The suite adds its check of the wire format to every run, so that alone shows nothing.
        let is_own =
            |check: &&Value| !check["id"].as_str().is_some_and(|id| id.starts_with("wire-schema"));
        ensure!(
            checks.iter().filter(is_own).any(|check| check["status"] == "SUCCESS"),
            "no check really ran"
        );
        if !output.status.success() {
            bail!("the suite failed it\n{log}");
        }
        Ok(())
    }
}

fn find_checks(folder: &Path) -> Option<Vec<Value>> {
    match fs::read_to_string(folder.join("checks.json")) {
        Ok(text) => serde_json::from_str(&text).ok(),
        Err(_) => fs::read_dir(folder).ok()?.flatten().find_map(|entry| find_checks(&entry.path())),
    }
}

fn print_table(table: &BTreeMap<(&str, &str), (usize, usize)>) {
    let mut revisions: Vec<_> = table.keys().map(|(revision, _)| *revision).collect();
    revisions.dedup();
    println!(
        "{:8}{}",
        "passed",
        revisions.iter().map(|revision| format!("{revision:>12}")).collect::<String>()
    );
    for role in ROLES {
        let cell = |revision: &&str| match table.get(&(*revision, role)) {
            Some((passed, all)) => format!("{:>12}", format!("{passed}/{all}")),
            None => format!("{:>12}", "-"),
        };
        println!("{role:8}{}", revisions.iter().map(cell).collect::<String>());
    }
}
