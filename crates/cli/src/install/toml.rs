//! The servers in Codex's `config.toml`.

use std::path::Path;

use compere_host::Config;
use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use super::Servers;
use super::hosts::Host;

const SECTION: &str = "mcp_servers";

pub(super) struct TomlServers {
    document: DocumentMut,
    has_crlf: bool,
}

impl TomlServers {
    pub(super) fn read(text: &str, path: &Path) -> Result<Self, String> {
        // That reader knows the usual causes of an error, and quotes no value.
        Config::parse_toml(text)
            .map_err(|error| format!("line {}: {}", error.line().unwrap_or(1), error.cause()))?;
        let document: DocumentMut = text.parse().map_err(|_| "it is not TOML")?;
        if !document.is_empty() && !document.contains_key(SECTION) && !Host::Codex.shares(path) {
            return Err(format!(
                "it does not look like Codex's config. If it is, add the line [{SECTION}] to it"
            ));
        }
        Ok(Self { document, has_crlf: text.contains("\r\n") })
    }

    fn section(&mut self) -> &mut Item {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        self.document.entry(SECTION).or_insert(unwritten.into())
    }
}

impl Servers for TomlServers {
    fn get(&self, name: &str) -> Result<Option<Map<String, Value>>, String> {
        let Some(server) = self.document.get(SECTION).and_then(|all| all.get(name)) else {
            return Ok(None);
        };
        let server = server.as_table_like().ok_or(format!("`{name}` is not a table"))?;
        let member = |item: &Item| match item.as_array() {
            Some(items) => items.iter().map(|item| Value::from(item.as_str())).collect(),
            None => Value::from(item.as_str()),
        };
        Ok(Some(server.iter().map(|(key, item)| (key.into(), member(item))).collect()))
    }

    fn set(&mut self, name: &str, members: &Map<String, Value>) {
        let section = self.section();
        let empty = if section.is_table() {
            toml_edit::table()
        } else {
            toml_edit::value(InlineTable::new())
        };
        if let Some(server) = section[name].or_insert(empty).as_table_like_mut() {
            merge(server, members);
        }
    }

    fn remove_member(&mut self, name: &str, key: &str) {
        if let Some(server) = self.section()[name].as_table_like_mut() {
            server.remove(key);
        }
    }

    fn remove(&mut self, name: &str) {
        if let Some(section) = self.section().as_table_like_mut() {
            section.remove(name);
        }
    }

    fn text(&self) -> String {
        let text = self.document.to_string();
        if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}

fn merge(table: &mut dyn TableLike, members: &Map<String, Value>) {
    for (key, value) in members {
        if let Value::Object(members) = value
            && let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut)
        {
            merge(inner, members);
        } else if let Some(Item::Value(old)) = table.get_mut(key) {
            let comments = old.decor().clone();
            *old = converted(value);
            *old.decor_mut() = comments;
        } else {
            table.insert(key, converted(value).into());
        }
    }
}

fn converted(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => Array::from_iter(items.iter().map(converted)).into(),
        Value::Object(members) => {
            InlineTable::from_iter(members.iter().map(|(key, it)| (key, converted(it)))).into()
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}
