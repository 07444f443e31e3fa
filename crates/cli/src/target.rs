//! The server that a command is about: a URL, or a program after `--`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use compere_auth::{FileStore, Login, OAuth};
use compere_client::{ChildCommand, Client, ClientBuilder, HttpTransport};
use compere_transport::{BoxFuture, Connect, Error, Exchange};
use compere_types::jsonrpc::Limits;
use compere_types::{LogLevel, ProtocolVersion, Versions};
use etcetera::BaseStrategy;

use crate::failure::{Failure, Outcome, unconnected};
use crate::{questions, terminal};

pub(crate) const LOGIN_NEEDED: &str = "the server wants a login, and --login is `never`";

/// Where a server is.
#[derive(Args, Clone)]
#[command(next_help_heading = "Server")]
pub(crate) struct Address {
    /// Send a header to a URL
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Give the command a variable. With no value, pass this shell's own
    #[arg(long = "env", short = 'e', value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// The server's program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// Where a server is, and how to talk to it.
#[derive(Args, Clone)]
#[command(next_help_heading = "Server")]
pub(crate) struct Options {
    #[command(flatten)]
    address: Address,
    /// Give the command every variable. By default it gets only basics such as PATH and HOME
    #[arg(long)]
    inherit_env: bool,
    /// Speak only this revision, such as 2025-06-18
    #[arg(long, value_name = "REVISION")]
    protocol: Option<ProtocolVersion>,
    /// How long the server may be silent [default: 120; 15 for doctor; 3600 for a bridge's calls]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// What to do when a URL wants a login
    #[arg(long, value_enum, default_value_t, value_name = "HOW")]
    login: How,
}

#[derive(ValueEnum, Clone, Copy, Default)]
enum How {
    /// Open the browser
    #[default]
    Browser,
    /// Print the page's address
    Print,
    /// Use a kept token, or fail
    Never,
}

pub(crate) type Pairs = Vec<(String, String)>;

pub(crate) enum Place {
    Url { url: String, headers: Pairs },
    Program { program: String, arguments: Vec<String>, variables: Pairs },
}

#[derive(Clone)]
pub(crate) enum Target {
    Http(HttpTransport),
    Child(ChildCommand),
}

pub(crate) fn is_url(word: &str) -> bool {
    let is_web = |it: &str| it.eq_ignore_ascii_case("http") || it.eq_ignore_ascii_case("https");
    word.split_once("://").is_some_and(|(scheme, _)| is_web(scheme))
}

impl Address {
    /// With no command, the URL is taken off the end of `words`. No message here quotes a value,
    /// since it may be a key.
    pub(crate) fn place(&self, words: &mut Vec<String>) -> Outcome<Place> {
        if let Some((program, arguments)) = self.command.split_first() {
            if !self.headers.is_empty() {
                return Err(Failure::usage("--header is for a URL. Give a command --env."));
            }
            let variable = |text: &String| match text.split_once('=') {
                Some((name, value)) => Ok((name.into(), value.into())),
                None => std::env::var(text).map(|value| (text.clone(), value)).map_err(|_| {
                    Failure::usage("An --env names a variable that is not set. Write NAME=VALUE.")
                }),
            };
            let variables = self.variables.iter().map(variable).collect::<Outcome<_>>()?;
            return Ok(Place::Program {
                program: program.clone(),
                arguments: arguments.into(),
                variables,
            });
        }
        let url = words.pop_if(|word| is_url(word)).ok_or_else(|| {
            Failure::usage(
                "No server was given. End with its URL, such as http://127.0.0.1:8000/mcp, or \
                 with `--` and its command.",
            )
        })?;
        if !self.variables.is_empty() {
            return Err(Failure::usage("--env is for a command. Give a URL --header."));
        }
        let header = |text: &String| match text.split_once(':') {
            Some((name, value)) => Ok((name.trim().into(), value.trim().into())),
            None => Err(Failure::usage("A header is written --header 'Name: value'.")),
        };
        Ok(Place::Url { url, headers: self.headers.iter().map(header).collect::<Outcome<_>>()? })
    }
}

impl Options {
    pub(crate) fn place(&self, words: &mut Vec<String>) -> Outcome<Place> {
        self.address.place(words)
    }

    pub(crate) fn target(&self, place: &Place) -> Target {
        match place {
            Place::Url { url, headers } => Target::Http(self.http(url, headers)),
            Place::Program { program, arguments, variables } => {
                let mut command = std::process::Command::new(program);
                let child = ChildCommand::new(command.args(arguments).envs(variables.clone()));
                Target::Child(if self.inherit_env {
                    child.inherit_whole_environment()
                } else {
                    child
                })
            }
        }
    }

    pub(crate) fn http(&self, url: &str, headers: &Pairs) -> HttpTransport {
        let add = |transport: HttpTransport, (name, value): &(String, String)| {
            transport.header(name, value)
        };
        let transport = headers.iter().fold(HttpTransport::new(url), add);
        if headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
            return transport;
        }
        let login = match self.login {
            How::Browser => Login::browser(),
            How::Print => Login::loopback(|url| async move {
                terminal::note(&format!(
                    "To log in, open this in a browser on this machine:\n{url}"
                ));
                Ok(())
            }),
            How::Never => Login::loopback(|_| async { Err(LOGIN_NEEDED.into()) }),
        };
        let oauth = OAuth::login("Compère command", login);
        transport.auth(token_file().map(FileStore::new).into_iter().fold(oauth, OAuth::store))
    }

    pub(crate) fn versions(&self) -> Versions {
        self.protocol.map_or(Versions::ALL, Into::into)
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub(crate) fn client(&self) -> ClientBuilder {
        let client = Client::builder("compere", env!("CARGO_PKG_VERSION"));
        self.timeout()
            .into_iter()
            .fold(client.protocol_versions(self.versions()), ClientBuilder::timeout)
    }

    /// Connects as a client with a person at it, does `work`, and ends the connection in good order.
    pub(crate) async fn with_client(
        &self,
        place: &Place,
        work: impl AsyncFnOnce(&Client) -> Outcome,
    ) -> Outcome {
        let client = self.client().on_elicitation(questions::ask).on_log(LogLevel::Info, |log| {
            let text = log.data.as_str().map_or_else(|| log.data.to_string(), Into::into);
            terminal::note(&format!("{:?}: {text}", log.level));
        });
        let client = client.connect(self.target(place)).await.map_err(unconnected)?;
        let outcome = work(&client).await;
        client.close().await;
        outcome
    }
}

fn token_file() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("compere").join("tokens.json"))
}

/// Refuses words that the command has no use for.
pub(crate) fn no_more(words: &[String]) -> Outcome {
    match words {
        [] => Ok(()),
        _ => Err(Failure::usage("There are too many words. A server's command goes after `--`.")),
    }
}

impl Connect for Target {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        match self {
            Self::Http(transport) => transport.connect(limits),
            Self::Child(command) => command.connect(limits),
        }
    }
}
