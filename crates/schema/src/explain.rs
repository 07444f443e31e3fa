//! Words what is wrong with a value so that a model can mend its call.

use compere_types::excerpt;
use serde_json::Value;

use crate::{Violation, nearest};

const MOST_SHOWN: usize = 5;
/// How many unions inside each other have their forms spelt out. Each multiplies the text.
const MOST_UNIONS: usize = 2;

/// One way in which a part of a value breaks its schema.
pub(crate) struct Fault {
    /// Where that part is, as a JSON pointer.
    pub(crate) pointer: String,
    /// The start of that part.
    pub(crate) got: String,
    pub(crate) kind: Kind,
}

pub(crate) enum Kind {
    /// The object lacks this key.
    Missing(String),
    /// The object has a key that its schema does not name.
    UnknownKey { key: String, known: Vec<String>, patterns: Vec<String> },
    /// It is of none of these types.
    Type(Vec<&'static str>),
    /// It is none of these values.
    Choice(Vec<Value>),
    /// It breaks one rule, which wants this.
    Rule(Rule),
    /// It fits no form of a union. These are the faults of each.
    NoForm(Vec<Vec<Fault>>),
}

impl Kind {
    /// How much of the schema has been copied into it.
    pub(crate) fn text_length(&self) -> usize {
        match self {
            Self::Missing(text) | Self::Rule(Rule { operand: text, .. }) => text.len(),
            Self::UnknownKey { known, patterns, .. } => {
                known.iter().chain(patterns).map(|text| size_of::<String>() + text.len()).sum()
            }
            Self::Choice(all) => {
                all.iter().map(|it| size_of::<Value>() + it.to_string().len()).sum()
            }
            Self::Type(_) | Self::NoForm(_) => 0,
        }
    }
}

/// What a keyword wants, with its operand as text.
pub(crate) struct Rule {
    pub(crate) keyword: &'static str,
    pub(crate) operand: String,
}

pub(crate) fn violation(faults: &[Fault]) -> Violation {
    if faults.is_empty() {
        return too_many_paths();
    }
    Violation(describe_all(faults, MOST_UNIONS))
}

fn too_many_paths() -> Violation {
    Violation(
        "it does not fit the schema, which has too many paths through this value to say where"
            .into(),
    )
}

fn describe_all(faults: &[Fault], unions_left: usize) -> String {
    Vec::from_iter(faults.iter().take(MOST_SHOWN).map(|it| describe(it, unions_left))).join("; ")
}

fn describe(fault: &Fault, unions_left: usize) -> String {
    let path = path(&fault.pointer);
    let member = |key: &str| {
        let key = excerpt(key);
        if path.is_empty() { key.into_owned() } else { format!("{path}.{key}") }
    };
    let expected = match &fault.kind {
        Kind::Missing(key) => return format!("{}: required, but missing", member(key)),
        Kind::UnknownKey { key, known, patterns } => {
            return format!("{}: unknown key, {}", member(key), advice(key, known, patterns));
        }
        Kind::Type(types) => types.join(" or "),
        Kind::Choice(options) => format!("one of {}", Value::from(options.clone())),
        Kind::Rule(rule) => wanted(rule),
        Kind::NoForm(_) if unions_left == 0 => "one of several forms".into(),
        Kind::NoForm(forms) => {
            let mut meant: Vec<_> = forms.iter().filter(|form| is_meant(fault, form)).collect();
            if let [only] = meant[..] {
                return describe_all(only, unions_left);
            }
            if meant.is_empty() {
                if let Some(simpler) =
                    only_types(fault, forms).or_else(|| unknown_tag(fault, forms))
                {
                    return describe(&simpler, unions_left);
                }
                meant.extend(forms);
            }
            let firsts = meant.iter().filter_map(|faults| faults.first()).take(MOST_SHOWN);
            let firsts = Vec::from_iter(firsts.map(|first| describe(first, unions_left - 1)));
            format!("one of several forms ({})", firsts.join(" | "))
        }
    };
    let label = if path.is_empty() { String::new() } else { format!("{path}: ") };
    format!("{label}expected {expected}, got {}", fault.got)
}

fn wanted(Rule { keyword, operand }: &Rule) -> String {
    match *keyword {
        "minimum" => format!("at least {operand}"),
        "maximum" => format!("at most {operand}"),
        "exclusiveMinimum" => format!("more than {operand}"),
        "exclusiveMaximum" => format!("less than {operand}"),
        "multipleOf" => format!("a multiple of {operand}"),
        "minLength" => format!("at least {operand} characters"),
        "maxLength" => format!("at most {operand} characters"),
        "minItems" => format!("at least {operand} items"),
        "maxItems" => format!("at most {operand} items"),
        "minProperties" => format!("at least {operand} keys"),
        "maxProperties" => format!("at most {operand} keys"),
        "uniqueItems" => "no item twice".into(),
        "pattern" => format!("a string that matches {operand}"),
        "format" => format!("a string in the format {operand}{}", hint(operand)),
        "oneOf" => "a value of only one of several forms".into(),
        "not" => "a value that `not` does not rule out".into(),
        "false" => "nothing here".into(),
        _ => format!("a value that meets {operand}"),
    }
}

/// How to write a string of `format`, where its name is not enough.
fn hint(format: &str) -> &'static str {
    match format {
        "date" => " (YYYY-MM-DD)",
        "date-time" => " (such as 2026-03-01T09:30:00Z)",
        "time" => " (such as 09:30:00Z)",
        "duration" => " (such as PT1H30M)",
        "uri" => " (a whole URL, with spaces, brackets and letters outside ASCII percent-encoded)",
        _ => "",
    }
}

