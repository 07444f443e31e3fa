//! The lists, read as they are sent: a client would hide the very items that hosts choke on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use compere_client::{Client, Error};
use compere_types::jsonrpc::Params;
use compere_types::methods::{
    Discover, ListPrompts, ListResourceTemplates, ListResources, ListTools, Method,
};
use compere_types::{ErrorCode, excerpt};
use serde_json::Value;
use url::Url;

use super::report::{Level, counted};
use super::{Exam, invisible, schemas};
use crate::arguments::each;

const MOST_PAGES: usize = 1000;
const MOST_BYTES: usize = 64 << 20;
/// Model APIs take 64 characters, and hosts put the server's name in front.
const LONGEST_NAME: usize = 64;
/// OpenAI's API, and VS Code, take no more in one request.
const MOST_TOOLS: usize = 128;
/// An eighth of a context of 200,000 tokens, which is spent again on every turn.
const MOST_TOKENS: usize = 25_000;
const BYTES_IN_A_TOKEN: usize = 4;

/// Each list's method, and the key of its items.
const LISTS: [(&str, &str); 4] = [
    (ListTools::NAME, "tools"),
    (ListPrompts::NAME, "prompts"),
    (ListResources::NAME, "resources"),
    (ListResourceTemplates::NAME, "resourceTemplates"),
];

fn is_offered(client: &Client, method: &str) -> bool {
    let has = client.server_capabilities();
    match method {
        Discover::NAME => client.protocol_version().is_modern(),
        ListTools::NAME => has.tools(),
        ListPrompts::NAME => has.prompts(),
        _ => has.resources(),
    }
}

/// Reads a list into its types, so that the client reports any quirk in it. A list that fails has been
/// reported already.
async fn read_as_a_client(client: &Client, method: &str) {
    match method {
        ListTools::NAME => drop(client.list_tools().await),
        ListPrompts::NAME => drop(client.list_prompts().await),
        ListResources::NAME => drop(client.list_resources().await),
        ListResourceTemplates::NAME => drop(client.list_resource_templates().await),
        _ => {}
    }
}

impl Exam {
    pub(super) async fn lists(&mut self, client: &Client) {
        let has = client.server_capabilities();
        let is_modern = client.protocol_version().is_modern();
        let mut unhinted = Vec::new();
        let methods = [(Discover::NAME, "")].into_iter().chain(LISTS);
        for (method, key) in methods.filter(|(method, _)| is_offered(client, method)) {
            match pages(client, method).await {
                Ok(pages) => {
                    unhinted.extend((!pages.iter().all(has_hints)).then_some(method));
                    read_as_a_client(client, method).await;
                    let items = Vec::from_iter(pages.iter().flat_map(|page| each(&page[key])));
                    match method {
                        ListTools::NAME => {
                            self.tools(&items);
                            self.size(&items);
                        }
                        ListPrompts::NAME => self.duplicates("names", "prompt", "name", &items),
                        ListResources::NAME => self.resources(&items),
                        ListResourceTemplates::NAME => {
                            self.duplicates("names", "template", "uriTemplate", &items);
                        }
                        _ => {}
                    }
                    for item in items {
                        let name = excerpt(item["name"].as_str().unwrap_or_default());
                        self.hidden_text(&format!("{name:?}, of {method},"), item);
                    }
                }
                Err(Error::Protocol(error))
                    if error.code == ErrorCode::METHOD_NOT_FOUND
                        && method == ListResourceTemplates::NAME => {}
                Err(error) => self.explain("lists", &error),
            }
        }
        self.hidden_text("The text of the instructions", &client.instructions().into());
        if !has.tools() {
            let level = if has.prompts() || has.resources() { Level::Warn } else { Level::Fail };
            let fix = "Register the tools before serving, so that it declares `tools`.";
            self.report.add(level, "tools", "Zero tools: it does not declare any.", fix);
        }
        if is_modern && !unhinted.is_empty() {
            self.report.fail(
                "cache",
                format!("Cache hints are missing from {}.", unhinted.join(", ")),
                "Give each result `ttlMs` (0 will do) and `cacheScope` (\"private\" will do).",
            );
        } else if is_modern {
            self.report.pass("cache", "The lists have cache hints.");
        }
    }

    /// Fetches the lists, so that they are checked against the schema of an older revision too.
    pub(super) async fn older_lists(&self, client: &Client) {
        for (method, _) in LISTS.into_iter().filter(|(method, _)| is_offered(client, method)) {
            // The newest revision has shown whether a list can be had at all.
            let _ = pages(client, method).await;
        }
    }

