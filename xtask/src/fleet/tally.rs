//! Sets what the guests were told against what the replicas wrote down.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::interop::MODERN;

/// What must hold during an upset. Each includes those before it.
#[derive(Default, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Promise {
    /// No table is booked twice.
    #[default]
    AtMostOnce,
    /// Each booking that the user agreed to is made, and is reported as made.
    ExactlyOnce,
    /// No call fails.
    Unnoticed,
}

/// What the guests saw during one upset.
#[derive(Default)]
pub(super) struct Phase {
    name: &'static str,
    promise: Promise,
    confirmed: Vec<String>,
    /// How many of those were by modern clients.
    modern: usize,
    repeated: u64,
    refused: u64,
    unreported: u64,
    errors: BTreeMap<String, u64>,
    hanging: u64,
}

impl Phase {
    pub(super) fn read(name: &'static str, promise: Promise, report: &str) -> Result<Self> {
        let number = |value: &Value| value.as_u64().context("a count is missing");
        let mut phase = Self { name, promise, ..Self::default() };
        for guest in serde_json::from_str::<Vec<Value>>(report)? {
            let tables: Vec<String> = serde_json::from_value(guest["confirmed"].clone())?;
            phase.modern += if guest["era"] == MODERN { tables.len() } else { 0 };
            phase.confirmed.extend(tables);
            phase.repeated += number(&guest["repeated"])?;
            phase.unreported += number(&guest["unreported"])?;
            phase.refused += number(&guest["refused"])?;
            phase.hanging += number(&guest["hanging"])?;
            for (text, count) in guest["errors"].as_object().context("the errors are missing")? {
                *phase.errors.entry(text.clone()).or_default() += number(count)?;
            }
        }
        Ok(phase)
    }

    pub(super) fn print_heading() {
        println!("{:22}  modern  legacy  resent  refused  unreported  errors  hanging", "");
    }

    pub(super) fn print(&self) {
        let Self { name, modern, repeated, refused, unreported, hanging, .. } = self;
        let (legacy, errors) = (self.confirmed.len() - modern, self.errors.values().sum::<u64>());
        println!(
            "{name:22}{modern:8}{legacy:8}{repeated:8}{refused:9}{unreported:12}{errors:8}{hanging:9}"
        );
        for (text, count) in &self.errors {
            println!("{count:8} x {:.150}", text.replace(['\r', '\n'], " "));
        }
    }
}

pub(super) struct Tally {
    phases: Vec<Phase>,
    booked: usize,
    pub(super) twice: usize,
    missing: usize,
}

impl Tally {
    /// `ledger` has a line for each time that the tool's body ran.
    pub(super) fn new(phases: Vec<Phase>, ledger: &str) -> Self {
        let mut runs = BTreeMap::<_, usize>::new();
        ledger.lines().for_each(|table| *runs.entry(table).or_default() += 1);
        let confirmed = phases.iter().flat_map(|phase| &phase.confirmed);
        let missing = confirmed.filter(|table| !runs.contains_key(table.as_str())).count();
        let twice = runs.values().filter(|count| **count > 1).count();
        Self { phases, booked: runs.len(), twice, missing }
    }

    pub(super) fn judge(&self) -> Result<()> {
        ensure!(self.twice == 0, "a table was booked twice");
        ensure!(self.missing == 0, "a confirmed booking is missing");
        for Phase { name, promise, repeated, unreported, errors, hanging, .. } in &self.phases {
            ensure!(*hanging == 0, "{name}: a call was left hanging");
            ensure!(
                *promise < Promise::ExactlyOnce || *unreported == 0,
                "{name}: a consent was lost"
            );
            ensure!(*promise < Promise::Unnoticed || errors.is_empty(), "{name}: a call failed");
            ensure!(*repeated > 0, "{name}: no resent round got the first result");
        }
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { booked, twice, missing, .. } = self;
        write!(f, "{booked} tables booked, {twice} of them twice, {missing} confirmed but missing.")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_count_can_fail_the_run() {
        for (ledger, key, value, fault) in [
            ("a\nunconfirmed\n", "hanging", json!(0), ""),
            ("a\na\n", "hanging", json!(0), "a table was booked twice"),
            ("b\n", "hanging", json!(0), "a confirmed booking is missing"),
            ("a\n", "hanging", json!(1), "calm: a call was left hanging"),
            ("a\n", "errors", json!({ "502": 1 }), "calm: a call failed"),
            ("a\n", "unreported", json!(1), "calm: a consent was lost"),
            ("a\n", "repeated", json!(0), "calm: no resent round got the first result"),
        ] {
            let mut guest = json!({
                "confirmed": ["a"], "repeated": 1, "refused": 0, "unreported": 0, "errors": {}, "hanging": 0
            });
            guest[key] = value;
            let phase =
                Phase::read("calm", Promise::Unnoticed, &json!([guest]).to_string()).unwrap();
            let verdict = Tally::new(vec![phase], ledger).judge();
            assert_eq!(verdict.err().map(|error| error.to_string()).unwrap_or_default(), fault);
        }
    }
}
