//! What the built-in checker takes, and how it holds up against values that are made to hurt it.

use compere_types::RawJson;
use serde_json::{Value, json};

use crate::validator;

#[test]
fn a_keyword_that_it_lacks_is_never_skipped() {
    for (schema, unfit) in [
        (json!({ "contains": { "type": "null" } }), json!([1])),
        (json!({ "items": { "if": true, "then": false } }), json!([1])),
        (json!({ "dependentRequired": { "a": ["b"] } }), json!({ "a": 1 })),
        (json!({ "pattern": "^(?!a)" }), json!("a")),
        (json!({ "pattern": r"^\p{Lu}" }), json!("a")),
        (json!({ "format": "hostname" }), json!("-")),
        (json!({ "$schema": "http://json-schema.org/draft-04/schema#", "type": "null" }), json!(1)),
    ] {
        match validator(schema.clone()) {
            Ok(full) => assert!(
                full.needs_validation_feature() && !full.is_valid(&unfit.into()),
                "{schema}"
            ),
            Err(fault) => {
                assert!(fault.to_string().ends_with("Turn on the `validation` feature"), "{fault}")
            }
        }
    }
}

#[test]
fn a_pattern_means_what_it_does_in_ecmascript() {
    for (pattern, fit, unfit) in [
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[+-\d]+$", "+-1", ","),
        (r"^[\s-a]+$", " -a", "b"),
        (r"^[^<>[\]]+$", "a", "a["),
        (r"^[a&&b]+$", "a&b", "c"),
        (r"^\<[\>.]$", "<.", "<a"),
        (r"^[\s\S][^]$", "\r\n", "a"),
        ("^.+$", "a b", "a\rb"),
        ("^.{1,5000}$", "a", "\u{2028}"),
    ] {
        let validator = validator(json!({ "pattern": pattern })).unwrap();
        assert!(!validator.needs_validation_feature(), "{pattern}");
        assert!(validator.is_valid(&fit.into()) && !validator.is_valid(&unfit.into()), "{pattern}");
    }
}

#[test]
fn a_schema_that_is_not_valid_is_refused() {
    for schema in [
        json!({ "type": "text" }),
        json!({ "required": ["a", "a"] }),
        json!({ "minLength": -1 }),
        json!({ "multipleOf": 0 }),
        json!({ "anyOf": [] }),
        json!({ "properties": { "a": 1 } }),
        json!({ "$defs": { "unused": { "description": null } } }),
        json!({ "$ref": "#/$defs/absent" }),
    ] {
        assert!(validator(schema.clone()).is_err(), "{schema}");
    }
}

#[test]
fn a_repeated_key_is_refused_wherever_it_is() {
    let many = Value::from_iter((0..70).map(|number| (format!("k{number}"), json!({}))));
    for schema in [
        json!({}),
        json!({ "items": { "properties": many } }),
        json!({ "not": { "type": "null" } }),
    ] {
        let validator = validator(schema).unwrap();
        for text in [
            r#"[{"k0":1,"\u006b0":2}]"#,
            r#"[{"k69":1,"k69":1}]"#,
            r#"[{"k1":{"a":1,"b":1,"a":2}}]"#,
        ] {
            let refusal = validator.check(&RawJson::trusted(text.into())).unwrap_err();
            assert_eq!(refusal.to_string(), "an object has the same key twice");
        }
    }
}

#[test]
fn a_recursive_union_whose_tag_comes_last_is_not_walked_again_at_each_level() {
    let variant =
        |tag| json!({ "properties": { "inner": { "$ref": "#" }, "tag": { "const": tag } } });
    let tree = validator(json!({ "oneOf": [variant(1), variant(2), variant(3)] })).unwrap();
    let nest = |last| {
        (0..100).fold(json!({ "tag": last }), |inner, _| json!({ "inner": inner, "tag": 3 }))
    };
    assert_eq!(tree.check(&nest(1).into()), Ok(()));
    assert!(tree.check(&nest(4).into()).unwrap_err().to_string().len() < 1000);
}

#[test]
fn a_fault_deep_in_a_large_value_has_its_path() {
    let rows = validator(json!({ "items": { "properties": { "a": { "maximum": 1 } } } })).unwrap();
    let text = format!(r#"[{}{{"a":2}}]"#, r#"{"a":0},"#.repeat(50_000));
    let violation = rows.check(&RawJson::trusted(text)).unwrap_err();
    assert_eq!(violation.to_string(), "[50000].a: expected at most 1, got 2");
}

#[test]
fn text_that_is_not_json_or_nests_without_end_only_fails_to_fit() {
    let strict =
        validator(json!({ "items": { "uniqueItems": true, "minLength": 1, "enum": [1, []] } }))
            .unwrap();
    for text in ["", "[", "[\"", "[\"\\", "[[1,", "[{\"é", "[{é:", "[-", "[né]", "]"] {
        let _ = strict.check(&RawJson::trusted(text.into()));
    }
    let deep = RawJson::trusted("[".repeat(100_000));
    let violation = validator(json!({})).unwrap().check(&deep).unwrap_err();
    assert_eq!(violation.to_string(), "expected fewer levels of nesting");
}
