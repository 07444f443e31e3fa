//! A large text of many small parts is checked in another way by the full validator, which must come to the same verdicts.

use compere_types::RawJson;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{both_validators, seeded};

/// `value` as the member `it`, beside enough numbers to make the text dense.
fn in_dense_text(value: &str) -> RawJson {
    RawJson::trusted(format!(r#"{{"it": {value} ,"bulk":[{}0]}}"#, "0,".repeat(70_000)))
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaves = json!([null, true, false, 0, 1, 1.0, -2.5, 1e20, "", "a", "é\"]}\\"]);
    let leaf = prop::sample::select(leaves.as_array().unwrap().clone());
    leaf.prop_recursive(3, 12, 3, |inner| {
        let members = prop::collection::vec(("[ab\"]", inner.clone()), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            members.prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn the_verdict_does_not_depend_on_the_bulk_beside_a_value(values in prop::collection::vec(any_value(), 0..3)) {
        let text = format!("{:#}", json!(values));
        let (sparse, dense) = (RawJson::trusted(format!(r#"{{"it":{text}}}"#)), in_dense_text(&text));
        for rule in [
            json!({ "uniqueItems": true, "items": { "uniqueItems": true } }),
            json!({ "contains": { "enum": [1, "a", [], {}, null] } }),
            json!({ "items": { "maxProperties": 1, "maxItems": 1, "maxLength": 1, "minimum": 0 } }),
            json!({ "items": { "required": ["a"], "propertyNames": { "pattern": "^[ab]" } } }),
            json!({ "items": { "additionalProperties": { "type": ["integer", "boolean"] } } }),
        ] {
            let [_, validator] = both_validators(json!({ "properties": { "it": rule } }));
            assert_eq!(validator.is_valid(&dense), validator.is_valid(&sparse), "{rule}");
        }
    }
}

#[test]
fn equal_items_are_found_however_they_are_spelled() {
    let unique = json!({ "properties": { "it": { "uniqueItems": true } } });
    for validator in both_validators(unique) {
        for items in [r#"[1,1.0]"#, r#"["a","\u0061"]"#, r#"[{"a":1,"b":2},{"b":2,"a":1e0}]"#] {
            assert!(!validator.is_valid(&in_dense_text(items)), "{items}");
        }
        assert!(
            validator.is_valid(&in_dense_text("[[1,2],[2,1],9007199254740993,9007199254740992]"))
        );
    }
}

#[test]
fn a_repeated_key_is_refused() {
    let [_, full] = both_validators(json!({}));
    let refusal = full.check(&in_dense_text(r#"{"a":1,"\u0061":2}"#));
    assert_eq!(refusal.unwrap_err().to_string(), "an object has the same key twice");
}
