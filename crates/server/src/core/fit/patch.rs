//! Carries changes over to the text that another server wrote, and leaves the rest of it alone.
//!
//! Reading JSON into types and writing it again sorts keys, drops `null`s and rewrites numbers. So
//! what layers and fitting have changed is found by comparing two such texts, and only that is
//! changed in the original.

use std::collections::HashMap;

use compere_types::{RawJson, RawObject};

/// `original`, changed in the ways that `after` differs from `before`. `before` is `original` as it
/// is written once it has been read.
pub(crate) fn patch(original: &RawJson, before: &RawJson, after: &RawJson) -> RawJson {
    if before == after {
        return original.clone();
    }
    if before == original {
        return after.clone();
    }
    let patched =
        patch_object(original, before, after).or_else(|| patch_array(original, before, after));
    patched.unwrap_or_else(|| after.clone())
}

fn patch_object(original: &RawJson, before: &RawJson, after: &RawJson) -> Option<RawJson> {
    let members = |json: &RawJson| if json.is_object() { json.members().ok() } else { None };
    let original = members(original)?;
    let before = members(before)?;
    let after = members(after)?;
    let old: HashMap<_, _> = before.iter().collect();
    let mut new: HashMap<_, _> = after.iter().collect();

    let mut patched = Vec::new();
    for (key, value) in original.iter() {
        match (old.get(key), new.remove(key)) {
            (Some(old), Some(new)) => patched.push((key, patch(value, old, new))),
            (None, Some(new)) => patched.push((key, new.clone())),
            // It was lost in reading, as a `null` is, and not taken out.
            (None, None) => patched.push((key, value.clone())),
            (Some(_), None) => {}
        }
    }
    let added = after.iter().filter(|(key, _)| new.contains_key(key));
    patched.extend(added.map(|(key, value)| (key, value.clone())));
    Some(RawObject::from_iter(patched).to_json())
}

fn patch_array(original: &RawJson, before: &RawJson, after: &RawJson) -> Option<RawJson> {
    let original = original.elements().ok()?;
    let before = before.elements().ok()?;
    let after = after.elements().ok()?;
    if original.len() != before.len() || before.len() != after.len() {
        return None;
    }
    Some((0..after.len()).map(|at| patch(&original[at], &before[at], &after[at])).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(original: &str, before: &str, after: &str) -> String {
        let json = |text: &str| RawJson::trusted(text.into());
        patch(&json(original), &json(before), &json(after)).to_string()
    }

    #[test]
    fn only_what_changed_is_rewritten() {
        let original = r#"{"z":1.50,"gone":1,"unset":null,"list":[{"b":1e2,"a":"x"}]}"#;
        let before = r#"{"gone":1,"list":[{"a":"x","b":100.0}],"z":1.5}"#;
        let after = r#"{"list":[{"a":"y","b":100.0}],"new":true,"z":1.5}"#;
        assert_eq!(patched(original, before, before), original);
        assert_eq!(
            patched(original, before, after),
            r#"{"z":1.50,"unset":null,"list":[{"b":1e2,"a":"y"}],"new":true}"#
        );
    }

    #[test]
    fn a_list_that_lost_an_item_is_taken_as_it_now_is() {
        assert_eq!(patched("[1.0, 2.0]", "[1,2]", "[2]"), "[2]");
    }
}
