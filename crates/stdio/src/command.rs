//! What to run as a server, and with which environment.

use std::ffi::OsString;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use compere_transport::{BoxFuture, Cause, Connect, Duplex, Error, Exchange, drive};
use compere_types::jsonrpc::Limits;

use crate::child::Child;

/// What programs need in order to run, and what holds no secret.
#[cfg(not(windows))]
const INHERITED: &[&str] = &["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"];
#[cfg(windows)]
const INHERITED: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

/// A server that runs as a child process.
///
/// The program, arguments, variables and directory come from a [`Command`]. Of this process's own
/// environment the child gets only basics such as `PATH` and `HOME`, since the rest often holds
/// secrets. Its stderr goes to `tracing`, and the end of it into the error if the child dies.
///
/// Closing ends the child's whole process tree: its stdin is closed, then it gets SIGTERM, then
/// SIGKILL, two seconds apart.
///
/// ```
/// use std::process::Command;
///
/// let mut command = Command::new("npx");
/// command.args(["-y", "some-server"]).env("API_KEY", "secret");
/// let server = compere_stdio::ChildCommand::new(&command);
/// assert!(!format!("{server:?}").contains("secret"));
/// ```
#[derive(Clone)]
pub struct ChildCommand {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, Option<OsString>)>,
    directory: Option<std::path::PathBuf>,
    inherits_environment: bool,
}

impl ChildCommand {
    /// Runs what `command` describes, each time that a connection is needed.
    pub fn new(command: &Command) -> Self {
        let variables = command.get_envs().map(|(key, value)| (key.into(), value.map(Into::into)));
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            variables: variables.collect(),
            directory: command.get_current_dir().map(Into::into),
            inherits_environment: false,
        }
    }

    /// Gives the child every variable of this process, secrets included.
    #[must_use]
    pub fn inherit_whole_environment(mut self) -> Self {
        self.inherits_environment = true;
        self
    }

    /// Starts the child and gives its pipes, for a program that must see each line itself.
    ///
    /// # Errors
    /// If the program cannot be started.
    pub fn spawn(&self) -> Result<impl Duplex + use<>, Error> {
        let command = self.command();
        if let Some(folder) = command.as_std().get_current_dir().filter(|it| !it.is_dir()) {
            return Err(Error::setup(format!(
                "Cannot start the server {:?}: its folder {folder:?} does not exist.",
                self.program
            )));
        }
        Child::spawn(command).map_err(|error| {
            let description = format!(
                "Cannot start the server {:?}: {error}. Check that it is installed and on PATH, \
                 and that its arguments are not part of its name.",
                self.program
            );
            Error::setup(Cause::new(description, error))
        })
    }

    fn command(&self) -> tokio::process::Command {
        // Windows finds `npx.cmd` only by its full name.
        #[cfg(windows)]
        let program = which::which(&self.program).unwrap_or_else(|_| self.program.clone().into());
        #[cfg(not(windows))]
        let program = &self.program;

        let mut command = tokio::process::Command::new(program);
        command.args(&self.arguments);
        if !self.inherits_environment {
            let basics = INHERITED.iter().filter_map(|key| Some((key, std::env::var_os(key)?)));
            command.env_clear().envs(basics);
        }
        for (key, value) in &self.variables {
            match value {
                Some(value) => command.env(key, value),
                None => command.env_remove(key),
            };
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Connect for ChildCommand {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        Box::pin(async move { Ok(drive(self.spawn()?, limits)) })
    }
}

impl fmt::Debug for ChildCommand {
    // Arguments and variables often hold keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChildCommand").field("program", &self.program).finish_non_exhaustive()
    }
}
