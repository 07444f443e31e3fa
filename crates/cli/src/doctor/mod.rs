//! `doctor`: the troubleshooting page as a program. It calls no tool unless it is told which.

mod connecting;
mod lists;
mod probe;
mod report;
mod schemas;
mod streams;
mod trial;

use std::time::Duration;

use clap::Args;
use compere_client::{Client, ClientBuilder, Error};
use compere_types::ProtocolVersion;

use self::probe::Probe;
use self::report::{Level, Report};
use crate::arguments;
use crate::failure::{Failure, Outcome, unconnected};
use crate::target::{Options, Place, is_url, no_more};
use crate::terminal::Out;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(crate) struct Doctor {
    /// Arguments for --call; then the URL, if the server has one
    #[arg(value_name = "KEY=VALUE")]
    words: Vec<String>,
    /// Also call this tool. Its questions are cancelled, but a tool that asks none does its work
    #[arg(long, value_name = "TOOL")]
    call: Option<String>,
    /// Answer that tool's questions at this URL of another replica
    #[arg(long, value_name = "URL", requires = "call", conflicts_with = "command")]
    replica: Option<String>,
    #[command(flatten)]
    server: Options,
}

/// One examination of one server.
struct Exam {
    options: Options,
    place: Place,
    probe: Probe,
    report: Report,
}

impl Doctor {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        if self.call.is_none() {
            no_more(&self.words)?;
        }
        if self.replica.as_deref().is_some_and(|url| !is_url(url)) {
            return Err(Failure::usage("--replica takes a whole URL."));
        }
        let pairs = arguments::pairs(&self.words)?;
        let probe = Probe::new(self.server.target(&place));
        let mut exam = Exam { options: self.server, place, probe, report: Report::default() };
        match exam.client().connect(exam.probe.clone()).await {
            Ok(client) => {
                let version = client.protocol_version();
                exam.report.server = client.server_info();
                exam.lists(&client).await;
                exam.stream(&client).await;
                client.close().await;
                exam.revisions(version).await;
                exam.sessions().await;
                if let Some(tool) = &self.call {
                    exam.trial(tool, pairs, self.replica.as_deref()).await;
                }
            }
            // With nothing there, there is nothing to examine.
            Err(error @ (Error::Setup(_) | Error::Unreachable(_))) => {
                return Err(unconnected(error));
            }
            Err(error) => exam.explain("connection", &error),
        }
        exam.stdout();
        exam.quirks();
        exam.report.show(out)
    }
}

impl Exam {
    fn timeout(&self) -> Duration {
        self.options.timeout().unwrap_or(DEFAULT_TIMEOUT)
    }

    fn client(&self) -> ClientBuilder {
        self.options.client().timeout(self.timeout())
    }

    /// Reports what this client has put up with, since others may not.
    fn quirks(&mut self) {
        for seen in crate::quirks::seen() {
            self.report.add(Level::Warn, "quirks", seen.message, seen.quirk.fix());
        }
    }

    fn is_http(&self) -> bool {
        matches!(self.place, Place::Url { .. })
    }

    async fn connect_at(&self, version: ProtocolVersion) -> Result<Client, Error> {
        self.client().protocol_versions(version).connect(self.probe.clone()).await
    }
}
