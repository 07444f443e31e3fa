//! The servers in a host's file of JSON, which may have comments.

use std::collections::HashSet;
use std::path::Path;

use compere_host::Config;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};

use super::hosts::Host;
use super::{Servers, URL_KEYS};

/// Each key that servers may be under, and the host that it stands for when nothing else says.
const SECTIONS: [(&str, Host); 3] =
    [("mcpServers", Host::Unknown), ("servers", Host::Vscode), ("context_servers", Host::Zed)];
/// What else a file that is only for servers may hold.
const COMPANIONS: [&str; 3] = ["$schema", "inputs", "sandbox"];

pub(super) struct JsonServers {
    pub(super) host: Host,
    root: CstRootNode,
    /// The object that has the section, or will have.
    owner: CstObject,
}

impl JsonServers {
    pub(super) fn read(text: &str, path: &Path, host: Option<Host>) -> Result<Self, String> {
        let root = parse(text, host)?;
        let top = root.object_value_or_create().ok_or("it must hold an object, in braces")?;
        // VS Code's settings file has its servers one level down.
        let nested = top.object_value("mcp").filter(|mcp| mcp.get("servers").is_some());
        let owner = nested.unwrap_or(top.clone());
        let present = SECTIONS.into_iter().find(|(key, _)| owner.get(key).is_some());
        let is_named = host.is_some();
        let host = host.or(present.map(|(_, host)| host)).unwrap_or(Host::Unknown);
        let key = host.section();
        no_repeats(&top)?;
        no_repeats(&owner)?;
        if owner.get(key).is_some() {
            let section = owner.object_value(key).ok_or(format!("`{key}` is not an object"))?;
            no_repeats(&section)?;
            let entries = section.properties();
            if !is_named && !entries.is_empty() && !entries.iter().any(is_a_server) {
                return Err(format!("what it has under `{key}` are not MCP servers"));
            }
        } else if let Some((other, _)) = present {
            let host = host.name();
            return Err(format!("its servers are under `{other}`, and {host} reads `{key}`"));
        } else if !host.shares(path) && names(&top).any(|name| !COMPANIONS.contains(&&*name)) {
            return Err(format!(
                "it does not look like a file of MCP servers. If it is one, add \"{key}\": {{}} to it"
            ));
        }
        Ok(Self { host, root, owner })
    }

    fn section(&self) -> CstObject {
        self.owner.object_value_or_set(self.host.section())
    }
}

impl Servers for JsonServers {
    fn get(&self, name: &str) -> Result<Option<Map<String, Value>>, String> {
        let Some(server) = self.section().get(name) else { return Ok(None) };
        let server = server.object_value().ok_or(format!("`{name}` is not an object"))?;
        no_repeats(&server)?;
        for member in server.properties().iter().filter_map(CstObjectProp::object_value) {
            no_repeats(&member)?;
        }
        Ok(server.to_serde_value().and_then(|server| server.as_object().cloned()))
    }

    fn set(&mut self, name: &str, members: &Map<String, Value>) {
        let section = self.section();
        match section.object_value(name) {
            Some(server) => merge(&server, members),
            None => drop(section.append(name, input(&members.clone().into()))),
        }
    }

    fn remove_member(&mut self, name: &str, key: &str) {
        if let Some(member) = self.section().object_value(name).and_then(|server| server.get(key)) {
            member.remove();
        }
    }

    fn remove(&mut self, name: &str) {
        if let Some(server) = self.section().get(name) {
            server.remove();
        }
    }

    fn text(&self) -> String {
        self.root.to_string()
    }
}

/// As strictly as `host` does, since it gets no server from a file that it cannot read.
fn parse(text: &str, host: Option<Host>) -> Result<CstRootNode, String> {
    let is_plain_json = matches!(host, Some(Host::ClaudeCode | Host::ClaudeDesktop));
    let options = ParseOptions {
        allow_comments: !is_plain_json,
        allow_trailing_commas: !is_plain_json && host != Some(Host::Gemini),
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| match Config::parse(text) {
        // That reader knows the usual causes.
        Err(known) if known.line() == Some(error.line_display()) => {
            format!("line {}: {}", error.line_display(), known.cause())
        }
        _ => format!("line {}: {}", error.line_display(), error.kind()),
    })
}

fn names(object: &CstObject) -> impl Iterator<Item = String> {
    object.properties().into_iter().filter_map(|member| member.decoded_name())
}

/// Hosts keep the last of two equal keys, and drop the other without a word.
fn no_repeats(object: &CstObject) -> Result<(), String> {
    let mut seen = HashSet::new();
    match names(object).find(|name| !seen.insert(name.clone())) {
        Some(name) => Err(format!("`{name}` is there twice. Keep one")),
        None => Ok(()),
    }
}

fn is_a_server(entry: &CstObjectProp) -> bool {
    let has = |key: &str| entry.object_value().is_some_and(|server| server.get(key).is_some());
    has("command") || has("settings") || URL_KEYS.into_iter().any(has)
}

fn merge(object: &CstObject, members: &Map<String, Value>) {
    for (key, value) in members {
        // The name of a header is the same in any case.
        let old = object.properties().into_iter().find(|member| {
            member.decoded_name().is_some_and(|name| name.eq_ignore_ascii_case(key))
        });
        let Some(old) = object.get(key).or(old) else {
            object.append(key, input(value));
            continue;
        };
        match (old.object_value(), value) {
            (Some(inner), Value::Object(members)) => merge(&inner, members),
            _ if old.decoded_name().as_ref() == Some(key) => old.set_value(input(value)),
            _ => drop(old.replace_with(key, input(value))),
        }
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, member)| (key.clone(), input(member))).collect(),
        ),
        text => CstInputValue::String(text.as_str().unwrap_or_default().into()),
    }
}
