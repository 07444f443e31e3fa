//! The schemas of a handler's arguments, with what only their `Deserialize` knows.

use std::collections::HashSet;

use compere_types::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::explain::escape;
use crate::nulls::is_single_option;
use crate::portable::{UNIONS, constants, generate, make_portable, visit};
use crate::probe::{Finding, Step, probe};
use crate::{UnknownKeys, marks, requires};

/// The two schemas of one type of arguments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ArgumentSchema {
    /// What callers are shown. If the type is an enum of structs, or has one flattened into it, this
    /// is one object with the fields of all the variants, since model APIs take no union at the root.
    pub listed: JsonObject,
    /// What arguments are checked by, after [`resolve_aliases`](crate::resolve_aliases).
    pub checked: JsonObject,
    /// Whether any field or variant has an alias.
    pub has_aliases: bool,
    /// The rules that would check nothing.
    pub faults: Vec<String>,
}

impl ArgumentSchema {
    /// The schemas of what `T` deserialises from. An optional field allows `null` only if its type
    /// may tell that from an absence.
    pub fn of<T: JsonSchema + DeserializeOwned>(unknown: UnknownKeys) -> Self {
        let generated = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
        Self::from_generated(generated, probe::<T>, unknown)
    }

    /// A schema that is shown, and that arguments are checked by, as it is.
    pub fn supplied(schema: JsonObject) -> Self {
        Self { listed: schema.clone(), checked: schema, has_aliases: false, faults: Vec::new() }
    }

