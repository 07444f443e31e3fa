//! `call`, `read`, `prompt` and `listen`: one request each, and what it gives.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::path::PathBuf;

use clap::Args;
use compere_client::{Client, Error, InvalidOutput};
use compere_types::{CallToolResult, Change, SubscriptionFilter, ToolInfo};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::payload::{Destination, Part, describe};
use crate::target::{Options, no_more};
use crate::terminal::{Out, Style, inform, note, progress, warn};
use crate::{arguments, old_tasks};

#[derive(Args)]
pub(crate) struct Call {
    /// The tool's name
    tool: String,
    /// Arguments, typed by the tool's schema; then the URL, if the server has one
    #[arg(value_name = "KEY=VALUE")]
    words: Vec<String>,
    /// Read the arguments from a file of JSON, or from stdin for `-`. KEY=VALUE wins over it
    #[arg(long, short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Also send keys that the tool's schema does not name
    #[arg(long)]
    allow_unknown_keys: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    server: Options,
}

#[derive(Args)]
pub(crate) struct Read {
    /// The resource's URI
    uri: String,
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    server: Options,
}

#[derive(Args)]
pub(crate) struct Prompt {
    /// The prompt's name
    name: String,
    /// Arguments; then the URL, if the server has one
    #[arg(value_name = "KEY=VALUE")]
    words: Vec<String>,
    #[command(flatten)]
    server: Options,
}

#[derive(Args)]
pub(crate) struct Listen {
    /// Resources to watch; then the URL, if the server has one
    #[arg(value_name = "URI")]
    words: Vec<String>,
    #[command(flatten)]
    server: Options,
}

/// The tool called `name`, if it is listed. A server need not list a tool in order to run it.
pub(crate) async fn find_tool(client: &Client, name: &str) -> Result<Option<ToolInfo>, Error> {
    let tools = match client.list_tools().await {
        Err(Error::Protocol(_)) => Vec::new(),
        tools => tools?,
    };
    Ok(tools.into_iter().find(|tool| tool.name == name))
}

impl Call {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let server = self.server.server(&mut self.words)?;
        let pairs = arguments::pairs(&self.words)?;
        let input = self.input.clone();
        // On a thread, so that a signal is heard while stdin is waited for.
        let given = tokio::task::spawn_blocking(move || input.as_deref().map(arguments::from_file));
        let given = given.await.map_err(Failure::usage)?.transpose()?;
        let call = async |client: &Client| {
            let tool = find_tool(client, &self.tool).await?;
            let schema = tool.as_ref().map(|tool| tool.input_schema.clone()).unwrap_or_default();
            let sent = arguments::typed(given.unwrap_or_default(), pairs, &schema);
            if !self.allow_unknown_keys
                && let Some(fault) = arguments::unknown_key(&sent, &schema)
            {
                return Err(Failure::usage(format!(
                    "{fault} To send it, add --allow-unknown-keys."
                )));
            }
            let outcome = if tool.is_some_and(|tool| old_tasks::is_required_by(&tool, client)) {
                old_tasks::call(client, &self.tool, sent, self.server.client.total_timeout()).await
            } else {
                client.call_tool(&self.tool, sent).on_progress(progress).await
            };
            // The tool has run, so its result is given, though the command fails.
            if let Err(error) = &outcome
                && let Some(invalid) =
                    error.source().and_then(|it| it.downcast_ref::<InvalidOutput>())
            {
                self.show(&invalid.result, out)?;
            }
            self.show(&outcome?, out)
        };
        server.with_client(call).await
    }

    fn show(&self, result: &CallToolResult, out: Out) -> Outcome {
        let mut parts: Vec<_> = result.content.iter().map(Part::of_content).collect();
        if parts.is_empty() {
            parts.extend(result.structured_content.as_ref().map(|it| Part::Text(it.to_string())));
        }
        if !result.failed() {
            return self.destination.write(out, result, &parts);
        }
        // A file or a pipe must not take a failure for the result.
        if out.is_json {
            out.json(result)?;
        } else {
            note(&describe(&parts));
        }
        Err(Failure::SHOWN)
    }
}

impl Read {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let server = self.server.server(&mut self.words)?;
        no_more(&self.words)?;
        let read = async |client: &Client| {
            let result = client.read_resource(&self.uri).on_progress(progress).await?;
            let parts: Vec<_> = result.contents.iter().map(Part::of_resource).collect();
            self.destination.write(out, &result, &parts)
        };
        server.with_client(read).await
    }
}

impl Prompt {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let server = self.server.server(&mut self.words)?;
        let values = BTreeMap::from_iter(arguments::pairs(&self.words)?);
        let get = async |client: &Client| {
            let result = client.get_prompt(&self.name, values).on_progress(progress).await?;
            if out.is_json {
                return out.json(&result);
            }
            result.messages.iter().try_for_each(|said| {
                out.styled(
                    Style::Bold,
                    &format!("{:?}: ", said.role),
                    Part::of_content(&said.content).describe(),
                )
            })
        };
        server.with_client(get).await
    }
}

impl Listen {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let server = self.server.server(&mut self.words)?;
        let listen = async |client: &Client| {
            let filter =
                self.words.iter().fold(SubscriptionFilter::lists(), |all, it| all.resource(it));
            let mut changes = client.listen(filter).await?;
            for uri in self.words.iter().filter(|uri| !changes.accepted().uris().contains(uri)) {
                warn(&format!("The server will not report changes to {uri}."));
            }
            inform("Listening. Ctrl-C stops.");
            while let Some(change) = changes.next().await.transpose()? {
                let text = match &change {
                    Change::Resource(uri) => format!("Resource updated: {uri}"),
                    list => format!("{list:?} changed"),
                };
                let notice = change.to_notification();
                out.show(
                    &json!({ "method": notice.method(), "params": notice.params.to_json() }),
                    &text,
                )?;
            }
            inform("The server has ended the stream.");
            Ok(())
        };
        server.with_client(listen).await
    }
}
