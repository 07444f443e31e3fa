//! From the text of Codex's `config.toml` to its servers. A fault is pinned to its line.

use toml_edit::{Document, Item, TableLike};

use super::ConfigError;
use super::entry::Pairs;
use super::tool_names::ToolNames;
use super::written::{Address, Servers, Written};

pub(super) fn servers(text: &str) -> Result<Servers, ConfigError> {
    let document = Document::parse(text).map_err(|error| {
        ConfigError::syntax(text, error.span().unwrap_or_default().start, error.message())
    })?;
    let Some(section) = document.get("mcp_servers") else { return Ok(Vec::new()) };
    let mut servers = Vec::new();
    for (name, server) in table(text, section, "mcp_servers")?.iter() {
        let entry =
            table(text, server, name).and_then(|table| Reader { text, table }.server(server));
        if let Some(entry) = entry.map_err(|fault| fault.to_string()).transpose() {
            servers.push((name.to_owned(), entry));
        }
    }
    Ok(servers)
}

fn table<'a>(text: &str, item: &'a Item, key: &str) -> Result<&'a dyn TableLike, ConfigError> {
    item.as_table_like().ok_or_else(|| fault(text, item, format!("`{key}` must be a table")))
}

fn fault(text: &str, item: &Item, cause: String) -> ConfigError {
    ConfigError::at(text, item.span().unwrap_or_default().start, cause)
}

/// Reads one server's table.
struct Reader<'a> {
    text: &'a str,
    table: &'a dyn TableLike,
}

impl Reader<'_> {
    /// `None` for a server that is switched off.
    fn server(&self, whole: &Item) -> Result<Option<Written>, ConfigError> {
        if self.read("enabled", "true or false", Item::as_bool)? == Some(false) {
            return Ok(None);
        }
        let wrong = |cause: String| fault(self.text, whole, cause);
        let address = match (self.string("command")?, self.string("url")?) {
            (Some(program), None) => Address::Command {
                program,
                arguments: self.strings("args")?.unwrap_or_default(),
                directory: self.string("cwd")?,
            },
            (None, Some(url)) => {
                Address::Url { url, headers: self.headers(whole)?, is_old_sse: false }
            }
            _ => return Err(wrong("it must have either `command` or `url`".into())),
        };
        let mut env = Pairs::new();
        for name in self.strings("env_vars")?.unwrap_or_default() {
            if let Ok(value) = std::env::var(&name) {
                env.push((name, value));
            }
        }
        env.extend(self.pairs("env")?);
        let mut tools = ToolNames::default();
        if let Some(names) = self.strings("enabled_tools")? {
            tools.include(names).map_err(|cause| wrong(format!("`enabled_tools` {cause}")))?;
        }
        if let Some(names) = self.strings("disabled_tools")? {
            tools.exclude(names).map_err(|cause| wrong(format!("`disabled_tools` {cause}")))?;
        }
        Ok(Some(Written { address, env, env_file: None, tools, is_literal: true }))
    }

    fn headers(&self, whole: &Item) -> Result<Pairs, ConfigError> {
        let mut headers = self.pairs("http_headers")?;
        for (header, variable) in self.pairs("env_http_headers")? {
            if let Ok(value) = std::env::var(variable) {
                headers.push((header, value));
            }
        }
        if let Some(variable) = self.string("bearer_token_env_var")? {
            let unset = "the variable that `bearer_token_env_var` names is not set";
            let token =
                std::env::var(variable).map_err(|_| fault(self.text, whole, unset.into()))?;
            headers.push(("Authorization".into(), format!("Bearer {token}")));
        }
        Ok(headers)
    }

    fn string(&self, key: &str) -> Result<Option<String>, ConfigError> {
        self.read(key, "a string", |item| item.as_str().map(Into::into))
    }

    fn strings(&self, key: &str) -> Result<Option<Vec<String>>, ConfigError> {
        self.read(key, "a list of strings", |item| {
            item.as_array()?.iter().map(|value| value.as_str().map(Into::into)).collect()
        })
    }

    fn pairs(&self, key: &str) -> Result<Pairs, ConfigError> {
        let pairs = self.read(key, "a table of strings", |item| {
            let members = item.as_table_like()?.iter();
            members.map(|(name, value)| Some((name.into(), value.as_str()?.into()))).collect()
        });
        Ok(pairs?.unwrap_or_default())
    }

    fn read<T>(
        &self,
        key: &str,
        kind: &str,
        convert: impl FnOnce(&Item) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(item) = self.table.get(key) else { return Ok(None) };
        let value = convert(item);
        value.map(Some).ok_or_else(|| fault(self.text, item, format!("`{key}` must be {kind}")))
    }
}
