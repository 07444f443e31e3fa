//! Suggestions for the arguments of prompts and the variables of templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use compere_types::{
    CompleteParams, CompleteResult, Completion, ErrorObject, JsonObject, Reference,
};

use super::functions::{Start, properties};
use super::{PromptEntry, Setup, TemplateEntry};
use crate::core::{
    Call, Executing, FromCall, Handler, HandlerError, Needs, Prompt, Reply, Resource,
};

/// The most values that one answer may have.
const MOST: usize = 100;

/// What the user has typed so far. A completer takes this as a parameter.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Partial {
    /// The start of the argument.
    pub value: String,
    /// The other arguments that are filled in.
    pub others: BTreeMap<String, String>,
}

impl Partial {
    /// Those of `candidates` that start with what was typed, in any case.
    pub fn matching(&self, candidates: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
        let typed = self.value.to_lowercase();
        let candidates = candidates.into_iter().map(Into::into);
        candidates.filter(|candidate| candidate.to_lowercase().starts_with(&typed)).collect()
    }
}

impl FromCall for Partial {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        let params: CompleteParams = call.params().decode()?;
        let others = params.context.and_then(|context| context.arguments).unwrap_or_default();
        Ok(Self { value: params.argument.value, others })
    }
}

#[derive(Default)]
pub(crate) struct Completers(BTreeMap<String, (Start<Vec<String>>, Needs)>);

impl Completers {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn insert<P, H, E>(&mut self, argument: String, completer: H)
    where
        H: Handler<Executing, P, Output = Result<Vec<String>, E>>,
        E: Into<HandlerError>,
    {
        let mut needs = Needs::default();
        H::declare(&mut needs);
        let start = move |call: &Call| completer.start(call, |values| values.map_err(Into::into));
        self.0.insert(argument, (Arc::new(start), needs));
    }

    /// Checks the author's completers against `names`, and adds one for each enum in `schema`.
    pub(super) fn prepare(
        &mut self,
        names: &[&str],
        schema: &JsonObject,
        setup: &Setup<'_>,
        faults: &mut Vec<String>,
    ) {
        for (argument, (_, needs)) in &self.0 {
            faults.extend(setup.states.missing(needs).chain(needs.beyond_the_call("completer")));
            if !names.contains(&argument.as_str()) {
                faults.push(format!("it completes `{argument}`, but its arguments are {names:?}"));
            }
        }
        for (name, field) in properties(schema) {
            let choices = serde_json::from_value::<Vec<String>>(field["enum"].clone());
            if let Ok(choices) = choices
                && !self.0.contains_key(name)
            {
                self.insert(name.clone(), move |typed: Partial| {
                    std::future::ready(Ok::<_, HandlerError>(typed.matching(&choices)))
                });
            }
        }
    }
}

macro_rules! complete_method {
    ($($item:ident)*) => {$(
        impl $item {
            /// Has `completer` suggest values for `argument`, best first. It can take a
            /// [`Partial`]. An argument that is an enum needs none.
            #[must_use]
            pub fn complete<P, H>(mut self, argument: impl Into<String>, completer: H) -> Self
            where
                H: Handler<Executing, P, Output = Result<Vec<String>, HandlerError>>,
            {
                self.completers.insert(argument.into(), completer);
                self
            }
        }
    )*};
}

complete_method!(Prompt Resource);

/// What a request for completions names.
enum Subject {
    Prompt(Arc<PromptEntry>),
    Template(Arc<TemplateEntry>),
    /// A resource with no variables.
    Fixed,
}

/// Answers `completion/complete`.
pub(crate) async fn complete(call: Call) -> Result<Reply, ErrorObject> {
    let params: CompleteParams =
        call.params().decode().map_err(|error| ErrorObject::undecodable_params(&error))?;
    let subject = match find(&call, &params.reference) {
        Ok(subject) => subject,
        Err(unknown) => return call.core().sources.complete(&call, &params).await?.ok_or(unknown),
    };
    let completers = match &subject {
        Subject::Prompt(prompt) => {
            prompt.access.check(&call)?;
            Some(&prompt.completers)
        }
        Subject::Template(template) => {
            template.resource.access.check(&call)?;
            Some(&template.completers)
        }
        Subject::Fixed => None,
    };
    let argument = &params.argument.name;
    let mut values = Vec::new();
    if let Some((start, _)) = completers.and_then(|all| all.0.get(argument)) {
        let suggested = async { start(&call)?.await }.await;
        values = suggested.map_err(|error| {
            call.fail(error).into_protocol(&format!("Error completing {argument}"))
        })?;
    }
    let total = values.len();
    values.truncate(MOST);
    let completion = Completion::new(values).total(total as u64).has_more(total > MOST);
    Ok(Reply::Completion(Box::new(CompleteResult::new(completion))))
}

fn find(call: &Call, reference: &Reference) -> Result<Subject, ErrorObject> {
    match reference {
        Reference::Prompt(named) => {
            let prompt = call.find_prompt(&named.name);
            prompt.map(Subject::Prompt).ok_or_else(|| call.unknown_prompt(&named.name))
        }
        Reference::Template(named) => {
            if call.find(|catalog| Some(&catalog.resources), &named.uri).is_some() {
                return Ok(Subject::Fixed);
            }
            let template = call.find(|catalog| Some(&catalog.templates), &named.uri);
            template.map(Subject::Template).ok_or_else(|| call.unknown_template(&named.uri))
        }
        _ => Err(ErrorObject::invalid_params(
            "Invalid params: `ref` must name a prompt or a template",
        )),
    }
}
