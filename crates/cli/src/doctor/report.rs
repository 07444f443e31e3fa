//! What the checks found, and how that is printed.

use compere_types::{Implementation, ProtocolVersion};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::terminal::{Out, Style, brief};

/// Findings of one check that are printed. The JSON has them all.
const MOST_SHOWN: usize = 10;
const MARGIN: &str = "\n                  ";

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) server: Option<Implementation>,
    /// Those that work, the newest first.
    pub(super) revisions: Vec<ProtocolVersion>,
    findings: Vec<Finding>,
}

#[derive(Serialize, PartialEq)]
struct Finding {
    level: Level,
    check: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'static str>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    /// Some hosts will have trouble.
    Warn,
    Fail,
}

impl Report {
    /// Notes that `check` went well, unless it has found something.
    pub(super) fn pass(&mut self, check: &'static str, message: impl Into<String>) {
        if self.findings.iter().all(|finding| finding.check != check) {
            let message = message.into();
            self.findings.push(Finding { level: Level::Ok, check, message, fix: None });
        }
    }

    pub(super) fn fail(
        &mut self,
        check: &'static str,
        message: impl Into<String>,
        fix: &'static str,
    ) {
        self.add(Level::Fail, check, message, fix);
    }

    pub(super) fn add(
        &mut self,
        level: Level,
        check: &'static str,
        message: impl Into<String>,
        fix: &'static str,
    ) {
        let finding = Finding { level, check, message: message.into(), fix: Some(fix) };
        // One cause, such as a child that dies, shows in several checks that run one after another.
        if !self.findings.iter().rev().take(MOST_SHOWN).any(|other| *other == finding) {
            self.findings.push(finding);
        }
    }

    pub(super) fn show(&self, out: Out, is_strict: bool) -> Outcome {
        let count = |level| self.findings.iter().filter(|it| it.level == level).count();
        if out.is_json {
            out.json(self)?;
        } else {
            if let Some(server) = &self.server {
                out.styled(
                    Style::Bold,
                    &brief(&format!("{} {}", server.name, server.version)),
                    "",
                )?;
            }
            for run in self.findings.chunk_by(|a, b| (a.check, a.level) == (b.check, b.level)) {
                run.iter().take(MOST_SHOWN).try_for_each(|finding| finding.show(out))?;
                if let more @ 1.. = run.len().saturating_sub(MOST_SHOWN) {
                    out.line(&format!("{}and {more} more: see --json", &MARGIN[1..]))?;
                }
            }
            let failed = count(Level::Fail);
            let warned = count(Level::Warn);
            out.line(&format!("{}, {}", counted(failed, "failure"), counted(warned, "warning")))?;
        }
        let has_failed = count(Level::Fail) > 0 || is_strict && count(Level::Warn) > 0;
        if has_failed { Err(Failure::SHOWN) } else { Ok(()) }
    }
}

impl Finding {
    fn show(&self, out: Out) -> Outcome {
        let (style, word) = match self.level {
            Level::Ok => (Style::Green, "ok  "),
            Level::Warn => (Style::Yellow, "warn"),
            Level::Fail => (Style::Red, "FAIL"),
        };
        let mut text = format!("  {:<12}{}", self.check, self.message.replace('\n', MARGIN));
        text.extend(self.fix.map(|fix| format!("{MARGIN}Fix: {fix}")));
        out.styled(style, word, &text)
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