    fn from_generated(
        mut generated: JsonObject,
        probe: fn(&[Step<'_>]) -> Finding,
        unknown: UnknownKeys,
    ) -> Self {
        let faults = take_idle_rules(&mut generated);
        let mut root = Value::from(generated);
        let mut walk = Walk { root: &root, probe, seen: HashSet::new(), marks: Vec::new() };
        walk.value("", &mut Vec::new());
        let marks = walk.marks;
        let has_aliases = marks.iter().any(|(_, mark, _)| *mark == marks::ALIASES);
        for (pointer, mark, value) in marks {
            if let Some(Value::Object(schema)) = root.pointer_mut(&pointer) {
                schema.insert(mark.into(), value);
            }
        }
        let generated = if let Value::Object(schema) = root { schema } else { JsonObject::new() };
        let checked = make_portable(generated, unknown);
        let mut listed = crate::merged::merge_variants(&checked).unwrap_or_else(|| checked.clone());
        if has_aliases {
            visit(&mut listed, false, &mut |schema, _| drop(schema.shift_remove(marks::ALIASES)));
        }
        Self { listed, checked, has_aliases, faults }
    }
}

/// Finds the rules of plain parameters that left no keyword, as `length` leaves none on a number.
fn take_idle_rules(schema: &mut JsonObject) -> Vec<String> {
    let mut faults = Vec::new();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        let rules = property.as_object_mut().and_then(|it| it.shift_remove(marks::RULES));
        for rule in rules.iter().filter_map(Value::as_str).flat_map(str::split_whitespace) {
            let inner = rule.strip_prefix("inner.");
            let subject = if inner.is_some() { &property["items"] } else { &*property };
            let (kinds, needs): (&[&str], _) = match inner.unwrap_or(rule) {
                "length" => (&["string", "array"], "a string or a list"),
                "range" => (&["integer", "number"], "a number"),
                _ => (&["string"], "a string"),
            };
            let mut own =
                subject["type"].as_array().cloned().unwrap_or(vec![subject["type"].clone()]);
            own.retain(|kind| kind != "null");
            if own.is_empty() || !own.iter().all(|kind| kinds.iter().any(|fit| kind == fit)) {
                faults.push(format!(
                    "the rule `{rule}` cannot check `{name}`, which is not {needs}. Remove the rule, \
                     and check the value in the handler"
                ));
            }
        }
    }
    faults
}

/// Goes through a generated schema and the type beside it, and notes the marks to add.
struct Walk<'a> {
    root: &'a Value,
    probe: fn(&[Step<'_>]) -> Finding,
    /// The targets of the references that have been followed.
    seen: HashSet<&'a str>,
    marks: Vec<(String, &'static str, Value)>,
}

impl<'a> Walk<'a> {
    /// The schema at `pointer` is of the value at `path`.
    fn value(&mut self, pointer: &str, path: &mut Vec<Step<'a>>) {
        let Some(schema) = self.root.pointer(pointer) else { return };
        let aliases = self.aliases(&names_in(schema), path);
        if !aliases.is_empty() {
            self.marks.push((pointer.into(), marks::ALIASES, aliases.into()));
        }
        self.parts(pointer, path);
    }

    fn parts(&mut self, pointer: &str, path: &mut Vec<Step<'a>>) {
        let Some(Value::Object(schema)) = self.root.pointer(pointer) else { return };
        for (keyword, operand) in schema {
            let here = format!("{pointer}/{keyword}");
            match (keyword.as_str(), operand) {
                ("$ref", Value::String(target)) if target != "#" && self.seen.insert(target) => {
                    self.value(target.trim_start_matches('#'), path);
                }
                ("oneOf" | "anyOf" | "allOf", Value::Array(branches)) => {
                    for index in 0..branches.len() {
                        self.parts(&format!("{here}/{index}"), path);
                    }
                }
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let here = format!("{here}/{}", escape(name));
                        path.push(Step::Key(name));
                        if !requires(schema, name) && self.may_tell_null(property, path) {
                            self.marks.push((here.clone(), marks::KEEPS_NULL, true.into()));
                        }
                        self.value(&here, path);
                        path.pop();
                    }
                }
                ("items", _) => self.step(&here, Step::Item, path),
                ("additionalProperties", Value::Object(_)) => {
                    self.step(&here, Step::Key("0"), path)
                }
                ("patternProperties", Value::Object(patterns)) => {
                    for pattern in patterns.keys() {
                        self.step(&format!("{here}/{}", escape(pattern)), Step::Key("0"), path);
                    }
                }
                ("prefixItems", Value::Array(positions)) => {
                    // A tuple takes no key, so the probe learns nothing there, and `null` stays.
                    for index in 0..positions.len() {
                        self.step(&format!("{here}/{index}"), Step::Key(""), path);
                    }
                }
                _ => {}
            }
        }
    }

    fn step(&mut self, pointer: &str, step: Step<'a>, path: &mut Vec<Step<'a>>) {
        path.push(step);
        self.value(pointer, path);
        path.pop();
    }

    /// Only a plain `Option` with no default of its own is known to read `null` as an absence.
    fn may_tell_null(&self, property: &Value, path: &[Step<'_>]) -> bool {
        !property["default"].is_null() || !is_single_option((self.probe)(path).value_type)
    }

    /// The aliases of the fields or variants called `names`, each with the name that it stands for.
    fn aliases(&self, names: &[&str], path: &[Step<'_>]) -> JsonObject {
        let ask = |name| (self.probe)(&[path, &[Step::Key(name)]].concat());
        let mut aliases = JsonObject::new();
        let Some(first) = names.first() else { return aliases };
        for alias in ask(first).names.iter().filter(|name| !names.contains(name)) {
            let identity = ask(alias).identity;
            if let Some(name) = names.iter().find(|name| ask(name).identity == identity) {
                aliases.insert((*alias).into(), (*name).into());
            }
        }
        aliases
    }
}

/// The names of the fields or variants that `schema` has.
fn names_in(schema: &Value) -> Vec<&str> {
    let mut names = constants(schema).unwrap_or_default();
    let properties = schema["properties"].as_object().into_iter().flatten();
    names.extend(properties.map(|(name, _)| name.as_str()));
    for union in UNIONS {
        names.extend(schema[union].as_array().into_iter().flatten().flat_map(names_in));
    }
    names
}
