//! Tools, resources and prompts: how an author declares each, and what `build()` makes of it.

#[macro_use]
mod common;

mod access;
mod arguments;
mod completion;
#[cfg(feature = "directory")]
mod directory;
mod functions;
mod lister;
mod parameters;
mod prompt;
mod resource;
mod run_once;
mod timeout;
mod tool;
mod toolset;
mod trees;

use std::sync::Arc;

pub(crate) use self::access::{Access, Guarded};
pub(crate) use self::arguments::ArgumentRules;
pub use self::completion::Partial;
pub(crate) use self::completion::complete;
#[cfg(feature = "directory")]
pub use self::directory::Directory;
pub(crate) use self::functions::{Functions, start};
pub use self::lister::{Cursor, ResourceList};
pub use self::prompt::Prompt;
pub(crate) use self::prompt::PromptEntry;
pub use self::resource::Resource;
pub(super) use self::resource::read_failure;
pub(crate) use self::resource::{ResourceEntry, TemplateEntry};
pub use self::tool::Tool;
pub(crate) use self::tool::ToolEntry;
pub(super) use self::tool::failure as tool_failure;
pub use self::toolset::Toolset;
use crate::core::ErrorType;
use crate::core::catalog::Key;
use crate::core::handler::States;
use crate::core::settings::Settings;

/// A [`Tool`], [`Resource`] or [`Prompt`], or a function that makes one, as the macros write.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `{T}`",
    note = "put `#[tool]`, `#[resource(..)]` or `#[prompt]` on the function, or wrap it in \
            `Tool::new`, `Resource::new` or `Prompt::new`"
)]
pub trait IntoItem<T> {
    /// Gives the item.
    fn into_item(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T, F: FnOnce() -> T> IntoItem<T> for F {
    fn into_item(self) -> T {
        self()
    }
}

/// Gives an item what only a macro knows.
pub trait Amend: Sized {
    /// Names the resolver in errors, where that is a closure around a method.
    fn resolver_name(self, name: &'static str) -> Self;

    /// Has the server learn of the error type that a function returns.
    fn error_type(self, error_type: Option<ErrorType>) -> Self;
}

/// An item as it was declared.
pub(crate) enum Item {
    Tool(Tool),
    Resource(Resource),
    Prompt(Prompt),
}

/// An item that has passed its checks.
pub(crate) enum Entry {
    Tool(Arc<ToolEntry>),
    Resource(Arc<ResourceEntry<compere_types::ResourceInfo>>),
    Template(Arc<TemplateEntry>),
    Prompt(Arc<PromptEntry>),
}

/// What an item is checked against.
pub(crate) struct Setup<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) states: &'a States,
    /// The settings of each extension, by identifier.
    pub(crate) extensions: &'a compere_types::JsonObject,
}

impl Item {
    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Tool(tool) => Key::Tool(tool.info.name.clone()),
            Self::Resource(resource) => Key::Resource(resource.info.uri.clone()),
            Self::Prompt(prompt) => Key::Prompt(prompt.info.name.clone()),
        }
    }

    /// Checks the item. Each fault names it.
    pub(crate) fn prepare(self, setup: &Setup<'_>) -> Result<Entry, Vec<String>> {
        let mut faults = Vec::new();
        let (label, entry) = match self {
            Self::Tool(tool) => {
                (format!("Tool '{}'", tool.info.name), tool.prepare(setup, &mut faults))
            }
            Self::Resource(resource) => {
                (format!("Resource '{}'", resource.info.uri), resource.prepare(setup, &mut faults))
            }
            Self::Prompt(prompt) => {
                (format!("Prompt '{}'", prompt.info.name), prompt.prepare(setup, &mut faults))
            }
        };
        match entry {
            Some(entry) if faults.is_empty() => Ok(entry),
            _ => Err(faults.iter().map(|fault| format!("{label}: {fault}.")).collect()),
        }
    }
}

/// Gives the value, or notes the fault.
fn note<T>(faults: &mut Vec<String>, result: Result<T, impl std::fmt::Display>) -> Option<T> {
    result.map_err(|fault| faults.push(fault.to_string())).ok()
}
