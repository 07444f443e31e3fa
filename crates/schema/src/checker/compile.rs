//! From a schema to the nodes of a checker. A keyword that would not be enforced is never passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use compere_types::{JsonObject, excerpt};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::formats::{self, Format};
use super::node::{
    ANY, Choices, Id, InPlace, Member, NEVER, Node, NumberRule, ObjectRules, StringRule, Types,
};
use super::number::{Multiple, Number};
use super::pattern::Pattern;
use crate::{Formats, at_pointer, canonical};

const DRAFT_2020_12: &str = "https://json-schema.org/draft/2020-12/schema";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema";

/// Why the built-in checker cannot take a schema.
#[derive(Debug)]
pub(crate) struct Unfit {
    keyword: String,
    operand: String,
    reason: Reason,
}

#[derive(Debug, Clone, Copy)]
enum Reason {
    /// The operand must be this, and is not.
    MustBe(&'static str),
    NeedsMore,
    UnreadPattern,
}

use Reason::{MustBe, NeedsMore};

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { keyword, operand, reason } = self;
        match reason {
            MustBe(what) => write!(f, "`{keyword}` must be {what}, and is {operand}"),
            Reason::UnreadPattern => write!(
                f,
                "`\"{keyword}\": {operand}` has look-around, a back-reference or `\\p`, or is malformed. If it is \
                 correct, it needs the full validator. Turn on the `validation` feature"
            ),
            NeedsMore => write!(
                f,
                "`\"{keyword}\": {operand}` needs the full validator. Turn on the `validation` feature"
            ),
        }
    }
}

pub(super) fn nodes(root: &JsonObject, formats: Formats) -> Result<Vec<Node>, Unfit> {
    let dialect = root.get("$schema").and_then(Value::as_str).unwrap_or_default();
    let mut compiler = Compiler {
        root,
        formats,
        is_draft_7: dialect.trim_end_matches('#') == DRAFT_7,
        schemas: Vec::new(),
        ids: BTreeMap::new(),
    };
    compiler.id_of(root);
    let mut nodes = vec![Node::default(), Node { refused: Types::ALL, ..Node::default() }];
    // A list and not recursion, since references may lead on through thousands of schemas.
    while let Some(&schema) = compiler.schemas.get(nodes.len() - FIRST_ID) {
        nodes.push(compiler.node(schema)?);
    }
    Ok(nodes)
}

const FIRST_ID: Id = NEVER + 1;

struct Compiler<'a> {
    root: &'a JsonObject,
    formats: Formats,
    is_draft_7: bool,
    /// Each that has been given an id, in the order of those.
    schemas: Vec<&'a JsonObject>,
    ids: BTreeMap<*const JsonObject, Id>,
}

impl<'a> Compiler<'a> {
    fn node(&mut self, schema: &'a JsonObject) -> Result<Node, Unfit> {
        let mut node = Node::default();
        for (keyword, operand) in schema {
            self.add(&mut node, schema, keyword, operand).map_err(|reason| Unfit {
                keyword: keyword.clone(),
                operand: excerpt(&operand.to_string()).into_owned(),
                reason,
            })?;
        }
        if let Some(object) = &mut node.object {
            name_members(object, schema);
        }
        Ok(node)
    }

    fn add(
        &mut self,
        node: &mut Node,
        schema: &'a JsonObject,
        keyword: &str,
        operand: &'a Value,
    ) -> Result<(), Reason> {
        match keyword {
            "type" => node.refused = refused_types(operand)?,
            "enum" => node.choices.push(choices(list(operand)?)),
            "const" => node.choices.push(choices(std::slice::from_ref(operand))),

            "minimum" => node.numbers.push(NumberRule::Minimum(number(operand)?)),
            "maximum" => node.numbers.push(NumberRule::Maximum(number(operand)?)),
            "exclusiveMinimum" => node.numbers.push(NumberRule::ExclusiveMinimum(number(operand)?)),
            "exclusiveMaximum" => node.numbers.push(NumberRule::ExclusiveMaximum(number(operand)?)),
            "multipleOf" => node.numbers.push(NumberRule::MultipleOf(multiple(operand)?)),

            "minLength" => node.strings.push(StringRule::MinLength(count(operand)?)),
            "maxLength" => node.strings.push(StringRule::MaxLength(count(operand)?)),
            "pattern" => node.strings.push(StringRule::Pattern(self.pattern(text(operand)?)?)),
            "format" => node.strings.extend(self.format(text(operand)?)?.map(StringRule::Format)),

            "items" if self.is_draft_7 && operand.is_array() => return Err(NeedsMore),
            "prefixItems" | "unevaluatedProperties" if self.is_draft_7 => return Err(NeedsMore),
            "items" => node.array.get_or_insert_default().items = self.schema(operand)?,
            "prefixItems" => node.array.get_or_insert_default().prefix = self.schemas(operand)?,
            "minItems" => node.array.get_or_insert_default().count.least = count(operand)?,
            "maxItems" => node.array.get_or_insert_default().count.most = Some(count(operand)?),
            "uniqueItems" => node.array.get_or_insert_default().is_unique = flag(operand)?,

            "properties"
            | "required"
            | "patternProperties"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "minProperties"
            | "maxProperties" => {
                self.add_to_object(node.object.get_or_insert_default(), keyword, operand)?;
            }

            "$ref" => {
                node.in_place.push(InPlace::Reference(self.reference(schema, text(operand)?)?))
            }
            "allOf" => node.in_place.push(InPlace::AllOf(self.schemas(operand)?)),
            "anyOf" => node.in_place.push(InPlace::AnyOf(self.schemas(operand)?)),
            "oneOf" => node.in_place.push(InPlace::OneOf(self.schemas(operand)?)),
            "not" => node.in_place.push(InPlace::Not(self.schema(operand)?)),
            _ => self.admit_note(schema, keyword, operand)?,
        }
        Ok(())
    }

