//! `call`, `read`, `prompt` and `listen`: one request each, and what it gives.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;

use clap::Args;
use compere_client::{Client, Error};
use compere_types::{Change, Content, RawJson, RawObject, ResourceContents, SubscriptionFilter};
use serde_json::json;

use crate::arguments;
use crate::failure::{Failure, Outcome};
use crate::target::{Options, Pairs, no_more};
use crate::terminal::{Out, Style, note, progress};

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

/// Types `pairs` by the schema of `tool`. A server need not list a tool in order to run it.
pub(crate) async fn tool_arguments(
    client: &Client,
    tool: &str,
    given: RawObject,
    pairs: Pairs,
) -> Result<RawJson, Error> {
    let tools = match client.list_tools().await {
        Err(Error::Protocol(_)) => Vec::new(),
        tools => tools?,
    };
    let schema = tools.into_iter().find(|it| it.name == tool).map(|it| it.input_schema);
    Ok(arguments::typed(given, pairs, &schema.unwrap_or_default()))
}

impl Call {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        let pairs = arguments::pairs(&self.words)?;
        let given = self.input.as_deref().map(arguments::from_file).transpose()?;
        let call = async |client: &Client| {
            let sent = tool_arguments(client, &self.tool, given.unwrap_or_default(), pairs).await?;
            let result = client.call_tool(&self.tool, sent).on_progress(progress).await?;
            let mut lines: Vec<_> = result.content.iter().map(describe).collect();
            if lines.is_empty() {
                lines.extend(result.structured_content.as_ref().map(ToString::to_string));
            }
            out.show(&result, &lines.join("\n"))?;
            if result.failed() { Err(Failure::SHOWN) } else { Ok(()) }
        };
        self.server.with_client(&place, call).await
    }
}

impl Read {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        no_more(&self.words)?;
        let read = async |client: &Client| {
            let result = client.read_resource(&self.uri).on_progress(progress).await?;
            if let [ResourceContents { text: None, .. }] = &result.contents[..]
                && !out.is_json
                && !stdout().is_terminal()
                && let Some(bytes) = result.contents[0].bytes()
            {
                return Ok(stdout().write_all(&bytes).and_then(|()| stdout().flush())?);
            }
            out.show(&result, &Vec::from_iter(result.contents.iter().map(contents)).join("\n"))
        };
        self.server.with_client(&place, read).await
    }
}

impl Prompt {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        let values = BTreeMap::from_iter(arguments::pairs(&self.words)?);
        let get = async |client: &Client| {
            let result = client.get_prompt(&self.name, values).on_progress(progress).await?;
            if out.is_json {
                return out.json(&result);
            }
            result.messages.iter().try_for_each(|said| {
                out.styled(Style::Bold, &format!("{:?}: ", said.role), &describe(&said.content))
            })
        };
        self.server.with_client(&place, get).await
    }
}

impl Listen {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let place = self.server.place(&mut self.words)?;
        let listen = async |client: &Client| {
            let filter =
                self.words.iter().fold(SubscriptionFilter::lists(), |all, it| all.resource(it));
            let mut changes = client.listen(filter).await?;
            for uri in self.words.iter().filter(|uri| !changes.accepted().uris().contains(uri)) {
                note(&format!("The server will not report changes to {uri}."));
            }
            note("Listening. Ctrl-C stops.");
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
            Ok(())
        };
        self.server.with_client(&place, listen).await
    }
}

fn describe(content: &Content) -> String {
    let size = || content.bytes().map_or(0, |bytes| bytes.len());
    match content {
        Content::Text(block) => block.text.clone(),
        Content::Image(block) => format!("[{}, {} bytes]", block.mime_type, size()),
        Content::Audio(block) => format!("[{}, {} bytes]", block.mime_type, size()),
        Content::Link(link) => format!("[link to {}]", link.uri),
        Content::Resource(block) => contents(&block.resource),
        other => json!(other).to_string(),
    }
}

fn contents(resource: &ResourceContents) -> String {
    let size = || resource.bytes().map_or(0, |bytes| bytes.len());
    resource.text.clone().unwrap_or_else(|| format!("[{}, {} bytes]", resource.uri, size()))
}
