//! A schema in the form that a walk reads.

use serde_json::Value;

use super::formats::Format;
use super::number::{Multiple, Number};
use super::pattern::Pattern;

/// A node's place in its checker's list.
pub(super) type Id = usize;

/// The schemas `true` and `false`, and the whole.
pub(super) const ANY: Id = 0;
pub(super) const NEVER: Id = 1;
pub(super) const ROOT: Id = 2;

#[derive(Debug, Default)]
pub(super) struct Node {
    /// The types that it rules out.
    pub(super) refused: Types,
    /// One for `enum`, and one for `const`.
    pub(super) choices: Vec<Choices>,
    pub(super) numbers: Vec<NumberRule>,
    pub(super) strings: Vec<StringRule>,
    pub(super) array: Option<Box<ArrayRules>>,
    pub(super) object: Option<Box<ObjectRules>>,
    /// The other schemas that apply to the same value.
    pub(super) in_place: Vec<InPlace>,
}

impl Node {
    pub(super) fn has_reference(&self) -> bool {
        self.in_place.iter().any(|other| matches!(other, InPlace::Reference(_)))
    }
}

/// A set of JSON's types. A number is either an integer or a fraction.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NULL: Self = Self(1);
    pub(super) const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    pub(super) const NUMBER: Self = Self(4 | 8);
    pub(super) const STRING: Self = Self(16);
    pub(super) const ARRAY: Self = Self(32);
    pub(super) const OBJECT: Self = Self(64);
    pub(super) const ALL: Self = Self(127);

    const NAMES: [(&str, Self); 7] = [
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
        ("null", Self::NULL),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, types)| *types)
    }

    pub(super) fn has(self, types: Self) -> bool {
        self.0 & types.0 == types.0
    }

    pub(super) fn without(self, types: Self) -> Self {
        Self(self.0 & !types.0)
    }

    /// The names of the types that are not in this set.
    pub(super) fn others(self) -> Vec<&'static str> {
        let mut left = Self::ALL.without(self);
        let mut names = Vec::new();
        for (name, types) in Self::NAMES {
            if left.has(types) {
                names.push(name);
                left = left.without(types);
            }
        }
        names
    }
}

/// The values that `enum` or `const` allows.
#[derive(Debug)]
pub(super) struct Choices {
    pub(super) all: Vec<Value>,
    /// Those that are strings, sorted.
    pub(super) strings: Vec<String>,
    /// The [`canonical`](crate::canonical) texts of the others, sorted.
    pub(super) others: Vec<String>,
}

#[derive(Debug)]
pub(super) enum NumberRule {
    Minimum(Number),
    Maximum(Number),
    ExclusiveMinimum(Number),
    ExclusiveMaximum(Number),
    MultipleOf(Multiple),
}

#[derive(Debug)]
pub(super) enum StringRule {
    MinLength(usize),
    MaxLength(usize),
    Pattern(Pattern),
    Format(Format),
}

#[derive(Debug, Default)]
pub(super) struct ArrayRules {
    pub(super) prefix: Vec<Id>,
    pub(super) items: Id,
    pub(super) count: Count,
    pub(super) is_unique: bool,
}

#[derive(Debug, Default)]
pub(super) struct ObjectRules {
    /// Each key that `properties` or `required` names, in the schema's order.
    pub(super) members: Vec<Member>,
    /// Their places, sorted by name.
    pub(super) by_name: Vec<usize>,
    pub(super) required: usize,
    pub(super) patterns: Vec<(Pattern, Id)>,
    pub(super) additional: Option<Id>,
    pub(super) unevaluated: Option<Id>,
    /// The schema of each key.
    pub(super) names: Id,
    pub(super) count: Count,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) name: String,
    /// `None` if only `required` names it.
    pub(super) schema: Option<Id>,
    pub(super) is_required: bool,
}

impl ObjectRules {
    /// The place of the member called `key`. Keys mostly come in order, so `likely` is tried first.
    pub(super) fn find(&self, key: &str, likely: usize) -> Option<usize> {
        if self.members.get(likely).is_some_and(|member| member.name == key) {
            return Some(likely);
        }
        let found =
            self.by_name.binary_search_by(|&place| self.members[place].name.as_str().cmp(key));
        Some(self.by_name[found.ok()?])
    }
}

/// How many items or keys there may be.
#[derive(Debug, Default)]
pub(super) struct Count {
    pub(super) least: usize,
    pub(super) most: Option<usize>,
}

#[derive(Debug)]
pub(super) enum InPlace {
    Reference(Id),
    AllOf(Vec<Id>),
    AnyOf(Vec<Id>),
    OneOf(Vec<Id>),
    Not(Id),
}