    fn add_to_object(
        &mut self,
        object: &mut ObjectRules,
        keyword: &str,
        operand: &'a Value,
    ) -> Result<(), Reason> {
        match keyword {
            "properties" => {
                for (name, schema) in map(operand)? {
                    let schema = Some(self.schema(schema)?);
                    object.members.push(Member { name: name.clone(), schema, is_required: false });
                }
            }
            "required" => object.required = distinct_texts(operand)?.len(),
            "patternProperties" => {
                for (source, schema) in map(operand)? {
                    object.patterns.push((self.pattern(source)?, self.schema(schema)?));
                }
            }
            "additionalProperties" => object.additional = Some(self.schema(operand)?),
            "unevaluatedProperties" => object.unevaluated = Some(self.schema(operand)?),
            "propertyNames" => object.names = self.schema(operand)?,
            "minProperties" => object.count.least = count(operand)?,
            _ => object.count.most = Some(count(operand)?),
        }
        Ok(())
    }

    /// Lets a keyword pass if it says nothing about which values are valid.
    fn admit_note(
        &mut self,
        schema: &JsonObject,
        keyword: &str,
        operand: &'a Value,
    ) -> Result<(), Reason> {
        let is_root = std::ptr::eq(schema, self.root);
        let is_enforced = self.is_draft_7 && self.formats == Formats::Check;
        match keyword {
            "contentEncoding" | "contentMediaType" if is_enforced => Err(NeedsMore),
            "title" | "description" | "$comment" | "contentEncoding" | "contentMediaType" => {
                text(operand).map(drop)
            }
            "deprecated" | "readOnly" | "writeOnly" => flag(operand).map(drop),
            "examples" => list(operand).map(drop),
            "contentSchema" => self.schema(operand).map(drop),
            "$defs" | "definitions" => {
                map(operand)?.values().try_for_each(|it| self.schema(it).map(drop))
            }
            "$schema" if is_root && self.is_draft_7 => Ok(()),
            "$schema" if is_root && text(operand)?.trim_end_matches('#') == DRAFT_2020_12 => Ok(()),
            "$id"
                if is_root && formats::is_uri(text(operand)?) && !text(operand)?.contains('#') =>
            {
                Ok(())
            }
            "$schema" | "$id" | "$anchor" | "$dynamicAnchor" | "$dynamicRef"
            | "$recursiveAnchor" | "$recursiveRef" | "$vocabulary" | "additionalItems"
            | "contains" | "dependencies" | "dependentRequired" | "dependentSchemas" | "else"
            | "if" | "maxContains" | "minContains" | "then" | "unevaluatedItems" => Err(NeedsMore),
            // JSON Schema has it that a keyword which it does not define is a note.
            _ => Ok(()),
        }
    }

    fn pattern(&self, source: &str) -> Result<Pattern, Reason> {
        Pattern::new(source, self.formats).ok_or(Reason::UnreadPattern)
    }

    fn format(&self, name: &str) -> Result<Option<Format>, Reason> {
        match Format::named(name) {
            _ if self.formats == Formats::Ignore => Ok(None),
            // Draft 7 lacks two of them.
            Some(_) if self.is_draft_7 && matches!(name, "duration" | "uuid") => Err(NeedsMore),
            None if formats::is_standard(name) => Err(NeedsMore),
            format => Ok(format),
        }
    }

