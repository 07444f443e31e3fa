//! `install` and `uninstall`: change one server in a host's config file, and leave the rest of that
//! as it was.

mod entry;
mod file;
mod hosts;
mod json;
mod secrets;
mod toml;

use std::path::PathBuf;

use clap::Args;
use serde_json::{Map, Value, json};
use url::Url;

use self::entry::Entry;
use self::file::HostFile;
use self::hosts::Host;
use self::secrets::Secrets;
pub(crate) use self::secrets::{has_secret, is_secret_name};
use crate::arguments::each;
use crate::failure::{Failure, Outcome};
use crate::target::{Address, no_more};
use crate::terminal::Out;

/// The keys that hosts have for a command, and for a URL.
const COMMAND_KEYS: [&str; 6] = ["command", "args", "env", "env_vars", "envFile", "cwd"];
const URL_KEYS: [&str; 3] = ["url", "httpUrl", "serverUrl"];
const TRANSPORT_KEYS: [&str; 2] = ["type", "transport"];
/// Those whose values are sent to the entry's URL.
const CREDENTIAL_KEYS: [&str; 8] = [
    "headers",
    "headersHelper",
    "http_headers",
    "http_headers_helper",
    "env_http_headers",
    "bearer_token_env_var",
    "auth",
    "oauth",
];

#[derive(Args)]
pub(crate) struct Install {
    #[command(flatten)]
    destination: Destination,
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    /// Change a server of the same name. Its other keys stay
    #[arg(long)]
    replace: bool,
    /// Write the value of this variable or header as it is, since it is no secret. Also takes `url`
    /// and `args`
    #[arg(long, value_name = "NAME")]
    plain: Vec<String>,
    /// Add a command that is not installed on this machine
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    server: Address,
}

#[derive(Args)]
pub(crate) struct Uninstall {
    #[command(flatten)]
    destination: Destination,
}

