//! What validation says, and which schemas it refuses to take.

use compere_schema::decode;
use compere_types::RawJson;
use serde_json::{Value, json};

use crate::validator;

#[test]
fn a_violation_gives_the_path_what_was_expected_and_what_came() {
    let item = json!({ "properties": { "count": { "type": "integer", "maximum": 9 } }, "required": ["count"], "additionalProperties": false });
    let order = validator(json!({ "properties": { "items": { "items": item } } })).unwrap();
    for (item, expected) in [
        (json!({ "count": 10 }), "items[0].count: expected at most 9, got 10"),
        (json!({ "count": "x" }), r#"items[0].count: expected integer, got "x""#),
        (json!({}), "items[0].count: required, but missing"),
        (json!({ "count": 1, "cuont": 1 }), "items[0].cuont: unknown key, did you mean 'count'?"),
    ] {
        let violation = order.check(&json!({ "items": [item] }).into()).unwrap_err();
        assert_eq!(violation.to_string(), expected);
    }
}

#[test]
fn a_whole_float_is_an_integer_and_a_fraction_is_not() {
    assert_eq!(decode::<Vec<u8>>(&RawJson::trusted("[30.0,1e2]".into())), Ok(vec![30, 100]));
    assert!(decode::<Vec<u8>>(&json!([30.5]).into()).unwrap_err().to_string().starts_with("[0]: "));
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

#[test]
fn a_schema_that_is_only_itself_accepts_anything() {
    for schema in [json!({ "$ref": "#" }), json!({ "allOf": [{ "$ref": "#" }] })] {
        assert!(validator(schema).unwrap().is_valid(&json!(1).into()));
    }
}

/// Each schema is a few kilobytes, and has 2^60 paths through it.
#[test]
fn a_schema_whose_work_doubles_at_each_step_settles() {
    let nest = |innermost| RawJson::from((0..60).fold(innermost, |inner: Value, _| json!([inner])));
    for union in ["allOf", "anyOf"] {
        let twice = |next: Value| json!({ union: [next, next] });
        let link =
            |n: usize| (n.to_string(), twice(json!({ "$ref": format!("#/$defs/{}", n + 1) })));
        let links: Value =
            (0..60).map(link).chain([("60".into(), json!({ "type": "array" }))]).collect();
        for (schema, bad) in [
            (json!({ "$ref": "#/$defs/0", "$defs": links }), json!(1).into()),
            (twice(json!({ "type": "array", "items": { "$ref": "#" } })), nest(json!(1))),
        ] {
            let validator = validator(schema).unwrap();
            assert_eq!(validator.check(&nest(json!([]))), Ok(()));
            assert!(validator.check(&bad).unwrap_err().to_string().len() < 10_000);
        }
    }
}
