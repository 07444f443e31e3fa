//! `list`: what a server offers, or all the servers of a config file.

use std::path::{Path, PathBuf};

use clap::Args;
use compere_client::{Client, Error};
use compere_host::{Config, Group, Listing};
use compere_types::{ErrorCode, PromptInfo, ResourceInfo, ResourceTemplateInfo, ToolInfo};
use serde::Serialize;
use serde_json::Value;

use crate::arguments::each;
use crate::failure::{Failure, Outcome};
use crate::target::{Options, no_more};
use crate::terminal::{Out, Style, brief, note};

#[derive(Args)]
pub(crate) struct List {
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    /// Start and list all the servers in a host's config file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["words", "command", "headers", "variables", "inherit_env"])]
    config: Option<PathBuf>,
    #[command(flatten)]
    server: Options,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Offer {
    tools: Vec<ToolInfo>,
    prompts: Vec<PromptInfo>,
    resources: Vec<ResourceInfo>,
    resource_templates: Vec<ResourceTemplateInfo>,
}

impl List {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        if let Some(path) = &self.config {
            return list_group(path, self.server, out).await;
        }
        let place = self.server.place(&mut self.words)?;
        no_more(&self.words)?;
        self.server.with_client(&place, async |client| Offer::of(client).await?.show(out)).await
    }
}

async fn list_group(path: &Path, options: Options, out: Out) -> Outcome {
    fn items<T>(listing: Listing<T>, problems: &mut Vec<String>) -> Vec<T> {
        problems.extend(listing.problems.iter().map(ToString::to_string));
        listing.items.into_iter().map(|item| item.info).collect()
    }

    let mut group = Group::builder().config(Config::load(path).map_err(Failure::usage)?);
    if let Some(timeout) = options.timeout() {
        group = group.timeout(timeout);
    }
    let group = group.client(move |_| options.client()).connect().await;
    let mut problems = Vec::new();
    let offer = Offer {
        tools: items(group.list_tools().await, &mut problems),
        prompts: items(group.list_prompts().await, &mut problems),
        resources: items(group.list_resources().await, &mut problems),
        resource_templates: items(group.list_resource_templates().await, &mut problems),
    };
    group.close().await;
    offer.show(out)?;
    problems.sort();
    problems.dedup();
    problems.iter().for_each(|problem| note(problem));
    if problems.is_empty() { Ok(()) } else { Err(Failure::SHOWN) }
}

/// Many servers declare resources, and then lack one of the two lists.
async fn offered<T>(
    is_declared: bool,
    list: impl Future<Output = Result<Vec<T>, Error>>,
) -> Result<Vec<T>, Error> {
    match if is_declared { list.await } else { Ok(Vec::new()) } {
        Err(Error::Protocol(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => Ok(Vec::new()),
        outcome => outcome,
    }
}

impl Offer {
    async fn of(client: &Client) -> Result<Self, Error> {
        let has = client.server_capabilities();
        Ok(Self {
            tools: offered(has.tools(), client.list_tools()).await?,
            prompts: offered(has.prompts(), client.list_prompts()).await?,
            resources: offered(has.resources(), client.list_resources()).await?,
            resource_templates: offered(has.resources(), client.list_resource_templates()).await?,
        })
    }

    fn show(&self, out: Out) -> Outcome {
        if out.is_json {
            return out.json(self);
        }
        let tools = self.tools.iter().map(|it| (tool_signature(it), &it.description));
        let prompts = self.prompts.iter().map(|it| {
            let arguments = it.arguments.iter().flatten();
            let arguments = arguments.map(|it| (it.name.as_str(), it.required == Some(true)));
            (signature(&it.name, arguments), &it.description)
        });
        let fixed = self.resources.iter().map(|it| (it.uri.clone(), &it.description));
        let templates =
            self.resource_templates.iter().map(|it| (it.uri_template.clone(), &it.description));
        let sections: [(_, Vec<_>); 3] = [
            ("Tools", tools.collect()),
            ("Prompts", prompts.collect()),
            ("Resources", fixed.chain(templates).collect()),
        ];
        if sections.iter().all(|(_, items)| items.is_empty()) {
            note("Nothing is offered. `compere doctor` may say why.");
        }
        for (heading, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
            out.styled(Style::Bold, heading, "")?;
            for (name, description) in items {
                out.line(&format!("  {}", name.replace('\n', " ")))?;
                description.iter().try_for_each(|it| out.line(&format!("      {}", brief(it))))?;
            }
        }
        Ok(())
    }
}

fn tool_signature(tool: &ToolInfo) -> String {
    let required = tool.input_schema.get("required").unwrap_or(&Value::Null);
    let fields = tool.input_schema.get("properties").and_then(Value::as_object).into_iter();
    let names = fields.flat_map(|fields| fields.keys());
    signature(&tool.name, names.map(|name| (name.as_str(), each(required).any(|it| it == name))))
}

/// Such as `forecast(city, days?)`.
fn signature<'a>(name: &str, arguments: impl Iterator<Item = (&'a str, bool)>) -> String {
    let show = |(name, is_required)| format!("{name}{}", if is_required { "" } else { "?" });
    format!("{name}({})", arguments.map(show).collect::<Vec<_>>().join(", "))
}
