//! Why a config file cannot be read.

use std::fmt;
use std::path::{Path, PathBuf};

/// Why a config file cannot be read. It never quotes a value, since those hold keys.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl ConfigError {
    /// The line of the fault, counted from 1, if the file could be opened.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong, without the file's name and the line.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// A fault at byte `offset` of `text`.
    pub(super) fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self { path: None, line: Some(line), cause: cause.into() }
    }

    /// Text that does not parse. A parser's own words seldom name the two usual causes.
    pub(super) fn syntax(text: &str, offset: usize, parser_says: &str) -> Self {
        let mut error = Self::at(text, offset, parser_says);
        let line = text.lines().nth(error.line.unwrap_or(1) - 1).unwrap_or_default();
        if line.replace(r"\\", "").contains(r":\") {
            error.cause = SINGLE_BACKSLASH.into();
        } else if line.contains(['“', '”', '‘', '’', '„']) {
            error.cause = "it has curly quotes, as a word processor writes them. Use \"".into();
        }
        error
    }

    pub(super) fn unreadable(error: &std::io::Error) -> Self {
        Self { path: None, line: None, cause: describe(error) }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

pub(super) const SINGLE_BACKSLASH: &str =
    r"a path has single backslashes. Double each one, as in C:\\Users, or write / in its place";

/// Why a text file could not be read.
pub(super) fn describe(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::InvalidData => "it is not UTF-8. Save it as UTF-8".into(),
        _ => error.to_string(),
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cannot read the config")?;
        if let Some(path) = &self.path {
            write!(f, " {}", path.display())?;
        }
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl fmt::Debug for ConfigError {
    // A `main` that returns this prints it with `Debug`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
