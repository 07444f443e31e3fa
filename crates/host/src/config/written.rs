//! A server as its file describes it, before variables and relative paths have a meaning.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::entry::{Launch, Pairs, ServerEntry};
use super::env_file;
use super::tool_names::ToolNames;
use super::variables::Variables;

/// Each server of a file, by its name. A mistake in one entry is its own error, and costs no other.
pub(super) type Servers = Vec<(String, Result<Written, String>)>;

#[derive(Clone)]
pub(super) struct Written {
    pub(super) address: Address,
    pub(super) env: Pairs,
    pub(super) env_file: Option<String>,
    pub(super) tools: ToolNames,
    /// Whether `$` is only a character in this kind of file.
    pub(super) is_literal: bool,
}

#[derive(Clone)]
pub(super) enum Address {
    Command { program: String, arguments: Vec<String>, directory: Option<String> },
    Url { url: String, headers: Pairs, is_old_sse: bool },
}

impl Written {
    /// `project` is the folder that relative paths start from, if that is not this process's own.
    pub(super) fn resolve(
        self,
        given: &HashMap<String, String>,
        project: Option<&Path>,
    ) -> Result<ServerEntry, String> {
        let in_project = |path: String| project.unwrap_or(Path::new("")).join(path);
        let mut variables = Variables::new(given, self.is_literal);
        if let Some(file) = &self.env_file {
            for (name, value) in env_file::read(&in_project(variables.in_word(file)?))? {
                variables.define(name, value);
            }
        }
        for (name, value) in self.env {
            let value = variables.in_value(&value)?;
            variables.define(name, value);
        }

        let has_variable_in_address;
        let launch = match self.address {
            Address::Command { program, arguments, directory } => {
                let directory = match directory {
                    Some(directory) => Some(in_project(variables.in_word(&directory)?)),
                    None => project.map(PathBuf::from),
                };
                let filled_program = variables.in_word(&program)?;
                let filled: Vec<_> =
                    arguments.iter().map(|it| variables.in_word(it)).collect::<Result<_, _>>()?;
                has_variable_in_address = filled_program != program || filled != arguments;
                Launch::Child {
                    program: found_from(directory.as_deref(), filled_program),
                    arguments: filled,
                    env: variables.into_defined(),
                    directory,
                }
            }
            Address::Url { url, mut headers, is_old_sse } => {
                for (_, value) in &mut headers {
                    *value = variables.in_value(value)?;
                }
                let filled = variables.in_value(&url)?;
                has_variable_in_address = filled != url;
                Launch::Http { url: filled, headers, is_old_sse }
            }
        };
        Ok(ServerEntry { launch, tools: self.tools, has_variable_in_address })
    }
}

/// Systems differ in which folder a relative program is looked for, so its path is made whole.
fn found_from(directory: Option<&Path>, program: String) -> String {
    let directory = directory.and_then(|directory| std::path::absolute(directory).ok());
    match directory {
        Some(directory) if program.contains(std::path::is_separator) => {
            directory.join(program).to_string_lossy().into_owned()
        }
        _ => program,
    }
}
