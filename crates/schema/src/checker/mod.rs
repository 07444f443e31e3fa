//! The built-in checker. It has the keywords that generated schemas use, and walks a value's text once,
//! with no tree and no index. The same walk notes what is wrong, when it is asked to.

mod compile;
mod distinct;
mod formats;
mod node;
mod number;
mod objects;
mod pattern;
mod text;
mod walk;

use compere_types::JsonObject;

pub(crate) use self::compile::Unfit;
use self::node::{Node, ROOT};
use self::walk::{Stop, Walk};
use crate::explain::{self, Kind};
use crate::{Formats, Violation};

#[derive(Debug)]
pub(crate) struct Checker {
    nodes: Vec<Node>,
}

impl Checker {
    /// Fails unless every keyword of `schema` will be enforced.
    pub(crate) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, Unfit> {
        Ok(Self { nodes: compile::nodes(schema, formats)? })
    }

    pub(crate) fn has_references(&self) -> bool {
        self.nodes.iter().any(Node::has_reference)
    }

    /// Gives an error if that cannot be found out, or if the text could be read in two ways.
    pub(crate) fn fits(&self, json: &str) -> Result<bool, Violation> {
        let mut walk = Walk::new(&self.nodes, json);
        let end = walk.value(ROOT, walk.text.after_space(0));
        let Some(stop) = walk.stop else { return Ok(end.is_some()) };
        let reason = match stop {
            Stop::RepeatedKey => "an object has the same key twice",
            Stop::NotUnicode => "a string has half of a surrogate pair",
            Stop::TooDeep => "expected fewer levels of nesting",
            Stop::TooMuchWork => {
                "expected a smaller value, since the schema has much to try on each part"
            }
        };
        Err(Violation(reason.into()))
    }

    /// Says how `json`, which does not fit, breaks the schema.
    pub(crate) fn explain(&self, json: &str) -> Violation {
        let mut walk = Walk::new(&self.nodes, json);
        let mut faults = walk.faults_of(ROOT, walk.text.after_space(0));
        if walk.stop.is_some() {
            // What was found of a union's forms may be only a part.
            faults.retain(|fault| !matches!(fault.kind, Kind::NoForm(_)));
        }
        explain::violation(&faults)
    }
}
