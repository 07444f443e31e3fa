//! The part of a walk that goes through an object.
//!
//! A key that is there twice ends the walk, since a check and a later reader could take different ones.

use std::collections::BTreeSet;

use super::distinct::Distinct;
use super::node::{ANY, Id, InPlace, NEVER, Node, ObjectRules};
use super::walk::{Stop, Walk};
use crate::explain::Kind;

/// Which of a schema's members an object has had so far. Most schemas need no allocation for that.
#[derive(Default)]
struct Seen {
    first: u64,
    later: BTreeSet<usize>,
}

impl Seen {
    /// Says whether `place` is new.
    fn add(&mut self, place: usize) -> bool {
        if place >= u64::BITS as usize {
            return self.later.insert(place);
        }
        let is_new = !self.has(place);
        self.first |= 1 << place;
        is_new
    }

    fn has(&self, place: usize) -> bool {
        if place >= u64::BITS as usize {
            self.later.contains(&place)
        } else {
            self.first >> place & 1 == 1
        }
    }
}

/// One member of the object at hand.
struct Entry<'k> {
    key: &'k str,
    /// The schema that `properties` has for it.
    named: Option<Id>,
    object_starts: usize,
    value_starts: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn object(&mut self, node: &'a Node, start: usize) -> Option<usize> {
        let no_rules;
        let rules = match &node.object {
            Some(rules) => &**rules,
            None => {
                no_rules = ObjectRules::default();
                &no_rules
            }
        };
        let applied =
            if rules.unevaluated.is_some() { self.applied_with(node, start) } else { Vec::new() };
        let text = self.text;
        let mut seen = Seen::default();
        let mut other_keys = Distinct::default();
        let mut fits = true;
        let mut count = 0;
        let mut required = 0;
        let mut at = text.after_mark(start);
        while !text.is_closing(at) {
            let (key, key_ends) = self.string(at)?;
            let mut named = None;
            match rules.find(&key, count) {
                Some(place) if !seen.add(place) => return self.give_up(Stop::RepeatedKey),
                Some(place) => {
                    named = rules.members[place].schema;
                    required += usize::from(rules.members[place].is_required);
                }
                None => other_keys.add(&key, at),
            }
            let entry = Entry {
                key: &key,
                named,
                object_starts: start,
                value_starts: text.after_mark(key_ends),
            };
            let is_good_key = rules.names == ANY || self.child(rules.names, at, &key).is_some();
            let end = match self.member(rules, &applied, &entry).filter(|_| is_good_key) {
                Some(end) => end,
                None => {
                    self.go_on()?;
                    fits = false;
                    self.skip(entry.value_starts)
                }
            };
            count += 1;
            at = text.after_item(end);
        }
        if other_keys.has_repeat(&|at| text.string(at).unwrap_or_default().0.into()) {
            return self.give_up(Stop::RepeatedKey);
        }
        if required < rules.required {
            return self.missing(rules, &seen, start);
        }
        self.count(&rules.count, count, ["minProperties", "maxProperties"], start)?;
        fits.then_some(at + 1)
    }

    /// Applies each schema that `rules` has for one member's value.
    fn member(
        &mut self,
        rules: &ObjectRules,
        applied: &[&ObjectRules],
        entry: &Entry<'_>,
    ) -> Option<usize> {
        let Entry { key, named, value_starts, .. } = *entry;
        let mut end = None;
        if let Some(schema) = named {
            end = Some(self.child(schema, value_starts, &key)?);
        }
        for (pattern, schema) in &rules.patterns {
            self.spend(pattern.cost(key))?;
            if pattern.is_match(key) {
                end = Some(self.child(*schema, value_starts, &key)?);
            }
        }
        if end.is_some() {
            return end;
        }
        let schema = match (rules.additional, rules.unevaluated) {
            (Some(schema), _) => schema,
            (None, Some(schema)) if !self.is_evaluated(applied, key)? => schema,
            (None, _) => ANY,
        };
        if schema == NEVER {
            return self.fail(entry.object_starts, || unknown_key(key, rules, applied));
        }
        self.child(schema, value_starts, &key)
    }

    fn missing(&mut self, rules: &ObjectRules, seen: &Seen, start: usize) -> Option<usize> {
        for (place, member) in rules.members.iter().enumerate() {
            if member.is_required && !seen.has(place) {
                self.fail::<()>(start, || Kind::Missing(member.name.clone()));
                self.go_on()?;
            }
        }
        None
    }

    /// The rules of the other schemas that apply to the object at `at` along with `node`, and that it fits.
    fn applied_with(&mut self, node: &'a Node, at: usize) -> Vec<&'a ObjectRules> {
        let mut found = BTreeSet::new();
        let mut waiting = vec![node];
        while let Some(node) = waiting.pop() {
            for other in &node.in_place {
                let ids = match other {
                    InPlace::Reference(id) => std::slice::from_ref(id),
                    InPlace::AllOf(ids) | InPlace::AnyOf(ids) | InPlace::OneOf(ids) => ids,
                    InPlace::Not(_) => continue,
                };
                for &id in ids {
                    if !found.contains(&id) && self.quietly(id, at).is_some() {
                        found.insert(id);
                        waiting.push(&self.nodes[id]);
                    }
                }
            }
        }
        found.into_iter().filter_map(|id| self.nodes[id].object.as_deref()).collect()
    }

    fn is_evaluated(&mut self, applied: &[&ObjectRules], key: &str) -> Option<bool> {
        for rules in applied {
            self.spend(
                1 + rules.patterns.iter().map(|(pattern, _)| pattern.cost(key)).sum::<usize>(),
            )?;
            if rules.additional.or(rules.unevaluated).is_some()
                || rules.find(key, 0).is_some_and(|place| rules.members[place].schema.is_some())
                || rules.patterns.iter().any(|(pattern, _)| pattern.is_match(key))
            {
                return Some(true);
            }
        }
        Some(false)
    }
}

fn unknown_key(key: &str, rules: &ObjectRules, applied: &[&ObjectRules]) -> Kind {
    let all = || [rules].into_iter().chain(applied.iter().copied());
    let named = all().flat_map(|rules| &rules.members).filter(|member| member.schema.is_some());
    Kind::UnknownKey {
        key: compere_types::excerpt(key).into_owned(),
        known: named.map(|member| member.name.clone()).collect(),
        patterns: all()
            .flat_map(|rules| &rules.patterns)
            .map(|(it, _)| it.source.clone())
            .collect(),
    }
}
