//! The files in which hosts list their servers.

mod read;
mod variables;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use compere_client::{Error, HttpTransport};

use crate::shared::Shared;

/// The servers in a host's config file: under `mcpServers`, or VS Code's `servers`.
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
    servers: Vec<(String, Entry)>,
    variables: HashMap<String, String>,
}

/// One server, with its variables still in it. A mistake in it is its own error, and costs no other.
type Entry = Result<Launch, String>;

/// How to start or reach one server.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Launch {
    Child { program: String, arguments: Vec<String>, env: Pairs, directory: Option<String> },
    Http { url: String, headers: Pairs, is_old_sse: bool },
}

type Pairs = Vec<(String, String)>;

/// Why a config file cannot be read. It never quotes a value, since those hold keys.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl Config {
    /// Reads the file at `path`. If that is in a folder such as `.vscode`, the folder above is
    /// `${workspaceFolder}`; otherwise its own folder is.
    ///
    /// # Errors
    /// Names the file, the line and the cause.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| {
            let cause = match error.kind() {
                std::io::ErrorKind::InvalidData => "it is not UTF-8. Save it as UTF-8".into(),
                _ => error.to_string(),
            };
            ConfigError { path: None, line: None, cause }
        });
        let config = text.and_then(|text| Self::parse(&text));
        let config = config.map_err(|error| ConfigError { path: Some(path.into()), ..error })?;
        let path = std::path::absolute(path).unwrap_or_default();
        let is_settings = |it: &&Path| it.ends_with(".vscode") || it.ends_with(".cursor");
        Ok(match path.ancestors().skip(1).find(|it| !is_settings(it)).and_then(Path::to_str) {
            Some(folder) => config.variable("workspaceFolder", folder),
            None => config,
        })
    }

    /// Reads the text of such a file.
    ///
    /// # Errors
    /// Names the line and the cause.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Ok(Self { servers: read::servers(text)?, variables: HashMap::new() })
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

    /// How to start each server. A variable that has no value fails only the server that uses it.
    pub(crate) fn launches(&self) -> Vec<(String, Entry)> {
        let expand = |entry: &Entry| entry.clone()?.expand(&self.variables);
        self.servers.iter().map(|(name, entry)| (name.clone(), expand(entry))).collect()
    }

    /// Each server's target.
    pub(crate) fn targets(
        &self,
        http: &dyn Fn(&str, HttpTransport) -> HttpTransport,
    ) -> Vec<(String, Result<Shared, Error>)> {
        let mut targets = Vec::new();
        for (name, launch) in self.launches() {
            let target = launch.map(|launch| launch.target(|transport| http(&name, transport)));
            targets.push((name, target.map_err(Error::setup)));
        }
        targets
    }
}

impl Launch {
    fn expand(mut self, given: &HashMap<String, String>) -> Entry {
        let texts: Vec<&mut String> = match &mut self {
            Self::Child { program, arguments, env, directory } => {
                let values = env.iter_mut().map(|(_, value)| value);
                [program].into_iter().chain(arguments).chain(values).chain(directory).collect()
            }
            Self::Http { url, headers, .. } => {
                [url].into_iter().chain(headers.iter_mut().map(|(_, value)| value)).collect()
            }
        };
        for text in texts {
            *text = variables::expand(text, given)?;
        }
        Ok(self)
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self, Self::Child { .. })
    }

    pub(crate) fn target(&self, http: impl FnOnce(HttpTransport) -> HttpTransport) -> Shared {
        match self {
            Self::Child { program, arguments, env, directory } => {
                let mut command = Command::new(program);
                command.args(arguments).envs(env.clone());
                if let Some(directory) = directory {
                    command.current_dir(directory);
                }
                Shared::new(command)
            }
            Self::Http { url, headers, is_old_sse } => {
                let mut transport = HttpTransport::new(url);
                if *is_old_sse {
                    transport = transport.prefer_old_sse();
                }
                for (key, value) in headers {
                    transport = transport.header(key, value);
                }
                Shared::new(http(transport))
            }
        }
    }
}

impl ConfigError {
    /// The line of the fault, counted from 1, if the file could be opened.
    pub fn line(&self) -> Option<usize> {
        self.line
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

impl fmt::Debug for Config {
    // Arguments, variables, URLs and headers hold keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
