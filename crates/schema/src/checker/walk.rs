//! One pass of a checker over one text. Each step gives the end of the value if that fits.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

use compere_types::excerpt;

use super::distinct::Distinct;
use super::node::{
    ANY, ArrayRules, Choices, Count, Id, InPlace, NEVER, Node, NumberRule, StringRule, Types,
};
use super::number::Number;
use super::text::Text;
use crate::canonical;
use crate::explain::{Fault, Kind, Rule, escape};

/// A step is one schema on one value, or sixteen bytes of it. This many take a second or two.
const MOST_STEPS: usize = 1 << 28;
const BYTES_IN_A_STEP: usize = 16;
/// Schemas inside each other. This fits a 2 MiB stack in a debug build.
const DEEPEST: usize = 1100;
/// What a reference gave is remembered if it took this many steps, so that no union doubles the work.
const WORTH_REMEMBERING: usize = 64;
const MOST_REMEMBERED: usize = 1 << 18;
/// More than are shown of one value, since a union's tag must be among them.
const MOST_FAULTS_IN_A_LIST: usize = 32;
/// The bytes of all the faults, past which a walk notes no more.
const MOST_FAULT_BYTES: usize = 4 << 20;
/// More than is shown of a value.
const SHOWN_BYTES: usize = 1024;

/// Why a walk has ended with no verdict.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    RepeatedKey,
    NotUnicode,
    TooDeep,
    TooMuchWork,
}

pub(super) struct Walk<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) text: Text<'a>,
    pub(super) stop: Option<Stop>,
    depth: usize,
    steps: usize,
    /// The steps that what is remembered has taken, and that would not be taken again.
    steps_saved: usize,
    /// The end of the value at an offset, or `None`, by the schema that a reference led to.
    remembered: BTreeMap<(Id, usize), Option<usize>>,
    /// While it explains, the faults of the value or the form at hand. Otherwise one fault ends a step.
    faults: Option<Vec<Fault>>,
    fault_bytes: usize,
    /// While it explains, where the value at hand is.
    pointer: String,
}

impl<'a> Walk<'a> {
    pub(super) fn new(nodes: &'a [Node], json: &'a str) -> Self {
        Self {
            nodes,
            text: Text(json),
            // `Distinct` has 32 bits for an offset.
            stop: u32::try_from(json.len()).err().map(|_| Stop::TooMuchWork),
            depth: 0,
            steps: 0,
            steps_saved: 0,
            remembered: BTreeMap::new(),
            faults: None,
            fault_bytes: 0,
            pointer: String::new(),
        }
    }

    /// The end of the value at `at`, if it fits the schema `id`.
    pub(super) fn value(&mut self, id: Id, at: usize) -> Option<usize> {
        self.spend(1)?;
        if self.depth == DEEPEST {
            return self.give_up(Stop::TooDeep);
        }
        self.depth += 1;
        let node = &self.nodes[id];
        let end = if node.in_place.is_empty() {
            self.own(node, at, None)
        } else {
            self.combined(node, at)
        };
        self.depth -= 1;
        end
    }

    /// As [`value`](Self::value), with no fault noted.
    pub(super) fn quietly(&mut self, id: Id, at: usize) -> Option<usize> {
        let faults = self.faults.take();
        let end = self.value(id, at);
        self.faults = faults;
        end
    }

    pub(super) fn faults_of(&mut self, id: Id, at: usize) -> Vec<Fault> {
        let outer = self.faults.replace(Vec::new());
        self.value(id, at);
        std::mem::replace(&mut self.faults, outer).unwrap_or_default()
    }

    /// The same as [`value`](Self::value), for the item or member that `step` leads to.
    pub(super) fn child(&mut self, id: Id, at: usize, step: &dyn ToString) -> Option<usize> {
        if self.faults.is_none() {
            return self.value(id, at);
        }
        let length = self.pointer.len();
        self.pointer.extend(["/", &escape(&excerpt(&step.to_string()))]);
        let end = self.value(id, at);
        self.pointer.truncate(length);
        end
    }

    /// After a fault, `None` unless more of them are wanted.
    pub(super) fn go_on(&self) -> Option<()> {
        let has_room = self.faults.as_ref()?.len() < MOST_FAULTS_IN_A_LIST;
        (has_room && self.stop.is_none()).then_some(())
    }

    /// Notes a fault of the value at `at`, while explaining, and gives `None`.
    pub(super) fn fail<T>(&mut self, at: usize, kind: impl FnOnce() -> Kind) -> Option<T> {
        if self.faults.is_some() {
            self.note(at, kind());
        }
        None
    }

