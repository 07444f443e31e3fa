//! From the text of a config file in JSON to its servers. A fault is pinned to its line.

use std::collections::HashSet;

use compere_types::excerpt;
use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::ConfigError;
use super::entry::Pairs;
use super::error::SINGLE_BACKSLASH;
use super::tool_names::ToolNames;
use super::written::{Address, Servers, Written};

// Hosts differ in what they call each of these.
const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const INCLUDING_KEYS: [&str; 4] = ["includeTools", "enabledTools", "enabled_tools", "tools"];
const EXCLUDING_KEYS: [&str; 3] = ["excludeTools", "disabledTools", "disabled_tools"];

pub(super) fn servers(text: &str) -> Result<Servers, ConfigError> {
    // These are slips that hosts refuse. With the second, `"C:\Users"` would lose its backslash.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let cause = format!("{}, at column {}", error.kind(), error.column_display());
        ConfigError::syntax(text, error.range().start, &cause)
    })?;
    let Some(root) = &parsed.value else { return Ok(Vec::new()) };
    let reader = Reader(text);
    let top = reader.object(root, "the file")?;
    // Here VS Code's settings have their servers, and Gemini's say which may run.
    let setting = |key| top.get_object("mcp").and_then(|mcp| get(mcp, key));
    let sections =
        [top.get("mcpServers"), top.get("servers"), top.get("context_servers"), setting("servers")];
    if sections.iter().all(Option::is_none) && !top.properties.is_empty() {
        return Err(reader.fault(root, "it has no `mcpServers` or `servers`. Put them under one"));
    }
    let allowed = setting("allowed").map(|it| reader.list(it)).transpose()?;
    let excluded = setting("excluded").map(|it| reader.list(it)).transpose()?.unwrap_or_default();
    let mut servers = Vec::new();
    for section in sections.into_iter().flatten() {
        for server in &reader.object(&section.value, &named(section))?.properties {
            let name = server.name.as_str();
            let has_it = |names: &Vec<String>| names.iter().any(|it| it.eq_ignore_ascii_case(name));
            if has_it(&excluded) || !allowed.as_ref().is_none_or(has_it) {
                continue;
            }
            if let Some(entry) = reader.server(server).map_err(|it| it.to_string()).transpose() {
                servers.push((name.to_owned(), entry));
            }
        }
    }
    Ok(servers)
}

/// The member called `key`, unless it is null.
fn get<'o, 'a>(object: &'o Object<'a>, key: &str) -> Option<&'o ObjectProp<'a>> {
    object.get(key).filter(|member| member.value.as_null_keyword().is_none())
}

fn named(property: &ObjectProp<'_>) -> String {
    format!("`{}`", excerpt(property.name.as_str()))
}

struct Reader<'a>(&'a str);

