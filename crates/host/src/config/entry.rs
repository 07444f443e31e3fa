//! One server of a config file, ready to be connected to.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use compere_client::{ClientBuilder, HttpTransport};

use super::tool_names::ToolNames;
use crate::shared::Shared;

pub(super) type Pairs = Vec<(String, String)>;

/// One server of a [`Config`](crate::Config), with its variables filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServerEntry {
    pub(super) launch: Launch,
    pub(super) tools: ToolNames,
    pub(super) has_variable_in_address: bool,
}

/// How to start or reach a server.
#[derive(Clone, PartialEq, Eq)]
pub enum Launch {
    /// A child process, on stdio.
    #[non_exhaustive]
    Child {
        /// Its program.
        program: String,
        /// That program's arguments.
        arguments: Vec<String>,
        /// The environment variables that it is given.
        env: Vec<(String, String)>,
        /// Its working folder, unless that is this process's own.
        directory: Option<PathBuf>,
    },
    /// A server on HTTP.
    #[non_exhaustive]
    Http {
        /// Its URL.
        url: String,
        /// The headers that it is sent.
        headers: Vec<(String, String)>,
        /// Whether the entry says that it speaks the old HTTP+SSE transport.
        is_old_sse: bool,
    },
}

impl ServerEntry {
    /// How to start or reach it. Make the client for that with [`restrict`](Self::restrict).
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// Has `client` leave the tools that the entry excludes out of lists, and refuse to call them.
    #[must_use]
    pub fn restrict(&self, client: ClientBuilder) -> ClientBuilder {
        self.tools.restrict(client)
    }

    /// Whether the entry excludes any tool.
    pub fn is_restricted(&self) -> bool {
        !self.tools.is_all()
    }

    /// Whether a variable was filled into its program, its arguments or its URL, which may then hold
    /// a secret that the file does not.
    pub fn has_variable_in_address(&self) -> bool {
        self.has_variable_in_address
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.launch, Launch::Child { .. })
    }

    pub(crate) fn target(&self, http: impl FnOnce(HttpTransport) -> HttpTransport) -> Shared {
        match &self.launch {
            Launch::Child { program, arguments, env, directory } => {
                let mut command = Command::new(program);
                command.args(arguments).envs(env.clone());
                if let Some(directory) = directory {
                    command.current_dir(directory);
                }
                Shared::new(command)
            }
            Launch::Http { url, headers, is_old_sse } => {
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

impl fmt::Debug for Launch {
    // Arguments, variables, URLs and headers hold keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Child { .. } => f.debug_struct("Child").finish_non_exhaustive(),
            Self::Http { .. } => f.debug_struct("Http").finish_non_exhaustive(),
        }
    }
}
