//! Fills in `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `$NAME`, as hosts do.

use std::collections::HashMap;
use std::path::Path;

use compere_types::excerpt;

use super::WORKSPACE;
use super::entry::Pairs;

/// What the variables of one entry stand for. A value is put in as it is: a `$` in it is not looked at
/// again.
pub(super) struct Variables<'a> {
    given: &'a HashMap<String, String>,
    /// Those of the entry's own `envFile` and `env`, as far as they have been read.
    defined: Pairs,
    is_literal: bool,
}

impl<'a> Variables<'a> {
    pub(super) fn new(given: &'a HashMap<String, String>, is_literal: bool) -> Self {
        Self { given, defined: Pairs::new(), is_literal }
    }

    pub(super) fn define(&mut self, name: String, value: String) {
        self.defined.retain(|(earlier, _)| *earlier != name);
        self.defined.push((name, value));
    }

    pub(super) fn into_defined(self) -> Pairs {
        self.defined
    }

    /// For a URL, or the value of a header or of a variable.
    pub(super) fn in_value(&self, text: &str) -> Result<String, String> {
        self.fill(text, true)
    }

    /// For a path or an argument. One with spaces may be a shell's script, whose `$NAME` is its own.
    pub(super) fn in_word(&self, text: &str) -> Result<String, String> {
        let takes_bare_names = !text.contains(char::is_whitespace);
        match text.strip_prefix("~/").filter(|_| !self.is_literal) {
            Some(rest) => self.fill(&format!("${{userHome}}/{rest}"), takes_bare_names),
            None => self.fill(text, takes_bare_names),
        }
    }

    fn fill(&self, mut text: &str, takes_bare_names: bool) -> Result<String, String> {
        if self.is_literal {
            return Ok(text.into());
        }
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once('$') {
            filled += before;
            let is_in_a_word = before.ends_with(char::is_alphanumeric);
            let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
            let (value, rest) = match braced {
                Some((inside, rest)) => (self.braced(inside)?, rest),
                None if is_in_a_word || !takes_bare_names => ("$".into(), after),
                // A password may well have a `$`, so a name with no value is only text.
                None => self.bare(after).unwrap_or(("$".into(), after)),
            };
            filled += &value;
            text = rest;
        }
        Ok(filled + text)
    }

    fn braced(&self, inside: &str) -> Result<String, String> {
        if let Some((name, default)) = inside.split_once(":-") {
            let value = self.look_up(name).filter(|value| !value.is_empty());
            return Ok(value.unwrap_or(default.into()));
        }
        self.look_up(inside).ok_or_else(|| {
            format!(
                "${{{}}} has no value. Set it in the environment, or with `Config::variable`.",
                excerpt(inside)
            )
        })
    }

    /// The value of the name that `text` starts with, and what follows that name.
    fn bare<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &text[..text.len() - rest.len()];
        if !name.starts_with(|c: char| c.is_ascii_uppercase()) {
            return None;
        }
        Some((self.look_up(name)?, rest))
    }

    fn look_up(&self, name: &str) -> Option<String> {
        if let Some(value) = self.given.get(name) {
            return Some(value.clone());
        }
        match name {
            "userHome" => std::env::home_dir()?.into_os_string().into_string().ok(),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
            "workspaceFolderBasename" => {
                Some(Path::new(self.given.get(WORKSPACE)?).file_name()?.to_str()?.into())
            }
            _ => match name.strip_prefix("env:") {
                Some(name) => std::env::var(name).ok().or_else(|| self.defined(name)),
                None => self.defined(name).or_else(|| std::env::var(name).ok()),
            },
        }
    }

    fn defined(&self, name: &str) -> Option<String> {
        self.defined.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
    }
}