/// A fault of type, if each of the `forms` of `union` is of another type than the value.
fn only_types(union: &Fault, forms: &[Vec<Fault>]) -> Option<Fault> {
    let mut all = Vec::new();
    for faults in forms {
        for name in faults.iter().find_map(|fault| expected_types(union, fault))? {
            if !all.contains(name) {
                all.push(*name);
            }
        }
    }
    Some(Fault { pointer: union.pointer.clone(), got: union.got.clone(), kind: Kind::Type(all) })
}

/// Whether the value of `union` may have been meant as the form that gave `faults`: it is of that
/// form's type, and has no other form's tag.
fn is_meant(union: &Fault, faults: &[Fault]) -> bool {
    faults.iter().all(|it| expected_types(union, it).is_none() && expected_tag(union, it).is_none())
}

/// The types that the value of `union` must have, if `fault` says that it has another.
fn expected_types<'a>(union: &Fault, fault: &'a Fault) -> Option<&'a [&'static str]> {
    match &fault.kind {
        Kind::Type(types) if fault.pointer == union.pointer => Some(types),
        _ => None,
    }
}

/// The one value that a member of `union` must have, if `fault` says that it has another.
fn expected_tag<'a>(union: &Fault, fault: &'a Fault) -> Option<&'a Value> {
    let (parent, _) = fault.pointer.rsplit_once('/')?;
    match &fault.kind {
        Kind::Choice(options) if parent == union.pointer && options.len() == 1 => options.first(),
        _ => None,
    }
}

/// A fault that lists the tags of `union`, if its value has one that no form has.
fn unknown_tag(union: &Fault, forms: &[Vec<Fault>]) -> Option<Fault> {
    let mut tags = Vec::new();
    let mut last = None;
    for fault in forms.iter().flatten() {
        if let Some(tag) = expected_tag(union, fault) {
            tags.push(tag.clone());
            last = Some(fault);
        }
    }
    Some(Fault { pointer: last?.pointer.clone(), got: last?.got.clone(), kind: Kind::Choice(tags) })
}

/// What to write in place of an unknown `key`.
fn advice(key: &str, known: &[String], patterns: &[String]) -> String {
    if let Some(near) = nearest(key, known.iter().map(String::as_str)) {
        return format!("did you mean '{near}'?");
    }
    let mut expected = Vec::new();
    if !known.is_empty() {
        expected.push(format!("one of {}", known.join(", ")));
    }
    for pattern in patterns {
        expected.push(match pattern.as_str() {
            r"^-?\d+$" => "a key that is an integer".into(),
            r"^\d+$" => "a key that is an integer of 0 or more".into(),
            _ => format!("a key that matches {pattern}"),
        });
    }
    if expected.is_empty() {
        return "and none is expected".into();
    }
    format!("expected {}", expected.join(" or "))
}

/// Turns `/items/0/name` into `items[0].name`.
fn path(pointer: &str) -> String {
    let mut path = String::new();
    for step in pointer.split('/').skip(1) {
        if step.parse::<usize>().is_ok() {
            path.extend(["[", step, "]"]);
        } else {
            path.push_str(if path.is_empty() { "" } else { "." });
            path.push_str(&step.replace("~1", "/").replace("~0", "~"));
        }
    }
    excerpt(&path).into_owned()
}

/// `key` as a step of a JSON pointer.
pub(crate) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
