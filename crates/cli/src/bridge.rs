//! `bridge`: one server, served to clients of every revision on another transport.

use std::time::Duration;

use clap::Args;
use compere_host::Remote;
use compere_http_server::{HttpBuilder, HttpService, Listener};

use crate::failure::{Failure, Outcome, unconnected};
use crate::target::{Options, no_more};
use crate::terminal::note;

/// A host's calls wait only for its own, and it can cancel any of them.
const LONGEST_QUEUE: Duration = Duration::from_secs(60 * 60);

#[derive(Args)]
pub(crate) struct Bridge {
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    /// Serve HTTP at /mcp on this address, and not stdio. The bridge asks callers for no token
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<String>,
    /// The URL that clients use, when its host is not a loopback name
    #[arg(long, value_name = "URL", requires = "http")]
    public_url: Option<String>,
    /// Connections to a legacy server for calls that it may ask in [default: 1 for a command on
    /// stdio, else 8]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: Option<u16>,
    #[command(flatten)]
    server: Options,
}

impl Bridge {
    pub(crate) async fn run(mut self) -> Outcome {
        let target = self.server.target(&self.server.place(&mut self.words)?);
        no_more(&self.words)?;
        // A host that starts a program expects all its calls to reach one process.
        let is_one_process = self.http.is_none() && self.server.has_command();
        let mut remote = Remote::builder().client(move || self.server.client());
        if let Some(count) = self.max_connections.or(is_one_process.then_some(1)) {
            remote = remote.max_connections(count.into());
        }
        if is_one_process {
            remote = remote.queue_timeout(LONGEST_QUEUE);
        }
        let remote = remote.connect(target).await.map_err(unconnected)?;
        let server = remote.into_server().build().map_err(Failure::usage)?;
        let Some(address) = self.http else { return Ok(compere_stdio::serve(server).await?) };

        let service = HttpService::builder(server).old_sse();
        let service = self.public_url.as_deref().into_iter().fold(service, HttpBuilder::public_url);
        let service = service.build().map_err(Failure::usage)?;
        let listener = Listener::bind(address).await.map_err(Failure::usage)?;
        note(&format!("Serving at {}", listener.url()));
        if !listener.local_addr().ip().is_loopback() {
            note("warning: whoever can reach this address can use the server, with no login.");
        }
        listener.serve(service).await;
        Ok(())
    }
}