impl Reader<'_> {
    /// `None` for a server that is switched off.
    fn server(&self, server: &ObjectProp<'_>) -> Result<Option<Written>, ConfigError> {
        let name = named(server);
        let object = self.object(&server.value, &name)?;
        let get = |key: &str| get(object, key);
        let flag = |key| get(key).map(|it| self.flag(it)).transpose();
        if flag("disabled")? == Some(true) || flag("enabled")? == Some(false) {
            return Ok(None);
        }
        if flag("sandboxEnabled")? == Some(true) {
            let cause = format!(
                "{name} has `sandboxEnabled`, and there is no sandbox here to run it in. To run it \
                 with no sandbox, list it in a file without that key"
            );
            return Err(self.fault(server, cause));
        }
        let text = |it: &ObjectProp<'_>| self.text(&it.value, &named(it));
        let pairs = |key| get(key).map_or(Ok(Vec::new()), |it| self.pairs(it));
        let address = match (get("command"), URL_KEYS.into_iter().find_map(get)) {
            (Some(command), None) => Address::Command {
                program: text(command)?,
                arguments: get("args").map_or(Ok(Vec::new()), |it| self.list(it))?,
                directory: get("cwd").map(text).transpose()?,
            },
            (None, Some(url)) => {
                let kind = get("type").or(get("transport")).and_then(|it| it.value.as_string_lit());
                let is_old_sse = kind.is_some_and(|kind| kind.value == "sse");
                Address::Url { url: text(url)?, headers: pairs("headers")?, is_old_sse }
            }
            _ => {
                let cause = format!("{name} must have either `command` or `url`");
                return Err(self.fault(server, cause));
            }
        };
        Ok(Some(Written {
            address,
            env: pairs("env")?,
            env_file: get("envFile").map(text).transpose()?,
            tools: self.tools(object)?,
            is_literal: false,
        }))
    }

    fn tools(&self, server: &Object<'_>) -> Result<ToolNames, ConfigError> {
        let mut tools = ToolNames::default();
        let wrong = |list, cause| self.fault(list, format!("{} {cause}", named(list)));
        for list in INCLUDING_KEYS.into_iter().filter_map(|key| get(server, key)) {
            tools.include(self.list(list)?).map_err(|cause| wrong(list, cause))?;
        }
        for list in EXCLUDING_KEYS.into_iter().filter_map(|key| get(server, key)) {
            tools.exclude(self.list(list)?).map_err(|cause| wrong(list, cause))?;
        }
        Ok(tools)
    }

    fn flag(&self, flag: &ObjectProp<'_>) -> Result<bool, ConfigError> {
        let wrong = || self.fault(flag, format!("{} must be true or false, unquoted", named(flag)));
        Ok(flag.value.as_boolean_lit().ok_or_else(wrong)?.value)
    }

    fn object<'v, 'a>(
        &self,
        value: &'v Value<'a>,
        what: &str,
    ) -> Result<&'v Object<'a>, ConfigError> {
        let wrong = || self.fault(value, format!("{what} must be an object, in braces"));
        let object = value.as_object().ok_or_else(wrong)?;
        let mut seen = HashSet::new();
        match object.properties.iter().find(|it| !seen.insert(it.name.as_str())) {
            Some(it) => Err(self.fault(it, format!("{} is there twice. Keep one", named(it)))),
            None => Ok(object),
        }
    }

    fn list(&self, list: &ObjectProp<'_>) -> Result<Vec<String>, ConfigError> {
        let name = named(list);
        let wrong = || self.fault(list, format!(r#"{name} must be a list, such as ["a", "b"]"#));
        let items = &list.value.as_array().ok_or_else(wrong)?.elements;
        items.iter().map(|item| self.text(item, &format!("each of {name}"))).collect()
    }

    fn pairs(&self, map: &ObjectProp<'_>) -> Result<Pairs, ConfigError> {
        let members = self.object(&map.value, &named(map))?.properties.iter();
        let set = members.filter(|it| it.value.as_null_keyword().is_none());
        set.map(|it| Ok((it.name.as_str().into(), self.text(&it.value, &named(it))?))).collect()
    }

    /// A port or a flag is often written without quotes.
    fn text(&self, value: &Value<'_>, what: &str) -> Result<String, ConfigError> {
        match value {
            Value::StringLit(text) if is_mangled_path(&text.value) => {
                Err(self.fault(value, SINGLE_BACKSLASH))
            }
            Value::StringLit(text) => Ok(text.value.to_string()),
            Value::NumberLit(number) => Ok(number.value.into()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => Err(self.fault(value, format!("{what} must be a string"))),
        }
    }

    fn fault(&self, at: &impl Ranged, cause: impl Into<String>) -> ConfigError {
        ConfigError::at(self.0, at.start(), cause)
    }
}

/// `"C:\tools\node"` is valid JSON, with a tab and a line end in it.
fn is_mangled_path(text: &str) -> bool {
    matches!(text.as_bytes(), [drive, b':', next, ..] if drive.is_ascii_alphabetic() && next.is_ascii_control())
}
