//! What validation says, and which schemas it refuses to take.

use compere_schema::decode;
use compere_types::RawJson;
use serde_json::{Value, json};

use crate::{both_validators, validator};

#[test]
fn a_violation_gives_the_path_what_was_expected_and_what_came() {
    let item = json!({ "properties": { "count": { "type": "integer", "maximum": 9 } }, "required": ["count"], "additionalProperties": false });
    let validators = both_validators(json!({ "properties": { "items": { "items": item } } }));
    for (item, expected) in [
        (json!({ "count": 10 }), "items[0].count: expected at most 9, got 10"),
        (json!({ "count": "x" }), r#"items[0].count: expected integer, got "x""#),
        (json!({}), "items[0].count: required, but missing"),
        (json!({ "count": 1, "cuont": 1 }), "items[0].cuont: unknown key, did you mean 'count'?"),
    ] {
        for order in &validators {
            let violation = order.check(&json!({ "items": [item] }).into()).unwrap_err();
            assert_eq!(violation.to_string(), expected);
        }
    }
}

#[test]
fn a_whole_float_is_an_integer_and_a_fraction_is_not() {
    assert_eq!(decode::<Vec<u8>>(&RawJson::trusted("[30.0,1e2]".into())), Ok(vec![30, 100]));
    assert!(
        decode::<Vec<f32>>(&json!([1e38]).into()).is_ok()
            && decode::<f32>(&json!(1e39).into()).is_err()
    );
    assert!(decode::<Vec<u8>>(&json!([30.5]).into()).unwrap_err().to_string().starts_with("[0]: "));
}

#[test]
fn a_schema_that_names_no_draft_is_read_as_2020_12() {
    let pair = validator(json!({ "prefixItems": [{ "type": "string" }], "items": false })).unwrap();
    assert!(pair.is_valid(&json!(["a"]).into()));
    assert!(!pair.is_valid(&json!([1]).into()) && !pair.is_valid(&json!(["a", "b"]).into()));
}

#[test]
fn draft_7_is_read_by_its_own_rules() {
    let pair = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "items": [{ "type": "string" }] });
    let pair = validator(pair).unwrap();
    assert!(pair.is_valid(&json!(["a", 1]).into()) && !pair.is_valid(&json!([1]).into()));
}

#[test]
fn a_reference_to_another_document_is_refused() {
    let fault = validator(json!({ "$ref": "urn:example:other" })).unwrap_err();
    assert!(fault.to_string().contains("must point inside the schema"), "{fault}");
}

/// A schema that reaches `last` through `count` definitions, each made by `link` from the next.
fn chain(count: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let to = |n: usize| json!({ "$ref": format!("#/$defs/{n}") });
    let links = (0..count).map(|n| (n.to_string(), link(to(n + 1))));
    json!({ "$ref": "#/$defs/0", "$defs": Value::from_iter(links.chain([(count.to_string(), last)])) })
}

fn nest(depth: usize, innermost: Value) -> RawJson {
    (0..depth).fold(innermost, |inner, _| json!([inner])).into()
}

#[test]
fn references_that_go_on_too_long_or_in_a_circle_are_refused() {
    let anchored = (0..100).map(|n| {
        (n.to_string(), json!({ "$anchor": format!("a{n}"), "$ref": format!("#a{}", n + 1) }))
    });
    for schema in [
        json!({ "allOf": [{ "$ref": "#" }] }),
        chain(20_000, |next| next, json!({})),
        json!({ "$ref": "#a0", "$defs": Value::from_iter(anchored) }),
    ] {
        assert!(validator(schema).unwrap_err().to_string().contains("Shorten the chain"));
    }
    let few =
        json!({ "items": { "$ref": "#a" }, "$defs": { "a": { "$anchor": "a", "type": "null" } } });
    assert!(validator(few).unwrap().check(&json!([1]).into()).is_err());
}

#[test]
fn the_longer_a_schemas_chains_the_less_deep_a_value_may_nest() {
    let again = || json!({ "type": "array", "items": { "$ref": "#/$defs/0" } });
    for (schema, deepest) in [
        (chain(6, |next| next, again()), 125),
        (chain(3, |next| json!({ "oneOf": [next, false] }), again()), 125),
        (chain(62, |next| next, again()), 15),
        (chain(31, |next| json!({ "allOf": [next] }), again()), 15),
    ] {
        for validator in both_validators(schema) {
            assert_eq!(validator.check(&nest(deepest, json!([]))), Ok(()));
            assert!(validator.check(&nest(deepest, json!(1))).is_err());
            assert_eq!(validator.is_valid(&nest(125, json!([]))), deepest == 125);
        }
    }
}

#[test]
fn many_definitions_that_lead_each_into_the_next_fit_the_stack() {
    let schema = chain(5000, |next| json!({ "type": "array", "items": next }), json!({}));
    assert!(validator(schema).unwrap().check(&nest(3, json!(1))).is_err());
}

/// Each schema is a few kilobytes, and has at least 2^30 paths through it.
#[test]
fn a_schema_whose_work_doubles_at_each_step_settles() {
    for union in ["allOf", "anyOf"] {
        let twice = |next: Value| json!({ union: [next, next] });
        for (schema, depth) in [
            (chain(30, twice, json!({ "type": "array" })), 0),
            (twice(json!({ "type": "array", "items": { "$ref": "#" } })), 60),
        ] {
            for validator in both_validators(schema) {
                assert_eq!(validator.check(&nest(depth, json!([]))), Ok(()));
                assert!(
                    validator.check(&nest(depth, json!(1))).unwrap_err().to_string().len() < 10_000
                );
            }
        }
    }
}

#[test]
fn a_wide_union_is_not_tried_on_every_part_of_a_large_value() {
    let branches = Vec::from_iter((1..=5000).map(|most| json!({ "maximum": -most })));
    let [_, wide] = both_validators(json!({ "items": { "anyOf": branches } }));
    let list = |length| RawJson::encode(&vec![-1; length]).unwrap();
    assert!(wide.is_valid(&list(100_000)));
    assert!(wide.check(&list(250_000)).unwrap_err().to_string().contains("5000 alternatives"));
}