    fn hidden_text(&mut self, owner: &str, value: &Value) {
        if let Some(character) = invisible::first_in(value) {
            let message =
                format!("{owner} has the invisible character U+{:04X}.", u32::from(character));
            let fix = "Remove it. A model reads such text, and a person who reviews it does not.";
            self.report.add(Level::Warn, "text", message, fix);
        }
    }

    fn size(&mut self, tools: &[&Value]) {
        let shown = |tool: &&Value| {
            ["name", "description", "inputSchema"].map(|key| tool[key].to_string().len())
        };
        let tokens = tools.iter().flat_map(shown).sum::<usize>() / BYTES_IN_A_TOKEN;
        if tools.len() > MOST_TOOLS || tokens > MOST_TOKENS {
            let message = format!(
                "The list is too large for a model's context: {}, in about {tokens} tokens.",
                counted(tools.len(), "tool")
            );
            let fix = "Stay within 128 tools and 25,000 tokens. Shorten descriptions, or split the server.";
            self.report.add(Level::Warn, "size", message, fix);
        }
    }

    /// Fails items that share the `key` by which a client asks for one.
    fn duplicates(&mut self, check: &'static str, kind: &str, key: &str, items: &[&Value]) {
        let mut counts = BTreeMap::<&str, usize>::new();
        for value in items.iter().filter_map(|item| item[key].as_str()) {
            *counts.entry(value).or_default() += 1;
        }
        for (value, count) in counts.into_iter().filter(|(_, count)| *count > 1) {
            let message =
                format!("Duplicate {kind}: {:?} is listed {count} times.", excerpt(value));
            self.report.fail(
                check,
                message,
                "Rename one, since a client can reach only one of them.",
            );
        }
    }

    fn resources(&mut self, resources: &[&Value]) {
        self.duplicates("names", "resource", "uri", resources);
        for uri in resources.iter().filter_map(|resource| resource["uri"].as_str()) {
            if let Err(error) = Url::parse(uri) {
                let message = format!("Some clients refuse the URI {:?}: {error}.", excerpt(uri));
                let fix =
                    "Start it with a scheme, as in `notes://today`, and percent-encode the rest.";
                self.report.add(Level::Warn, "names", message, fix);
            }
        }
    }

    fn tools(&mut self, tools: &[&Value]) {
        if tools.is_empty() {
            let fix = "Register the tools before serving, on the server that is served.";
            return self.report.fail("tools", "Zero tools: its list is empty.", fix);
        }
        let name = |tool: &Value| tool["name"].as_str().unwrap_or_default().to_owned();
        self.duplicates("tools", "tool", "name", tools);
        self.report.pass("tools", format!("{}.", counted(tools.len(), "tool")));
        for name in BTreeSet::from_iter(tools.iter().map(|tool| name(tool))) {
            let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            if !(1..=LONGEST_NAME).contains(&name.len()) || !name.chars().all(is_safe) {
                let message = format!("Hosts refuse the tool name {:?}.", excerpt(&name));
                self.report.fail("names", message, "Use at most 64 letters, digits, `_` and `-`.");
            }
        }
        for tool in tools {
            for (level, what, fix) in schemas::faults(tool) {
                let message = format!("Tool {:?}: {what}.", excerpt(&name(tool)));
                self.report.add(level, "schemas", message, fix);
            }
        }
        self.report.pass("schemas", "None has a form that hosts are known to refuse.");
    }
}

fn has_hints(result: &Value) -> bool {
    result["ttlMs"].as_f64().is_some_and(|ttl| ttl >= 0.0)
        && matches!(result["cacheScope"].as_str(), Some("public" | "private"))
}

async fn pages(client: &Client, method: &str) -> Result<Vec<Value>, Error> {
    let mut pages = Vec::new();
    let mut params = Params::default();
    let mut seen = HashSet::new();
    let mut size = 0;
    while pages.len() < MOST_PAGES && size < MOST_BYTES {
        let json = client.request_raw(method, params.clone()).await?;
        size += json.as_str().len();
        let page: Value = json.decode().map_err(|error| Error::bad_answer(error.to_string()))?;
        let cursor = page["nextCursor"].as_str().map(str::to_owned);
        pages.push(page);
        let Some(cursor) = cursor else { return Ok(pages) };
        params.fields.insert("cursor", cursor.as_str());
        if !seen.insert(cursor) {
            break;
        }
    }
    Err(Error::bad_answer(format!("{method} has no last page")))
}
