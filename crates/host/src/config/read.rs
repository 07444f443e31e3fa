//! From the text of a config file to its servers. A fault is pinned to its line.

use std::collections::HashSet;

use compere_types::excerpt;
use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{ConfigError, Entry, Launch, Pairs};

/// Hosts differ in what they call a server's URL.
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

pub(super) fn servers(text: &str) -> Result<Vec<(String, Entry)>, ConfigError> {
    // A missing comma is a slip that hosts refuse, so it must not pass here.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let cause = format!("{}, at column {}", error.kind(), error.column_display());
        ConfigError { path: None, line: Some(error.line_display()), cause }
    })?;
    let Some(root) = &parsed.value else { return Ok(Vec::new()) };
    let reader = Reader(text);
    let top = reader.object(root, "the file")?;
    // VS Code's settings file has its servers one level down.
    let nested = top.get_object("mcp").and_then(|mcp| mcp.get("servers"));
    let sections = [top.get("mcpServers"), top.get("servers"), nested];
    if sections.iter().all(Option::is_none) && !top.properties.is_empty() {
        return Err(reader.fault(root, "it has no `mcpServers` or `servers`. Put them under one"));
    }
    let mut servers = Vec::new();
    for section in sections.into_iter().flatten() {
        for server in &reader.object(&section.value, &named(section))?.properties {
            let entry = reader.server(server).unwrap_or_else(|fault| Some(Err(fault.to_string())));
            servers.extend(entry.map(|entry| (server.name.as_str().to_owned(), entry)));
        }
    }
    Ok(servers)
}

fn named(property: &ObjectProp<'_>) -> String {
    format!("`{}`", excerpt(property.name.as_str()))
}

struct Reader<'a>(&'a str);

impl Reader<'_> {
    /// `None` for a server that is switched off.
    fn server(&self, server: &ObjectProp<'_>) -> Result<Option<Entry>, ConfigError> {
        let name = named(server);
        let object = self.object(&server.value, &name)?;
        let get = |key: &str| object.get(key).filter(|it| it.value.as_null_keyword().is_none());
        for (key, off) in [("disabled", true), ("enabled", false)] {
            let Some(flag) = get(key) else { continue };
            let wrong = || self.fault(flag, format!("`{key}` must be true or false, unquoted"));
            if flag.value.as_boolean_lit().ok_or_else(wrong)?.value == off {
                return Ok(None);
            }
        }
        let text = |it: &ObjectProp<'_>| self.text(&it.value, &named(it));
        let pairs = |key| get(key).map_or(Ok(Vec::new()), |it| self.pairs(it));
        let entry = match (get("command"), URL_KEYS.into_iter().find_map(get)) {
            (Some(_), None) if get("envFile").is_some() => {
                Err("`envFile` is not read. Move its variables into `env`.".into())
            }
            (Some(command), None) => Ok(Launch::Child {
                program: text(command)?,
                arguments: get("args").map_or(Ok(Vec::new()), |it| self.arguments(it))?,
                env: pairs("env")?,
                directory: get("cwd").map(text).transpose()?,
            }),
            (None, Some(url)) => {
                let kind = get("type").or(get("transport")).and_then(|it| it.value.as_string_lit());
                let is_old_sse = kind.is_some_and(|kind| kind.value == "sse");
                Ok(Launch::Http { url: text(url)?, headers: pairs("headers")?, is_old_sse })
            }
            _ => {
                let cause = format!("{name} must have either `command` or `url`");
                return Err(self.fault(server, cause));
            }
        };
        Ok(Some(entry))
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

    fn arguments(&self, list: &ObjectProp<'_>) -> Result<Vec<String>, ConfigError> {
        let wrong = || self.fault(list, r#"`args` must be a list, such as ["--port", "80"]"#);
        let items = &list.value.as_array().ok_or_else(wrong)?.elements;
        items.iter().map(|item| self.text(item, "each of `args`")).collect()
    }

    fn pairs(&self, map: &ObjectProp<'_>) -> Result<Pairs, ConfigError> {
        let members = self.object(&map.value, &named(map))?.properties.iter();
        let set = members.filter(|it| it.value.as_null_keyword().is_none());
        set.map(|it| Ok((it.name.as_str().into(), self.text(&it.value, &named(it))?))).collect()
    }

    /// A port or a flag is often written without quotes.
    fn text(&self, value: &Value<'_>, what: &str) -> Result<String, ConfigError> {
        match value {
            Value::StringLit(text) => Ok(text.value.to_string()),
            Value::NumberLit(number) => Ok(number.value.into()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string()),
            _ => Err(self.fault(value, format!("{what} must be a string"))),
        }
    }

    fn fault(&self, at: &impl Ranged, cause: impl Into<String>) -> ConfigError {
        let line = 1 + self.0.bytes().take(at.start()).filter(|&byte| byte == b'\n').count();
        ConfigError { path: None, line: Some(line), cause: cause.into() }
    }
}
