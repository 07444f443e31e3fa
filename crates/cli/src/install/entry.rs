//! A server's entry, in the form that one host reads.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::hosts::Host;
use super::secrets::{Secrets, Text};
use crate::target::{Place, Setting, Transport};

type Settings = Vec<(String, Setting)>;

pub(super) struct Entry {
    host: Host,
    pub(super) members: Map<String, Value>,
    /// The variables that the host must be given, each with what it is to hold.
    pub(super) references: Vec<(String, String)>,
}

impl Entry {
    pub(super) fn new(
        name: &str,
        place: Place,
        host: Host,
        secrets: Secrets<'_>,
        allows_missing: bool,
    ) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-:@/.".contains(c);
        if name.is_empty() || host == Host::Codex && !name.chars().all(is_plain) {
            return Err("give the server a name of letters, digits, `_` and `-`".into());
        }
        let mut entry = Self { host, members: Map::new(), references: Vec::new() };
        match place {
            Place::Program { program, arguments, variables, directory } => {
                secrets.admit_arguments(&arguments)?;
                if !allows_missing {
                    find(&program, &variables)?;
                }
                entry.command(whole(program)?, arguments);
                entry.directory(directory)?;
                for (name, setting) in variables {
                    entry.variable(&name, secrets.for_variable(&name, setting)?)?;
                }
            }
            Place::Url { url, headers, transport } => {
                let is_old = matches!(transport, Transport::Sse | Transport::SseFirst);
                let needs_a_bridge = host == Host::ClaudeDesktop
                    || is_old && matches!(host, Host::Codex | Host::Zed);
                secrets.admit_url(&url, needs_a_bridge)?;
                if needs_a_bridge {
                    entry.bridge(url, headers, &secrets)?;
                } else {
                    entry.url(url, is_old);
                    for (name, setting) in headers {
                        entry.header(&name, secrets.for_header(&name, setting)?)?;
                    }
                }
            }
        }
        Ok(entry)
    }

    fn command(&mut self, program: String, arguments: Vec<String>) {
        self.members.insert("command".into(), program.into());
        self.members.insert("args".into(), arguments.into());
    }

    fn directory(&mut self, directory: Option<PathBuf>) -> Result<(), String> {
        let Some(directory) = directory else { return Ok(()) };
        if !matches!(self.host, Host::Codex | Host::Gemini | Host::Vscode | Host::Unknown) {
            return Err(format!("{} has no setting for a command's folder", self.host.name()));
        }
        self.members.insert("cwd".into(), directory.display().to_string().into());
        Ok(())
    }

    fn url(&mut self, url: String, is_old: bool) {
        if matches!(self.host, Host::ClaudeCode | Host::Gemini | Host::Vscode | Host::Unknown) {
            self.members.insert("type".into(), if is_old { "sse" } else { "http" }.into());
        }
        let key = if self.host == Host::Windsurf { "serverUrl" } else { "url" };
        self.members.insert(key.into(), url.into());
    }

    /// For a host that cannot reach the URL itself. Any user can read a command line, so the headers
    /// go through the environment.
    fn bridge(
        &mut self,
        url: String,
        headers: Settings,
        secrets: &Secrets<'_>,
    ) -> Result<(), String> {
        let mut arguments = vec!["bridge".to_owned()];
        arguments.extend(
            headers
                .iter()
                .map(|(name, _)| format!("--header-env={name}={}", secrets.variable_for(name))),
        );
        arguments.push(url);
        let program = std::env::current_exe().map_err(|error| error.to_string())?;
        self.command(program.display().to_string(), arguments);
        for (name, setting) in headers {
            let variable = secrets.variable_for(&name);
            self.variable(&variable, secrets.for_bridged_header(&name, setting)?)?;
        }
        Ok(())
    }

    fn variable(&mut self, name: &str, text: Text) -> Result<(), String> {
        match text {
            Text::Reference { prefix, variable }
                if self.host == Host::Codex && prefix.is_empty() && variable == name =>
            {
                let passed = self.members.entry("env_vars").or_insert(Value::Array(Vec::new()));
                if let Value::Array(names) = passed {
                    names.push(name.into());
                }
                self.references.push((variable, "its value".into()));
                Ok(())
            }
            text => self.pair("env", name, text),
        }
    }

    fn header(&mut self, name: &str, text: Text) -> Result<(), String> {
        if self.host != Host::Codex {
            return self.pair("headers", name, text);
        }
        match text {
            Text::Reference { prefix, variable } if prefix.is_empty() => {
                self.references.push((variable.clone(), format!("the value of {name}")));
                self.pair("env_http_headers", name, Text::Literal(variable))
            }
            Text::Reference { prefix, variable }
                if prefix == "Bearer " && name.eq_ignore_ascii_case("authorization") =>
            {
                self.references.push((variable.clone(), "the token".into()));
                self.members.insert("bearer_token_env_var".into(), variable.into());
                Ok(())
            }
            text => self.pair("http_headers", name, text),
        }
    }

    fn pair(&mut self, map: &str, name: &str, text: Text) -> Result<(), String> {
        let value = match text {
            Text::Literal(value) if self.host == Host::Gemini && has_bare_variable(&value) => {
                return Err(format!(
                    "Gemini CLI would read the `$` in the value of {name} as a variable. Put the value \
                     in a variable, and write '${{VARIABLE}}' in its place"
                ));
            }
            Text::Literal(value) => value,
            Text::Reference { prefix, variable } => {
                let reference = self.host.reference(&variable).ok_or_else(|| {
                    format!(
                        "{} cannot take {name} from a variable, and a secret is not written into a file \
                         that people commit. Give the value, and use the user's own settings or \
                         --plain {name}",
                        self.host.name()
                    )
                })?;
                let holds = if prefix.is_empty() {
                    format!("the value of {name}")
                } else {
                    "the token".into()
                };
                self.references.push((variable, holds));
                prefix + &reference
            }
        };
        self.members.entry(map).or_insert(Map::new().into())[name] = value.into();
        Ok(())
    }
}

fn has_bare_variable(value: &str) -> bool {
    value.split('$').skip(1).any(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))
}

/// Fails if the host would not find `program`, as far as this process can tell.
fn find(program: &str, variables: &Settings) -> Result<(), String> {
    let own_path = variables.iter().find(|(name, _)| name == "PATH");
    let path = match own_path.and_then(|(_, setting)| setting.read().ok()) {
        Some(path) => Some(path.into()),
        None => std::env::var_os("PATH"),
    };
    let here = std::env::current_dir().unwrap_or_default();
    if program.contains("${") || which::which_in(program, path, here).is_ok() {
        return Ok(());
    }
    let in_this_folder = Path::new(".").join(program);
    if which::which(&in_this_folder).is_ok() {
        return Err(format!(
            "{program} is not on PATH. For the one in this folder, write {}",
            in_this_folder.display()
        ));
    }
    if Path::new(program).is_file() {
        return Err(format!("{program} cannot be run by itself. Put its interpreter before it"));
    }
    Err(format!(
        "there is no program {program:?}. Install it, correct its name, or pass --allow-missing"
    ))
}

/// The host starts a program from some other folder.
fn whole(program: String) -> Result<String, String> {
    if !program.contains(std::path::is_separator) || program.contains("${") {
        return Ok(program);
    }
    // On Windows this adds an extension that was left out, such as `.cmd`.
    let program = which::which(&program).unwrap_or(program.into());
    Ok(std::path::absolute(program).map_err(|error| error.to_string())?.display().to_string())
}
