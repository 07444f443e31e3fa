//! `bridge`: one server, or all those of a config file, served to clients of every revision.

mod files;
mod http;
mod policy;
mod prestarted;
mod tokens;
mod upstreams;

use std::path::PathBuf;

use clap::Args;
use compere_types::jsonrpc::Limits;
use futures_util::FutureExt;

use self::http::{Door, Http};
use self::policy::Policy;
use self::upstreams::{Connections, Upstreams};
use crate::failure::{Failure, Outcome};
use crate::signals::Stop;
use crate::target::{Options, no_more};
use crate::terminal::note;

#[derive(Args)]
pub(crate) struct Bridge {
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    /// Serve all the servers in a host's config file, with tools named SERVER_TOOL
    #[arg(long, value_name = "FILE", conflicts_with_all = ["words", "command", "headers", "variables", "inherit_env"])]
    config: Option<PathBuf>,
    /// Restart the server when this file or folder changes. With --config, write SERVER=PATH
    #[arg(long, value_name = "PATH")]
    watch: Vec<String>,
    /// The size of the largest message, in either direction [default: 16777216]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1024..))]
    max_message_size: Option<u32>,
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    policy: Policy,
    #[command(flatten)]
    connections: Connections,
    #[command(flatten)]
    server: Options,
}

impl Bridge {
    /// Whether a signal is this command's usual end, which it sees to itself.
    pub(crate) fn serves_http(&self) -> bool {
        self.http.is_on()
    }

    pub(crate) async fn run(self, stop: Stop) -> Outcome {
        if !self.serves_http() {
            let (upstreams, server) = self.start().await?;
            return tokio::select! {
                outcome = compere_stdio::serve(server) => Ok(outcome?),
                failure = upstreams.look_after() => Err(failure),
            };
        }
        let start = async {
            // First, so that wrong usage starts no server.
            let door: Door = self.http.open().await?;
            Outcome::Ok((door, self.start().await?))
        };
        let (door, (upstreams, server)) = tokio::select! {
            started = start => started?,
            _ = stop.clone() => return Ok(()),
        };
        let states = upstreams.states();
        let looking_after = async {
            tokio::select! {
                failure = upstreams.look_after() => return Err(failure),
                // Nothing is restarted while calls finish.
                _ = stop.clone() => {}
            }
            let second_signal = crate::signals::watch()?;
            note("Stopping. Calls have 25 s to finish, or until a second signal.");
            second_signal.await;
            Ok(())
        };
        tokio::select! {
            outcome = door.serve(server, states, stop.clone().map(drop)) => outcome,
            outcome = looking_after => outcome,
        }
    }

    async fn start(&self) -> Outcome<(Upstreams, compere_server::Server)> {
        let layers = self.policy.layers()?;
        let mut limits = Limits::default();
        if let Some(bytes) = self.max_message_size {
            limits = limits.max_message_size(bytes as usize);
        }
        let settings = self.connections.settings(&self.server, limits, self.serves_http());
        let upstreams = match &self.config {
            Some(path) => Upstreams::of_config(path, &self.watch, settings).await?,
            None => {
                let mut words = self.words.clone();
                let target = self.server.target(&self.server.place(&mut words)?);
                no_more(&words)?;
                Upstreams::one(target, &self.watch, settings).await?
            }
        };
        let server = layers.add_to(upstreams.server()).limits(limits);
        Ok((upstreams, server.build().map_err(Failure::usage)?))
    }
}
