//! The environment variables that a manifest has a host ask its user for.

use clap::Args;

use crate::failure::{Failure, Outcome};
use crate::install::{has_secret, is_secret_name};
use crate::terminal::warn;

/// These take two words, and not `NAME=TEXT`, which looks as if it wanted the value.
#[derive(Args)]
pub(super) struct Settings {
    /// A variable that the host asks its user for, and what it is for
    #[arg(long = "setting", num_args = 2, value_names = ["NAME", "DESCRIPTION"])]
    plain: Vec<String>,
    /// The same, for one that the host must keep secret
    #[arg(long, num_args = 2, value_names = ["NAME", "DESCRIPTION"])]
    secret: Vec<String>,
    /// One of those that the user may leave empty
    #[arg(long, value_name = "NAME")]
    optional: Vec<String>,
}

pub(super) struct Setting<'a> {
    pub(super) name: &'a str,
    pub(super) description: &'a str,
    pub(super) is_secret: bool,
    pub(super) is_required: bool,
}

impl Settings {
    pub(super) fn all(&self) -> Outcome<Vec<Setting<'_>>> {
        let mut all: Vec<Setting<'_>> = Vec::new();
        for (words, is_secret) in [(&self.plain, false), (&self.secret, true)] {
            for [name, description] in words.as_chunks().0 {
                let setting = Setting {
                    name,
                    description,
                    is_secret,
                    is_required: !self.optional.contains(name),
                };
                setting.check()?;
                if all.iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
                    return Err(Failure::usage(format!("{name} is named twice. Name it once.")));
                }
                all.push(setting);
            }
        }
        if self.optional.iter().any(|name| all.iter().all(|setting| setting.name != name)) {
            return Err(Failure::usage(
                "--optional takes a name that a --setting or a --secret has.",
            ));
        }
        Ok(all)
    }
}

impl Setting<'_> {
    /// No message here quotes what may be a value.
    fn check(&self) -> Outcome {
        let Self { name, description, .. } = *self;
        let is_a_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_a_name || description.trim().is_empty() {
            return Err(Failure::usage(
                "--setting and --secret take a name and then a description, as in --secret API_KEY 'Your key'.",
            ));
        }
        let is_its_value =
            self.is_secret && std::env::var(name).is_ok_and(|value| value == description);
        if is_its_value || description.split_whitespace().any(has_secret) {
            return Err(Failure::usage(format!(
                "The description of {name} seems to hold a secret, and a manifest is published. Say what \
                 it is for. To give the server its value, add --env {name}."
            )));
        }
        if !self.is_secret && is_secret_name(name) {
            warn(&format!(
                "Hosts will show {name} in clear. If it is a secret, name it with --secret."
            ));
        }
        Ok(())
    }
}
