//! The tools that an entry lets through, and the client layer that holds to that.

use std::sync::Arc;

use compere_client::{ClientBuilder, Error, Next, Outgoing, from_fn};
use compere_types::methods::{CallTool, ListTools, Method};
use compere_types::{ErrorObject, RawJson, describe_json_error, excerpt};

/// Stands for every tool.
const ANY: &str = "*";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct ToolNames {
    /// A tool must be in each of these lists.
    included: Vec<Vec<String>>,
    excluded: Vec<String>,
}

impl ToolNames {
    pub(super) fn include(&mut self, names: Vec<String>) -> Result<(), &'static str> {
        self.included.push(plain(names)?);
        Ok(())
    }

    pub(super) fn exclude(&mut self, names: Vec<String>) -> Result<(), &'static str> {
        self.excluded.extend(plain(names)?);
        Ok(())
    }

    pub(super) fn is_all(&self) -> bool {
        self.excluded.is_empty() && self.included.iter().all(|list| has(list, ANY))
    }

    pub(super) fn restrict(&self, client: ClientBuilder) -> ClientBuilder {
        if self.is_all() {
            return client;
        }
        let names = Arc::new(self.clone());
        client.layer(from_fn(move |request, next| names.clone().filter(request, next)))
    }

    fn allows(&self, tool: &str) -> bool {
        self.included.iter().all(|list| has(list, tool)) && !has(&self.excluded, tool)
    }

    async fn filter(self: Arc<Self>, request: Outgoing, next: Next) -> Result<RawJson, Error> {
        match request.method() {
            CallTool::NAME => {
                self.admit(&request)?;
                next.run(request).await
            }
            ListTools::NAME => {
                let page = next.run(request).await?;
                self.thin_out(&page).map_err(|error| Error::bad_answer(describe_json_error(&error)))
            }
            _ => next.run(request).await,
        }
    }

    fn admit(&self, call: &Outgoing) -> Result<(), Error> {
        // Some servers take the first of two equal keys, and some ignore a key's case.
        let names = call.params.fields.iter().filter(|(key, _)| key.eq_ignore_ascii_case("name"));
        let name = call.name().unwrap_or_default();
        if names.count() == 1 && !name.is_empty() && self.allows(&name) {
            return Ok(());
        }
        Err(Error::Protocol(ErrorObject::invalid_params(format!(
            "Unknown tool: {}. The server's entry in the config does not allow it.",
            excerpt(&name)
        ))))
    }

    fn thin_out(&self, page: &RawJson) -> serde_json::Result<RawJson> {
        let mut members = page.members()?;
        if let Some(tools) = members.get("tools").filter(|tools| !tools.is_null()) {
            let is_allowed = |tool: &RawJson| {
                let fields = tool.members().unwrap_or_default();
                fields.get_str("name").is_some_and(|name| self.allows(&name))
            };
            let kept: RawJson = tools.elements()?.into_iter().filter(is_allowed).collect();
            members.insert("tools", kept);
        }
        Ok(members.to_json())
    }
}

fn has(list: &[String], tool: &str) -> bool {
    list.iter().any(|name| name == tool || name == ANY)
}

/// Hosts do not agree on patterns, and one that is misread could let a tool through.
fn plain(names: Vec<String>) -> Result<Vec<String>, &'static str> {
    if names.iter().any(|name| name != ANY && name.contains(['*', '(', ','])) {
        return Err(
            "has a pattern or a comma. Write each tool's whole name as an item of the list",
        );
    }
    Ok(names)
}