#[derive(Args)]
struct Destination {
    /// The server's name in the host
    name: String,
    /// The host whose file to change
    #[arg(long, value_enum, required_unless_present = "file")]
    host: Option<Host>,
    /// The file to change, if it is not in the host's usual place
    #[arg(long)]
    file: Option<PathBuf>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The servers of a file, in a form that keeps its comments and its layout.
trait Servers {
    /// The members of the server called `name`. A table in it may be given as null.
    fn get(&self, name: &str) -> Result<Option<Map<String, Value>>, String>;
    /// Sets members of a server, and adds the server if need be. An object is merged into the old one.
    fn set(&mut self, name: &str, members: &Map<String, Value>);
    fn remove_member(&mut self, name: &str, key: &str);
    fn remove(&mut self, name: &str);
    fn text(&self) -> String;
}

impl Destination {
    fn open(&self) -> Outcome<HostFile> {
        let path = match (&self.file, self.host) {
            (Some(file), _) => file.clone(),
            (None, Some(host)) => host.usual_file()?,
            (None, None) => return Err(Failure::usage("Give --host or --file.")),
        };
        HostFile::open(path, self.host, !self.dry_run)
    }
}

impl Install {
    pub(crate) fn run(mut self, out: Out) -> Outcome {
        let (place, source) = self.server.place(&mut self.words)?;
        no_more(&self.words)?;
        let Destination { name, dry_run, .. } = &self.destination;
        let mut file = self.destination.open()?;
        let secrets = Secrets::new(name, file.is_committed(), &self.plain);
        if let Some(source) = &source {
            secrets.admit_copy_of(source).map_err(|cause| file.failure(cause))?;
        }
        let entry = Entry::new(name, place, file.host, secrets, self.allow_missing);
        let mut entry = entry.map_err(|cause| file.failure(cause))?;

        let old = file.servers.get(name).map_err(|cause| file.failure(cause))?;
        if old.is_some() && !self.replace {
            return Err(file.failure(format!("it has a server named {name}. Pass --replace")));
        }
        let dropped =
            old.as_ref().map(|old| outdated_keys(old, &entry.members)).unwrap_or_default();
        for key in &dropped {
            file.servers.remove_member(name, key);
        }
        if let Some(old) = old.as_ref().filter(|old| origin(old) == origin(&entry.members)) {
            keep_bridged_headers(old, &mut entry.members);
        }
        file.servers.set(name, &entry.members);

        let path = file.path.display().to_string();
        let shown = secrets::masked(&entry.members);
        let mut text = match (dry_run, old.is_some()) {
            (true, false) => format!("Would add {name} to {path}:\n{shown:#}"),
            (true, true) => format!("Would change {name} in {path}:\n{shown:#}"),
            (false, false) => format!("Added {name} to {path}. Restart the host to use it."),
            (false, true) => format!("Changed {name} in {path}. Restart the host to use it."),
        };
        if !dropped.is_empty() {
            text +=
                &format!("\nThese keys were for its old address, and go: {}.", dropped.join(", "));
        }
        if source.is_some() {
            text += "\nOnly its address, variables and headers are copied, with the values that they have now.";
        }
        for (variable, holds) in &entry.references {
            text += &format!(
                "\nThe file refers to {variable}. Set that to {holds} where the host runs."
            );
        }
        if !dry_run {
            file.save()?;
        }
        let variables = Vec::from_iter(entry.references.iter().map(|(variable, _)| variable));
        let report = json!({
            "name": name, "file": path, "entry": shown, "variables": variables, "changed": !dry_run,
        });
        out.show(&report, &text)
    }
}

impl Uninstall {
    pub(crate) fn run(self, out: Out) -> Outcome {
        let Destination { name, dry_run, .. } = &self.destination;
        let mut file = self.destination.open()?;
        if file.servers.get(name).map_err(|cause| file.failure(cause))?.is_none() {
            return Err(file.failure(format!("it has no server named {name}")));
        }
        file.servers.remove(name);
        let path = file.path.display().to_string();
        let text = if *dry_run {
            format!("Would remove {name} from {path}.")
        } else {
            file.save()?;
            format!("Removed {name} from {path}. Restart the host.")
        };
        out.show(&json!({ "name": name, "file": path, "changed": !dry_run }), &text)
    }
}

/// The keys of `old` that must not stand beside `new`: those of the other transport, and credentials
/// for another origin.
fn outdated_keys(old: &Map<String, Value>, new: &Map<String, Value>) -> Vec<String> {
    let mut addressing = [&URL_KEYS[..], &TRANSPORT_KEYS].concat();
    addressing.retain(|key| !new.contains_key(*key));
    if !new.contains_key("command") {
        addressing.extend(COMMAND_KEYS);
    }
    if origin(old) != origin(new) {
        addressing.extend(CREDENTIAL_KEYS);
        // A bridge keeps its headers there.
        addressing.extend(bridged_url(old).map(|_| "env"));
    }
    let is_still_true =
        |key: &str| key == "type" && old[key] == "stdio" && new.contains_key("command");
    let outdated =
        old.keys().filter(|key| addressing.contains(&key.as_str()) && !is_still_true(key));
    outdated.cloned().collect()
}

fn origin(entry: &Map<String, Value>) -> Option<String> {
    let url = URL_KEYS.iter().find_map(|key| entry.get(*key)?.as_str()).or(bridged_url(entry))?;
    Some(Url::parse(url).map_or(url.into(), |url| url.origin().ascii_serialization()))
}

fn bridged_url(entry: &Map<String, Value>) -> Option<&str> {
    match entry.get("args")?.as_array()?.as_slice() {
        [first, .., last] if first == "bridge" => last.as_str(),
        _ => None,
    }
}

/// A bridge's arguments say which of its variables are headers.
fn keep_bridged_headers(old: &Map<String, Value>, new: &mut Map<String, Value>) {
    if bridged_url(old).is_none() || bridged_url(new).is_none() {
        return;
    }
    let Some(Value::Array(arguments)) = new.get_mut("args") else { return };
    for argument in each(&old["args"]) {
        let is_header = argument.as_str().is_some_and(|it| it.starts_with("--header-env="));
        if is_header && !arguments.contains(argument) {
            arguments.insert(1, argument.clone());
        }
    }
}