    #[cold]
    fn note(&mut self, at: usize, kind: Kind) {
        if self.fault_bytes > MOST_FAULT_BYTES {
            self.stop = Some(Stop::TooMuchWork);
        }
        let start = Text(self.text.slice(at, self.text.0.floor_char_boundary(at + SHOWN_BYTES)));
        let got = excerpt(start.slice(0, start.end_of(0).min(start.0.len()))).into_owned();
        self.fault_bytes +=
            size_of::<Fault>() + self.pointer.len() + got.len() + kind.text_length();
        if let Some(faults) = &mut self.faults {
            faults.push(Fault { pointer: self.pointer.clone(), got, kind });
        }
    }

    pub(super) fn give_up<T>(&mut self, reason: Stop) -> Option<T> {
        self.stop.get_or_insert(reason);
        None
    }

    pub(super) fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MOST_STEPS || self.stop.is_some() {
            return self.give_up(Stop::TooMuchWork);
        }
        Some(())
    }

    /// The end of the value at `at`, whatever is in it.
    pub(super) fn skip(&mut self, at: usize) -> usize {
        let end = self.text.end_of(at);
        self.spend((end - at) / 4);
        end
    }

    pub(super) fn string(&mut self, at: usize) -> Option<(std::borrow::Cow<'a, str>, usize)> {
        let Some((string, end)) = self.text.string(at) else {
            return self.give_up(Stop::NotUnicode);
        };
        self.spend((end - at) / BYTES_IN_A_STEP)?;
        Some((string, end))
    }

    /// Applies the keywords that need no other schema for the same value. `known_end` is there if
    /// another schema has been through the whole value.
    fn own(&mut self, node: &'a Node, at: usize, known_end: Option<usize>) -> Option<usize> {
        let end = match self.text.byte(at) {
            b'"' if !node.refused.has(Types::STRING) => self.text_value(node, at),
            b'{' if !node.refused.has(Types::OBJECT) => match (&node.object, known_end) {
                (None, Some(end)) => Some(end),
                _ => self.object(node, at),
            },
            b'[' if !node.refused.has(Types::ARRAY) => match (&node.array, known_end) {
                (None, Some(end)) => Some(end),
                (Some(rules), _) => self.array(rules, at),
                (None, None) => self.array(&ArrayRules::default(), at),
            },
            b'n' if !node.refused.has(Types::NULL) => Some(at + "null".len()),
            b't' | b'f' if !node.refused.has(Types::BOOLEAN) => Some(self.text.end_of_word(at)),
            b'-' | b'0'..=b'9' if !node.refused.has(Types::NUMBER) => self.number(node, at),
            _ => self.wrong_type(node, at),
        }?;
        for choices in &node.choices {
            if !self.is_among(choices, at, end)? {
                return self.fail(at, || Kind::Choice(choices.all.clone()));
            }
        }
        Some(end)
    }

    fn wrong_type(&mut self, node: &Node, at: usize) -> Option<usize> {
        if std::ptr::eq(node, &self.nodes[NEVER]) {
            return self.fail(at, || rule("false", &""));
        }
        self.fail(at, || Kind::Type(node.refused.others()))
    }

    fn is_among(&mut self, choices: &Choices, at: usize, end: usize) -> Option<bool> {
        let has = |sorted: &[String], it: &str| {
            sorted.binary_search_by(|one| one.as_str().cmp(it)).is_ok()
        };
        if self.text.byte(at) == b'"' {
            return Some(has(&choices.strings, &self.string(at)?.0));
        }
        Some(!choices.others.is_empty() && has(&choices.others, &self.meaning(at, end)?))
    }

    /// A text that is equal for equal values.
    fn meaning(&mut self, at: usize, end: usize) -> Option<String> {
        self.spend(end - at)?;
        Some(canonical(self.text.slice(at, end)))
    }

    fn number(&mut self, node: &Node, at: usize) -> Option<usize> {
        let end = self.text.end_of_word(at);
        let text = self.text.slice(at, end);
        self.spend(text.len() / 4)?;
        if node.refused.has(Types::FRACTION) && !Number::is_integer(text) {
            return self.wrong_type(node, at);
        }
        if node.numbers.is_empty() {
            return Some(end);
        }
        let number = Number::read(text);
        let is = |limit: &Number, allowed: &[Ordering]| {
            number.compare(*limit).is_some_and(|it| allowed.contains(&it))
        };
        for limit in &node.numbers {
            let (keyword, operand): (_, &dyn ToString) = match limit {
                NumberRule::Minimum(it) if !is(it, &[Greater, Equal]) => ("minimum", it),
                NumberRule::Maximum(it) if !is(it, &[Less, Equal]) => ("maximum", it),
                NumberRule::ExclusiveMinimum(it) if !is(it, &[Greater]) => ("exclusiveMinimum", it),
                NumberRule::ExclusiveMaximum(it) if !is(it, &[Less]) => ("exclusiveMaximum", it),
                NumberRule::MultipleOf(it) if !it.divides(text) => ("multipleOf", &it.text),
                _ => continue,
            };
            return self.fail(at, || rule(keyword, operand));
        }
        Some(end)
    }

    fn text_value(&mut self, node: &Node, at: usize) -> Option<usize> {
        if node.strings.is_empty() {
            let end = self.text.end_of_string(at);
            self.spend((end - at) / BYTES_IN_A_STEP)?;
            return Some(end);
        }
        let (text, end) = self.string(at)?;
        for limit in &node.strings {
            if let StringRule::Pattern(pattern) = limit {
                self.spend(pattern.cost(&text))?;
            }
            let (keyword, operand): (_, &dyn ToString) = match limit {
                StringRule::MinLength(it) if text.chars().count() < *it => ("minLength", it),
                StringRule::MaxLength(it) if text.chars().count() > *it => ("maxLength", it),
                StringRule::Pattern(it) if !it.is_match(&text) => ("pattern", &it.source),
                StringRule::Format(it) if !(it.fits)(&text) => ("format", &it.name),
                _ => continue,
            };
            return self.fail(at, || rule(keyword, operand));
        }
        Some(end)
    }

    fn array(&mut self, rules: &ArrayRules, start: usize) -> Option<usize> {
        let text = self.text;
        let meaning_at = |at| canonical(text.slice(at, text.end_of(at)));
        let mut items = Distinct::default();
        let mut fits = true;
        let mut count = 0;
        let mut at = text.after_mark(start);
        while !text.is_closing(at) {
            let schema = rules.prefix.get(count).unwrap_or(&rules.items);
            let end = match self.child(*schema, at, &count) {
                Some(end) => end,
                None => {
                    self.go_on()?;
                    fits = false;
                    self.skip(at)
                }
            };
            if rules.is_unique {
                if items.is_full() && items.has_repeat(&meaning_at) {
                    return self.fail(start, || rule("uniqueItems", &true));
                }
                items.add(&self.meaning(at, end)?, at);
            }
            count += 1;
            at = text.after_item(end);
        }
        if rules.is_unique && items.has_repeat(&meaning_at) {
            return self.fail(start, || rule("uniqueItems", &true));
        }
        self.count(&rules.count, count, ["minItems", "maxItems"], start)?;
        fits.then_some(at + 1)
    }

    pub(super) fn count(
        &mut self,
        allowed: &Count,
        count: usize,
        keywords: [&'static str; 2],
        at: usize,
    ) -> Option<()> {
        match allowed.most {
            _ if count < allowed.least => self.fail(at, || rule(keywords[0], &allowed.least)),
            Some(most) if count > most => self.fail(at, || rule(keywords[1], &most)),
            _ => Some(()),
        }
    }

    /// Applies a node that has other schemas for the same value.
    fn combined(&mut self, node: &'a Node, at: usize) -> Option<usize> {
        let mut known_end = None;
        for other in &node.in_place {
            match other {
                InPlace::Reference(id) => known_end = Some(self.reference(*id, at)?),
                InPlace::AllOf(all) => {
                    for id in all {
                        known_end = Some(self.value(*id, at)?);
                    }
                }
                InPlace::AnyOf(forms) => known_end = Some(self.union(forms, at, false)?),
                InPlace::OneOf(forms) => known_end = Some(self.union(forms, at, true)?),
                InPlace::Not(id) => {
                    if self.quietly(*id, at).is_some() {
                        return self.fail(at, || rule("not", &""));
                    }
                }
            }
        }
        // A walk that has stopped must not pass for one whose `not` has failed.
        self.spend(0)?;
        self.own(node, at, known_end)
    }

    fn union(&mut self, forms: &[Id], at: usize, wants_only_one: bool) -> Option<usize> {
        let mut fitting = None;
        for form in forms {
            let Some(end) = self.quietly(*form, at) else { continue };
            if !wants_only_one {
                return Some(end);
            }
            if fitting.replace(end).is_some() {
                return self.fail(at, || rule("oneOf", &""));
            }
        }
        if fitting.is_none() && self.faults.is_some() {
            let faults = forms.iter().map(|form| self.faults_of(*form, at)).collect();
            return self.fail(at, || Kind::NoForm(faults));
        }
        fitting
    }

    fn reference(&mut self, id: Id, at: usize) -> Option<usize> {
        if let Some(&end) = self.remembered.get(&(id, at))
            && (end.is_some() || self.faults.is_none())
        {
            return end;
        }
        let before = self.steps - self.steps_saved;
        let end = self.value(id, at);
        let cost = self.steps - self.steps_saved - before;
        if cost >= WORTH_REMEMBERING && id != ANY && self.remembered.len() < MOST_REMEMBERED {
            self.remembered.insert((id, at), end);
            self.steps_saved += cost;
        }
        end
    }
}

fn rule(keyword: &'static str, operand: &dyn ToString) -> Kind {
    Kind::Rule(Rule { keyword, operand: operand.to_string() })
}
