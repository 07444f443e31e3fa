//! `install`: adds a server to a host's config file, and leaves the rest of that as it was.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use etcetera::BaseStrategy;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::target::{Address, Pairs, Place, no_more};
use crate::terminal::Out;

#[derive(Args)]
pub(crate) struct Install {
    /// The server's name in the host
    name: String,
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    /// The host whose file to change
    #[arg(long, value_enum, required_unless_present = "file")]
    host: Option<Host>,
    /// The file to change, if it is not in the host's usual place
    #[arg(long)]
    file: Option<PathBuf>,
    /// Replace a server of the same name
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    server: Address,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
enum Host {
    /// claude_desktop_config.json, in the user's settings
    ClaudeDesktop,
    /// .mcp.json, in this folder
    ClaudeCode,
    /// .cursor/mcp.json, in the home folder
    Cursor,
    /// .vscode/mcp.json, in this folder
    Vscode,
}

impl Install {
    pub(crate) fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        no_more(&self.words)?;
        let path = self.path()?;
        let shown = path.display().to_string();
        let failed = |cause: &dyn std::fmt::Display| {
            Failure::usage(format!("Cannot change {shown}: {cause}. It is as it was."))
        };
        let old = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.map_err(|error| failed(&error))?,
        };
        let entry = self.entry(place)?;
        let new = self.edit(&old, entry, &path).map_err(|cause| failed(&cause))?;
        replace_file(&path, &new).map_err(|error| failed(&error))?;
        let text = format!("Added {} to {shown}. Restart the host to use it.", self.name);
        out.show(&json!({ "name": self.name, "file": shown }), &text)
    }

    fn path(&self) -> Outcome<PathBuf> {
        let home = || etcetera::base_strategy::choose_native_strategy().map_err(Failure::usage);
        Ok(match (&self.file, self.host) {
            (Some(file), _) => file.clone(),
            (_, Some(Host::ClaudeDesktop)) => {
                // On macOS, apps keep their settings in "Application Support".
                let is_mac = cfg!(target_os = "macos");
                let settings = if is_mac { home()?.data_dir() } else { home()?.config_dir() };
                settings.join("Claude").join("claude_desktop_config.json")
            }
            (_, Some(Host::Cursor)) => home()?.home_dir().join(".cursor").join("mcp.json"),
            (_, Some(Host::Vscode)) => Path::new(".vscode").join("mcp.json"),
            _ => ".mcp.json".into(),
        })
    }

    fn entry(&self, place: Place) -> Outcome<CstInputValue> {
        let text = CstInputValue::String;
        let map = |pairs: Pairs| {
            let members: Vec<_> =
                pairs.into_iter().map(|(key, value)| (key, text(value))).collect();
            (!members.is_empty()).then_some(CstInputValue::Object(members))
        };
        let members = match place {
            // That host's file can only name programs, so this one carries the calls.
            Place::Url { url, headers } if self.host == Some(Host::ClaudeDesktop) => {
                let headers =
                    headers.iter().map(|(name, value)| format!("--header={name}: {value}"));
                let arguments = ["bridge".into()].into_iter().chain(headers).chain([url]).collect();
                let program = std::env::current_exe()?.display().to_string();
                return self.entry(Place::Program { program, arguments, variables: Vec::new() });
            }
            Place::Url { url, headers } => [
                ("type", Some(text("http".into()))),
                ("url", Some(text(url))),
                ("headers", map(headers)),
            ],
            Place::Program { mut program, arguments, variables } => {
                // The host starts it from some other folder.
                if program.contains(std::path::is_separator) {
                    program = std::path::absolute(program)?.display().to_string();
                }
                let arguments = CstInputValue::Array(arguments.into_iter().map(text).collect());
                [
                    ("command", Some(text(program))),
                    ("args", Some(arguments)),
                    ("env", map(variables)),
                ]
            }
        };
        let set = members.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        Ok(CstInputValue::Object(set.collect()))
    }

    fn edit(&self, old: &str, entry: CstInputValue, path: &Path) -> Result<String, String> {
        let body = old.trim_start_matches('\u{feff}');
        let mark = &old[..old.len() - body.len()];
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let root = CstRootNode::parse(body, &options).map_err(|error| error.to_string())?;
        let mut top = root.object_value_or_create().ok_or("it must hold an object, in braces")?;
        // VS Code's settings file has its servers one level down.
        if let Some(nested) = top.object_value("mcp").filter(|it| it.get("servers").is_some()) {
            top = nested;
        }
        let is_vscode = self.host == Some(Host::Vscode)
            || path.parent().is_some_and(|folder| folder.ends_with(".vscode"));
        let usual = if is_vscode { "servers" } else { "mcpServers" };
        let present = [usual, "mcpServers", "servers"].into_iter().find(|it| top.get(it).is_some());
        let key = present.unwrap_or(usual);
        let servers = top.object_value_or_create(key).ok_or(format!("`{key}` is not an object"))?;
        match servers.get(&self.name) {
            Some(server) if self.replace => server.set_value(entry),
            Some(_) => return Err(format!("it has a server named {}. Pass --replace", self.name)),
            None => drop(servers.append(&self.name, entry)),
        }
        Ok(format!("{mark}{root}"))
    }
}

/// A reader sees the old file or the new one, whole. A link stays a link, and permissions stay.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = if path.is_symlink() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    // A new file is readable only by its owner, since it may hold keys.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(Into::into)
}
