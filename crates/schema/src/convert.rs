//! Mends what models get wrong in arguments, where that loses nothing.

use compere_types::{JsonObject, TreeLimit};
use serde_json::Value;

use crate::{canonical, marks, requires, resolve};

/// No more schemas than this are weighed for one value, however they refer to each other.
const MOST_BRANCHES: usize = 256;
/// JSON inside a string may hold further strings of JSON, so its depth needs a bound of its own.
const DEEPEST: usize = 128;

/// Converts the parts of `value` whose type `schema` refuses, and leaves the rest alone.
///
/// - A string that holds JSON of an allowed type becomes that: `"5"`, `"true"`, `"[1]"`.
/// - `[]` becomes `{}` where no array is allowed, since PHP writes both alike.
/// - `null` for an optional key is removed, and so is `""` where that is not a valid value.
///
/// The result may still break the schema, so validate it.
pub fn convert(schema: &JsonObject, value: &mut Value) {
    let mut room = TreeLimit::REQUEST;
    Shape::of(schema, [schema]).convert(value, 0, &mut room);
}

/// Puts each key and string in `value` that is a `#[serde(alias)]` under its usual name. `schema` is an
/// [`ArgumentSchema::checked`](crate::ArgumentSchema::checked).
pub fn resolve_aliases(schema: &JsonObject, value: &mut Value) {
    Shape::of(schema, [schema]).resolve_aliases(value);
}

/// Every schema that may apply to one value, with references and unions opened up.
struct Shape<'a> {
    root: &'a JsonObject,
    branches: Vec<&'a JsonObject>,
    /// The types that the schemas allow. `None` is any.
    kinds: Option<Vec<&'a str>>,
}

impl<'a> Shape<'a> {
    fn of(root: &'a JsonObject, schemas: impl IntoIterator<Item = &'a JsonObject>) -> Self {
        let mut shape = Self { root, branches: Vec::new(), kinds: None };
        let kinds: Vec<_> = schemas.into_iter().map(|schema| shape.open(schema)).collect();
        shape.kinds = union(kinds);
        shape
    }

    /// Adds `schema` and what it refers to, and gives the types that it allows.
    fn open(&mut self, schema: &'a JsonObject) -> Option<Vec<&'a str>> {
        if self.branches.len() >= MOST_BRANCHES {
            return None;
        }
        self.branches.push(schema);
        let list = |keyword| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
        let mut kinds = match schema.get("type") {
            Some(Value::String(kind)) => Some(vec![kind.as_str()]),
            Some(_) => Some(list("type").filter_map(Value::as_str).collect()),
            None => union(list("enum").chain(schema.get("const")).map(|v| Some(vec![kind_of(v)]))),
        };
        let target = schema.get("$ref").and_then(|reference| resolve(self.root, reference));
        for part in target.into_iter().chain(list("allOf").filter_map(Value::as_object)) {
            kinds = self.open(part).filter(|_| kinds.is_none()).or(kinds);
        }
        let options = list("anyOf").chain(list("oneOf"));
        let options: Vec<_> = options.map(|option| self.open(option.as_object()?)).collect();
        kinds.or(union(options))
    }

    fn allows(&self, value: &Value) -> bool {
        let kind = kind_of(value);
        let fits = |allowed: &&str| *allowed == kind || *allowed == "number" && kind == "integer";
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(fits))
    }

    /// Whether a format or a list of choices rules out `""`, and it cannot be meant to clear the value.
    fn refuses_empty_string(&self) -> bool {
        let refuses = |branch: &&JsonObject| {
            let choices = branch.get("enum").and_then(Value::as_array);
            let format = branch.get("format").and_then(Value::as_str);
            choices.is_some_and(|all| !all.iter().any(|choice| choice == ""))
                || matches!(format, Some("date" | "date-time" | "email" | "time" | "uri" | "uuid"))
        };
        !self.allows(&Value::Null) && self.branches.iter().all(refuses)
    }

    fn child(&self, pick: impl Fn(&'a JsonObject) -> Option<&'a Value>) -> Self {
        Self::of(self.root, self.branches.iter().filter_map(|branch| pick(branch)?.as_object()))
    }

    fn resolve_aliases(&self, value: &mut Value) {
        let usual = |alias: &str| {
            self.branches.iter().find_map(|it| it.get(marks::ALIASES)?.get(alias)?.as_str())
        };
        match value {
            Value::String(text) => *text = usual(text).unwrap_or(text).into(),
            Value::Object(members) => {
                let aliases = members.keys().filter_map(|key| Some((key.clone(), usual(key)?)));
                for (alias, name) in aliases.collect::<Vec<_>>() {
                    // With both, the alias stays, and is refused.
                    if !members.contains_key(name)
                        && let Some(member) = members.shift_remove(&alias)
                    {
                        members.insert(name.into(), member);
                    }
                }
                for (key, member) in members {
                    let named = |branch: &'a JsonObject| branch.get("properties")?.get(key);
                    let shape = self.child(|it| named(it).or(it.get("additionalProperties")));
                    shape.resolve_aliases(member);
                }
            }
            Value::Array(items) => {
                let shape = self.child(|branch| branch.get("items"));
                for item in items {
                    shape.resolve_aliases(item);
                }
            }
            _ => {}
        }
    }

    /// `room` is what is left for the trees of all the strings that are unpacked.
    fn convert(&self, value: &mut Value, depth: usize, room: &mut TreeLimit) {
        if self.branches.is_empty() || depth > DEEPEST {
            return;
        }
        if !self.allows(value)
            && let Some(text) = value.as_str()
            && room.take(text)
            && let Some(inner) = parse_exactly(text)
            && self.allows(&inner)
        {
            *value = inner;
        }
        let empty_object = Value::Object(JsonObject::new());
        let is_empty_array = value.as_array().is_some_and(Vec::is_empty);
        if is_empty_array && !self.allows(value) && self.allows(&empty_object) {
            *value = empty_object;
        }
        match value {
            Value::Object(members) => members.retain(|key, member| {
                let named = self.child(|branch| branch.get("properties")?.get(key));
                if named.branches.is_empty() {
                    self.child(|branch| branch.get("additionalProperties")).convert(
                        member,
                        depth + 1,
                        room,
                    );
                    return true;
                }
                let stands_for_nothing = (member.is_null() || member == "")
                    && !named.allows(member)
                    || member == "" && named.refuses_empty_string();
                named.convert(member, depth + 1, room);
                !stands_for_nothing || self.branches.iter().any(|branch| requires(branch, key))
            }),
            Value::Array(items) => {
                let rest = self.child(|branch| branch.get("items"));
                for (index, item) in items.iter_mut().enumerate() {
                    let own = self.child(|branch| branch.get("prefixItems")?.get(index));
                    if own.branches.is_empty() { &rest } else { &own }.convert(
                        item,
                        depth + 1,
                        room,
                    );
                }
            }
            _ => {}
        }
    }
}

/// All the types of some alternatives. One that allows any, or having none, makes that `None`.
fn union<'a>(options: impl IntoIterator<Item = Option<Vec<&'a str>>>) -> Option<Vec<&'a str>> {
    let kinds = options.into_iter().collect::<Option<Vec<_>>>()?.concat();
    (!kinds.is_empty()).then_some(kinds)
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The JSON inside `text`, unless a number in it has more digits than can be kept.
fn parse_exactly(text: &str) -> Option<Value> {
    let value: Value = compere_types::read_untrusted(text.as_bytes()).ok()?;
    (canonical(&value.to_string()) == canonical(text)).then_some(value)
}
