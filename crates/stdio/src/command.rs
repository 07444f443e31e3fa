//! What to run as a server, and with which environment.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use compere_transport::__private::lock;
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
    "TMP",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// A server that runs as a child process.
///
/// It is made from a [`Command`]. Of this process's own
/// environment the child gets only basics such as `PATH` and `HOME`, since the rest often holds
/// secrets. Its stderr goes to `tracing`, and the end of it into the error if the child dies.
///
/// Closing ends the child's whole process tree: its stdin is closed, then it gets SIGTERM, then
/// SIGKILL, two seconds apart. Windows has no SIGTERM, and there the tree also ends if this process
/// crashes.
///
/// ```
/// use std::process::Command;
///
/// let mut command = Command::new("npx");
/// command.args(["-y", "some-server"]).env("API_KEY", "secret");
/// let server = compere_stdio::ChildCommand::from(command);
/// assert!(!format!("{server:?}").contains("secret"));
/// ```
#[derive(Clone)]
pub struct ChildCommand {
    /// Clones share it, and it is started once for each connection.
    command: Arc<Mutex<tokio::process::Command>>,
    program: OsString,
    /// Its own, which go on top of those that it inherits.
    variables: Vec<(OsString, Option<OsString>)>,
    inherits_environment: bool,
    /// Whether it is a copy that would run as another user than its original.
    has_lost_its_user: bool,
}

/// Runs `command` itself, with all its settings, such as `uid` and `pre_exec`. On Windows its
/// creation flags are replaced by `CREATE_NO_WINDOW`.
impl From<Command> for ChildCommand {
    fn from(command: Command) -> Self {
        let variables = command.get_envs().map(|(key, value)| (key.into(), value.map(Into::into)));
        Self {
            program: command.get_program().into(),
            variables: variables.collect(),
            command: Arc::new(Mutex::new(command.into())),
            inherits_environment: false,
            has_lost_its_user: false,
        }
    }
}

impl ChildCommand {
    /// Runs a copy of the program, arguments, variables and directory of `command`. Rust lets nothing
    /// else be copied, so give a command that has other settings by value, to [`from`](Self::from).
    pub fn new(command: &Command) -> Self {
        let copy = copy_of(command, command.get_program());
        // These have no getters, and show only here.
        let settings = format!("{command:#?}");
        let names_a_user =
            |line: &str| ["    uid:", "    gid:"].iter().any(|it| line.starts_with(it));
        Self { has_lost_its_user: settings.lines().any(names_a_user), ..copy.into() }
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
        if self.has_lost_its_user {
            return Err(Error::setup(format!(
                "Cannot start the server {:?}: its `uid` and `gid` cannot be copied from a borrowed \
                 `Command`. Pass the `Command` by value.",
                self.program
            )));
        }
        let mut command = lock(&self.command);
        self.prepare(command.as_std_mut());
        if let Some(folder) = command.as_std().get_current_dir().filter(|it| !it.is_dir()) {
            return Err(Error::setup(format!(
                "Cannot start the server {:?}: its folder {folder:?} does not exist, or is a file.",
                self.program
            )));
        }
        #[cfg(windows)]
        if let Some(file) = crate::windows_program::find(command.as_std()) {
            // A command's program cannot be changed.
            let mut copy = copy_of(command.as_std(), file.as_os_str());
            self.prepare(&mut copy);
            return self.start(&mut copy.into());
        }
        self.start(&mut command)
    }

    fn start(&self, command: &mut tokio::process::Command) -> Result<Child, Error> {
        Child::spawn(command).map_err(|error| {
            let advice = if error.kind() == ErrorKind::InvalidInput {
                "An argument cannot hold a NUL or, for a batch file, a line break"
            } else {
                "Check that it is installed and on PATH, and that its arguments are not part of its name"
            };
            let description = format!("Cannot start the server {:?}: {error}. {advice}.", self.program);
            Error::setup(Cause::new(description, error))
        })
    }

    fn prepare(&self, command: &mut Command) {
        command.env_clear();
        if self.inherits_environment {
            command.envs(std::env::vars_os());
        } else {
            command.envs(INHERITED.iter().filter_map(|key| Some((key, std::env::var_os(key)?))));
        }
        let own = self.variables.iter().map(|(key, value)| (key.as_os_str(), value.as_deref()));
        set_variables(command, own);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    }
}

/// `program`, with the arguments, variables and directory of `command`.
fn copy_of(command: &Command, program: &OsStr) -> Command {
    let mut copy = Command::new(program);
    copy.args(command.get_args());
    set_variables(&mut copy, command.get_envs());
    if let Some(directory) = command.get_current_dir() {
        copy.current_dir(directory);
    }
    copy
}

fn set_variables<'a>(
    command: &mut Command,
    variables: impl Iterator<Item = (&'a OsStr, Option<&'a OsStr>)>,
) {
    for (key, value) in variables {
        match value {
            Some(value) => command.env(key, value),
            None => command.env_remove(key),
        };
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
