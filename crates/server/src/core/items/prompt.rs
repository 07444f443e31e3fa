//! Prompts: messages that a user picks from a menu.

use std::sync::Arc;

use compere_schema::UnknownKeys;
use compere_types::{PromptArgument, PromptInfo};

use super::arguments::Arguments;
use super::completion::Completers;
use super::functions::{Declared, properties, required};
use super::{Access, ArgumentRules, Entry, Setup, note};
use crate::core::reply::Listed;
use crate::core::{Executing, Handler, Next, Output, Reply};

/// Messages that a user can pick, filled in from arguments. `#[prompt]` writes one of these.
///
/// Clients send each argument as a string. A field of another type, such as a number, is converted.
///
/// ```
/// use compere_server::Prompt;
///
/// let prompt = Prompt::new("standup", || async { "What did I do yesterday?" });
/// ```
pub struct Prompt {
    pub(super) info: PromptInfo,
    pub(super) declared: Declared,
    pub(super) completers: Completers,
}

pub(crate) struct PromptEntry {
    pub(crate) listed: Arc<Listed<PromptInfo>>,
    pub(crate) next: Next,
    pub(crate) access: Access,
    pub(crate) completers: Completers,
}

common_methods!(Prompt);

impl Prompt {
    /// A prompt whose arguments come from the handler's [`Args`](crate::Args).
    pub fn new<P, H>(name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<Executing, P, Output: Output<Self>>,
    {
        Self::from_info(PromptInfo::new(name), handler)
    }

    /// A prompt that is listed as `info`, for arguments that are known only at run time. Take them
    /// as `Args<BTreeMap<String, String>>`.
    pub fn from_info<P, H>(info: PromptInfo, handler: H) -> Self
    where
        H: Handler<Executing, P, Output: Output<Self>>,
    {
        Self { info, declared: Declared::new(handler), completers: Completers::default() }
    }

    pub(super) fn prepare(self, setup: &Setup<'_>, faults: &mut Vec<String>) -> Option<Entry> {
        let Self { mut info, mut declared, mut completers } = self;
        let unknown =
            if info.arguments.is_some() { UnknownKeys::Accept } else { UnknownKeys::Refuse };
        let mut schemas = declared.argument_schema(unknown);
        note(faults, compere_schema::check_input_root(&schemas.listed));
        if let Some(listed) = &info.arguments {
            let needed = listed.iter().filter(|argument| argument.required == Some(true));
            let needed: serde_json::Value = needed.map(|argument| &*argument.name).collect();
            schemas.listed.insert("required".into(), needed.clone());
            schemas.checked.insert("required".into(), needed);
        } else {
            let schema = &schemas.listed;
            let arguments = properties(schema).map(|(name, field)| {
                let is_required = required(schema).any(|key| key == name);
                let mut argument = PromptArgument::new(name).required(is_required);
                argument.title = field["title"].as_str().map(Into::into);
                argument.description = field["description"].as_str().map(Into::into);
                argument
            });
            info.arguments = Some(arguments.collect::<Vec<_>>()).filter(|all| !all.is_empty());
        }
        declared.check(&schemas.listed, setup, faults);
        let names: Vec<_> =
            info.arguments.iter().flatten().map(|argument| &*argument.name).collect();
        completers.prepare(&names, &schemas.listed, setup, faults);
        let arguments = note(faults, Arguments::new(schemas, ArgumentRules::default()))?;

        let doing = format!("Error getting prompt {}", info.name);
        let description = info.description.clone();
        let access = declared.access.clone();
        let next = declared.into_service(arguments, true, move |_, outcome| {
            let mut reply = outcome.map_err(|error| error.into_protocol(&doing))?;
            if let Reply::Prompt(result) = &mut reply {
                result.description = result.description.take().or_else(|| description.clone());
            }
            Ok(reply)
        });
        Some(Entry::Prompt(Arc::new(PromptEntry {
            listed: Listed::new(info),
            next,
            access,
            completers,
        })))
    }
}
