//! The built-in checker and the `jsonschema` crate give the same verdict on random schemas and values.

use compere_types::RawJson;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::{seeded, validator};

const KEYS: [&str; 4] = ["a", "b", "é\"", "12"];

fn one_of(values: Value) -> impl Strategy<Value = Value> + Clone {
    select(values.as_array().unwrap().clone())
}

fn any_value() -> impl Strategy<Value = Value> + Clone {
    let leaves = json!([
        null,
        true,
        false,
        0,
        1,
        1.0,
        2,
        -3,
        0.5,
        0.07,
        -2.5,
        1e20,
        u64::MAX,
        9007199254740993_u64,
        "",
        "a",
        "ab",
        "12",
        "é\"]}\\",
        "a\u{a0}b",
        "😀",
        "2026-02-29",
        "2024-02-29",
        "23:59:60Z",
        "a@example.com",
        "https://example.com/a?b#c",
        "127.0.0.1",
        "P1DT2H",
    ]);
    one_of(leaves).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((select(&KEYS[..]), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// An object with one keyword that has no schema in it.
fn plain_keyword() -> impl Strategy<Value = Value> {
    let types = &["null", "boolean", "integer", "number", "string", "array", "object"][..];
    let bounds = &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"][..];
    let counts =
        &["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"][..];
    let limits = one_of(json!([0, 1, -2.5, 0.5, 9007199254740992_u64, u64::MAX]));
    let formats =
        one_of(json!(["date", "time", "email", "uri", "uri-reference", "ipv4", "duration", "own"]));
    prop_oneof![
        subsequence(types, 1..5).prop_map(|types| json!({ "type": types })),
        vec(any_value(), 1..4).prop_map(|values| json!({ "enum": values })),
        any_value().prop_map(|value| json!({ "const": value })),
        (select(bounds), limits).prop_map(|(keyword, limit)| json!({ keyword: limit })),
        (select(counts), 0..3).prop_map(|(keyword, count)| json!({ keyword: count })),
        one_of(json!([1, 2, 0.5, 0.01])).prop_map(|step| json!({ "multipleOf": step })),
        one_of(json!(["^a", r"^\d+$", r"\s", r"^[^\s]+$", "^.$"]))
            .prop_map(|it| json!({ "pattern": it })),
        formats.prop_map(|format| json!({ "format": format })),
        subsequence(&KEYS[..], 0..3).prop_map(|keys| json!({ "required": keys })),
        Just(json!({ "uniqueItems": true })),
    ]
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![6 => plain_keyword(), 1 => any::<bool>().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let for_one =
            &["items", "additionalProperties", "unevaluatedProperties", "propertyNames", "not"][..];
        let for_many = &["allOf", "anyOf", "oneOf", "prefixItems"][..];
        let named = vec((select(&KEYS[..]), inner.clone()), 1..3).prop_map(Value::from_iter);
        let keyword = prop_oneof![
            plain_keyword(),
            (select(for_one), inner.clone()).prop_map(|(keyword, it)| json!({ keyword: it })),
            (select(for_many), vec(inner.clone(), 1..4))
                .prop_map(|(keyword, it)| json!({ keyword: it })),
            named.prop_map(|named| json!({ "properties": named })),
            inner.prop_map(|it| json!({ "patternProperties": { r"^\d+$": it } })),
            one_of(json!([{ "$ref": "#/$defs/plain" }, { "items": { "$ref": "#" } }])),
        ];
        vec(keyword, 1..4).prop_map(|all| {
            Value::from_iter(all.iter().flat_map(|it| it.as_object().unwrap().clone()))
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn both_give_the_same_verdict(schema in any_schema(), plain in plain_keyword(), values in vec(any_value(), 12)) {
        let schema = json!({ "allOf": [schema], "$defs": { "plain": plain } });
        let library = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let built_in = validator(schema.clone()).unwrap();
        prop_assert!(!built_in.needs_validation_feature());
        for value in values {
            for text in [value.to_string(), format!("{value:#}").replace('é', r"\u00e9")] {
                let verdict = built_in.check(&RawJson::trusted(text));
                prop_assert_eq!(verdict.is_ok(), library.is_valid(&value), "{} on {}", schema, value);
                prop_assert!(!verdict.is_err_and(|it| it.to_string().contains("too many paths")));
            }
        }
    }
}