    fn reference(&mut self, holder: &JsonObject, target: &str) -> Result<Id, Reason> {
        // Draft 7 ignores whatever stands beside a reference.
        let is_a_note = |key: &String| {
            matches!(
                &**key,
                "$ref" | "$schema" | "definitions" | "title" | "description" | "default"
            )
        };
        if self.is_draft_7 && !holder.keys().all(is_a_note) {
            return Err(NeedsMore);
        }
        if !formats::is_uri_reference(target) {
            return Err(MustBe("a URI, with spaces and brackets percent-encoded"));
        }
        let fragment = target.strip_prefix('#').ok_or(NeedsMore)?;
        if fragment.is_empty() {
            return Ok(self.id_of(self.root));
        }
        let pointer = percent_decode_str(fragment).decode_utf8().map_err(|_| NeedsMore)?;
        if !pointer.starts_with('/') {
            return Err(NeedsMore);
        }
        self.schema(at_pointer(self.root, &pointer).ok_or(MustBe("a place inside the schema"))?)
    }

    fn schemas(&mut self, operand: &'a Value) -> Result<Vec<Id>, Reason> {
        let schemas = operand.as_array().filter(|list| !list.is_empty());
        schemas.ok_or(MustBe("a list of schemas"))?.iter().map(|it| self.schema(it)).collect()
    }

    fn schema(&mut self, operand: &'a Value) -> Result<Id, Reason> {
        match operand {
            Value::Bool(true) => Ok(ANY),
            Value::Bool(false) => Ok(NEVER),
            Value::Object(schema) => Ok(self.id_of(schema)),
            _ => Err(MustBe("made of schemas")),
        }
    }

    fn id_of(&mut self, schema: &'a JsonObject) -> Id {
        *self.ids.entry(schema).or_insert_with(|| {
            self.schemas.push(schema);
            FIRST_ID + self.schemas.len() - 1
        })
    }
}

/// Marks the members that are required, adds those that only `required` names, and sorts them all.
fn name_members(object: &mut ObjectRules, schema: &JsonObject) {
    let mut required =
        schema.get("required").and_then(|it| distinct_texts(it).ok()).unwrap_or_default();
    for member in &mut object.members {
        member.is_required = required.remove(member.name.as_str());
    }
    let others = required.into_iter().map(|name| Member {
        name: name.into(),
        schema: None,
        is_required: true,
    });
    object.members.extend(others);
    let by_name =
        object.members.iter().enumerate().map(|(place, member)| (member.name.as_str(), place));
    object.by_name = BTreeMap::from_iter(by_name).into_values().collect();
}

fn refused_types(operand: &Value) -> Result<Types, Reason> {
    const WRONG: Reason = MustBe("one of JSON Schema's types, or a list of them");
    let refuse_less = |refused: Types, name| Ok(refused.without(Types::named(name).ok_or(WRONG)?));
    if let Value::String(name) = operand {
        return refuse_less(Types::ALL, name);
    }
    let names = distinct_texts(operand).ok().filter(|names| !names.is_empty()).ok_or(WRONG)?;
    names.into_iter().try_fold(Types::ALL, refuse_less)
}

fn choices(all: &[Value]) -> Choices {
    let mut strings = BTreeSet::new();
    let mut others = BTreeSet::new();
    for choice in all {
        match choice {
            Value::String(text) => strings.insert(text.clone()),
            other => others.insert(canonical(&other.to_string())),
        };
    }
    Choices { all: all.into(), strings: Vec::from_iter(strings), others: Vec::from_iter(others) }
}

fn distinct_texts(operand: &Value) -> Result<BTreeSet<&str>, Reason> {
    let items = list(operand)?;
    let mut texts = BTreeSet::new();
    for item in items {
        if !item.as_str().is_some_and(|text| texts.insert(text)) {
            return Err(MustBe("a list of different strings"));
        }
    }
    Ok(texts)
}

fn number(operand: &Value) -> Result<Number, Reason> {
    let Value::Number(number) = operand else { return Err(MustBe("a number")) };
    Ok(Number::read(&number.to_string()))
}

fn multiple(operand: &Value) -> Result<Multiple, Reason> {
    if !operand.as_f64().is_some_and(|number| number > 0.0) {
        return Err(MustBe("a number above 0"));
    }
    Multiple::of(&operand.to_string()).ok_or(NeedsMore)
}

fn count(operand: &Value) -> Result<usize, Reason> {
    let whole = operand.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    Ok(whole.ok_or(MustBe("a whole number of 0 or more"))? as usize)
}

fn text(operand: &Value) -> Result<&str, Reason> {
    operand.as_str().ok_or(MustBe("a string"))
}

fn flag(operand: &Value) -> Result<bool, Reason> {
    operand.as_bool().ok_or(MustBe("true or false"))
}

fn list(operand: &Value) -> Result<&[Value], Reason> {
    Ok(operand.as_array().ok_or(MustBe("a list"))?)
}

fn map(operand: &Value) -> Result<&JsonObject, Reason> {
    operand.as_object().ok_or(MustBe("an object"))
}
