//! The files in which hosts list their servers.

mod codex;
mod entry;
mod env_file;
mod error;
mod json;
mod tool_names;
mod variables;
mod written;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use compere_client::Error;
use compere_types::excerpt;

pub use self::entry::{Launch, ServerEntry};
pub use self::error::ConfigError;
use self::written::{Servers, Written};

/// The folders in which hosts keep the settings of a project.
const SETTINGS_FOLDERS: [&str; 8] =
    [".vscode", ".cursor", ".gemini", ".zed", ".codex", ".roo", ".devin", ".kiro"];
const WORKSPACE: &str = "workspaceFolder";

/// The servers in a host's config file: under `mcpServers`, `servers` or `context_servers` in JSON,
/// or under `mcp_servers` in TOML.
///
/// ```
/// use compere_host::Config;
///
/// let config = Config::parse(r#"{
///     "mcpServers": {
///         // Comments and trailing commas are fine.
///         "files": { "command": "file-server", "args": ["${userHome}"] },
///     }
/// }"#)?;
/// assert!(config.names().eq(["files"]));
/// # Ok::<(), compere_host::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Config {
    servers: Servers,
    variables: HashMap<String, String>,
    /// Whether the file is a project's own, so that its commands start in that project's folder.
    is_of_a_project: bool,
}

impl Config {
    /// Reads the file at `path`, as TOML if its name ends so. If it is in a folder such as `.vscode`,
    /// the folder above is `${workspaceFolder}`; otherwise its own folder is.
    ///
    /// # Errors
    /// Names the file, the line and the cause.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let parse = if is_toml { Self::parse_toml } else { Self::parse };
        let text = std::fs::read_to_string(path).map_err(|error| ConfigError::unreadable(&error));
        let config = text.and_then(|text| parse(&text)).map_err(|error| error.in_file(path))?;
        Ok(config.located_at(&std::path::absolute(path).unwrap_or_default()))
    }

    /// Reads the text of a file of JSON.
    ///
    /// # Errors
    /// Names the line and the cause.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        json::servers(text).map(Self::of)
    }

    /// Reads the text of Codex's `config.toml`.
    ///
    /// # Errors
    /// Names the line and the cause.
    pub fn parse_toml(text: &str) -> Result<Self, ConfigError> {
        codex::servers(text).map(Self::of)
    }

    fn of(servers: Servers) -> Self {
        Self { servers, variables: HashMap::new(), is_of_a_project: false }
    }

    fn located_at(mut self, path: &Path) -> Self {
        let is_settings = |it: &&Path| SETTINGS_FOLDERS.iter().any(|name| it.ends_with(name));
        let settings = path.ancestors().skip(1).take(2).find(is_settings);
        let Some(workspace) = settings.unwrap_or(path).parent() else { return self };
        // Settings in the home folder are the user's, for whichever project is open.
        self.is_of_a_project = (settings.is_some() || path.ends_with(".mcp.json"))
            && std::env::home_dir().is_none_or(|home| home != workspace);
        self.variable(WORKSPACE, workspace.to_string_lossy())
    }

    /// The names of the servers that are not disabled, in the file's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|(name, _)| name.as_str())
    }

    /// Gives `${name}` a value, as for `input:api-key`. It wins over the environment.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// The server called `name`, with its variables filled in.
    ///
    /// # Errors
    /// If there is no such server, or its entry cannot be used.
    pub fn server(&self, name: &str) -> Result<ServerEntry, Error> {
        let Some((_, written)) = self.servers.iter().find(|(known, _)| known == name) else {
            return Err(Error::setup(format!(
                "The config has no server {:?} that is switched on. It has: {}",
                excerpt(name),
                Vec::from_iter(self.names()).join(", ")
            )));
        };
        self.resolve(written).map_err(Error::setup)
    }

    /// Every server. A variable that has no value fails only the server that uses it.
    pub(crate) fn entries(&self) -> Vec<(String, Result<ServerEntry, String>)> {
        self.servers.iter().map(|(name, written)| (name.clone(), self.resolve(written))).collect()
    }

    fn resolve(&self, written: &Result<Written, String>) -> Result<ServerEntry, String> {
        let project = self.variables.get(WORKSPACE).filter(|_| self.is_of_a_project);
        written.clone()?.resolve(&self.variables, project.map(Path::new))
    }
}

impl fmt::Debug for Config {
    // Arguments, variables, URLs and headers hold keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
