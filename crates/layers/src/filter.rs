//! Hides tools by their names or annotations, and refuses calls to them.

use std::sync::{Arc, OnceLock};

use compere_server::{Call, Next, Page, Reply, from_fn};
use compere_types::methods::{CallTool, Method};
use compere_types::{ErrorObject, ToolInfo, excerpt};
use glob::Pattern;
use tower_layer::Layer;

/// A layer that takes tools out of the list, and refuses calls to them. A caller is told that a hidden
/// tool is unknown.
///
/// In a glob, `*` is any text, `?` is one character, and `[a-c]` is one of a set. Case matters.
///
/// ```
/// let filter = compere_layers::ToolFilter::new().allow("files_*")?.deny("*_delete")?.read_only();
/// # Ok::<(), compere_layers::GlobError>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct ToolFilter {
    allowed: Vec<Pattern>,
    denied: Vec<Pattern>,
    is_read_only: bool,
    first_list: Arc<OnceLock<()>>,
}

/// A glob that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("Cannot use the glob {glob:?}: {}. Write one such as \"files_*\".", cause.msg)]
pub struct GlobError {
    glob: String,
    #[source]
    cause: glob::PatternError,
}

impl ToolFilter {
    /// A filter that lets every tool through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the tools that match this glob, or another that is allowed.
    pub fn allow(mut self, glob: &str) -> Result<Self, GlobError> {
        self.allowed.push(pattern(glob)?);
        Ok(self)
    }

    /// Hides the tools that match this glob, even if they are allowed.
    pub fn deny(mut self, glob: &str) -> Result<Self, GlobError> {
        self.denied.push(pattern(glob)?);
        Ok(self)
    }

    /// Keeps only the tools whose `readOnlyHint` is true. That is their own server's word.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    fn passes_name(&self, name: &str) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(name);
        (self.allowed.is_empty() || self.allowed.iter().any(matches))
            && !self.denied.iter().any(matches)
    }

    fn passes(&self, tool: &ToolInfo) -> bool {
        let is_marked = tool.annotations.as_ref().and_then(|it| it.read_only_hint) == Some(true);
        self.passes_name(&tool.name) && (is_marked || !self.is_read_only)
    }

    async fn run(self: Arc<Self>, call: Call, next: Next) -> Result<Reply, ErrorObject> {
        if call.method() == CallTool::NAME {
            return self.call_tool(call, next).await;
        }
        let is_first_page = call.params().fields.get("cursor").is_none();
        let mut reply = next.run(call).await?;
        if let Reply::Tools(page) = &mut reply {
            if is_first_page && page.next_cursor.is_none() {
                self.first_list.get_or_init(|| self.warn_of_idle_globs(page));
            }
            page.retain(|tool| self.passes(tool));
        }
        Ok(reply)
    }

    /// A slip in a glob that denies would leave a tool on offer without a sign.
    fn warn_of_idle_globs(&self, all: &Page<ToolInfo>) {
        for glob in self.denied.iter().chain(&self.allowed) {
            if !all.iter().any(|tool| glob.matches(&tool.name)) {
                let glob = glob.as_str();
                tracing::warn!(
                    "The glob {glob:?} matches no tool. Write names as `tools/list` has them"
                );
            }
        }
    }

    async fn call_tool(&self, call: Call, next: Next) -> Result<Reply, ErrorObject> {
        let name = only_name(&call)?;
        if !self.passes_name(&name) {
            return Err(not_offered(&name));
        }
        if self.is_read_only && !call.tool_info().await?.is_some_and(|tool| self.passes(&tool)) {
            return Err(not_offered(&name));
        }
        let reply = next.run(call.clone()).await;
        // The server's own answer would suggest the nearest name, which may be a hidden one.
        if call.is_name_unknown() { Err(not_offered(&name)) } else { reply }
    }
}

impl Layer<Next> for ToolFilter {
    type Service = Next;

    fn layer(&self, inner: Next) -> Next {
        let filter = Arc::new(self.clone());
        from_fn(move |call, next| filter.clone().run(call, next)).layer(inner)
    }
}

fn pattern(glob: &str) -> Result<Pattern, GlobError> {
    Pattern::new(glob).map_err(|cause| GlobError { glob: glob.into(), cause })
}

/// The tool's name, if a server further on could not read another. Some take the first of two equal
/// keys, and some ignore a key's case.
fn only_name(call: &Call) -> Result<String, ErrorObject> {
    let names = call.params().fields.iter().filter(|(key, _)| key.eq_ignore_ascii_case("name"));
    match call.name() {
        Some(name) if names.count() == 1 => Ok(name.into_owned()),
        _ => Err(ErrorObject::invalid_params("Invalid params: give `name` once, as a string")),
    }
}

fn not_offered(name: &str) -> ErrorObject {
    let name = excerpt(name);
    ErrorObject::invalid_params(format!("Unknown tool: {name}. Call one that `tools/list` has."))
}
