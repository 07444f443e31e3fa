//! Conversion mends only what the schema refuses, and loses nothing.

use proptest::prelude::*;
use serde_json::{Value, json};

/// `value` after conversion, as an optional property of that `schema`. It is `None` if it was removed.
fn converted(schema: &Value, value: Value) -> Option<Value> {
    let root = json!({ "type": "object", "properties": { "x": schema }, "$defs": { "n": { "type": "integer" } } });
    let mut arguments = json!({ "x": value });
    compere_schema::convert(root.as_object().unwrap(), &mut arguments);
    arguments.get("x").cloned()
}

fn of(kind: &str) -> Value {
    json!({ "type": kind })
}

#[test]
fn a_string_becomes_the_json_in_it_where_the_schema_wants_that() {
    let list = json!({ "type": "array", "items": { "$ref": "#/$defs/n" } });
    for (schema, text, expected) in [
        (of("integer"), "5", json!(5)),
        (of("number"), "-0.25", json!(-0.25)),
        (of("boolean"), "true", json!(true)),
        (
            of("object"),
            r#"{"id":"12345678901234567890123"}"#,
            json!({ "id": "12345678901234567890123" }),
        ),
        (list, r#"[1,"2"]"#, json!([1, 2])),
    ] {
        assert_eq!(converted(&schema, text.into()), Some(expected));
    }
}

#[test]
fn a_string_stays_where_it_is_allowed_or_would_lose_something() {
    for (schema, text) in [
        (of("string"), "5"),
        (of("string"), ""),
        (json!({}), "5"),
        (json!({ "anyOf": [of("integer"), of("string")] }), "5"),
        (of("integer"), "5.5"),
        (of("integer"), "007"),
        (of("boolean"), "yes"),
    ] {
        assert_eq!(converted(&schema, text.into()), Some(text.into()), "{schema}");
    }
    for (kind, text) in [
        ("integer", "12345678901234567890123"),
        ("array", "[12345678901234567890123]"),
        ("object", r#"{"a":{"b":0.12345678901234567890123}}"#),
    ] {
        // With serde_json's `arbitrary_precision`, every digit fits.
        let value = converted(&of(kind), text.into()).unwrap();
        assert_eq!(value.as_str().map_or(value.to_string(), Into::into), text);
    }
}

#[test]
fn null_and_the_empty_string_stand_for_nothing_only_where_they_are_refused() {
    assert_eq!(converted(&of("string"), Value::Null), None);
    assert_eq!(converted(&of("integer"), "".into()), None);
    assert_eq!(converted(&json!({ "type": ["string", "null"] }), Value::Null), Some(Value::Null));
}

#[test]
fn a_schema_that_refers_to_itself_ends() {
    let endless = json!({ "anyOf": [{ "$ref": "#/properties/x" }, { "$ref": "#/properties/x" }] });
    assert_eq!(converted(&endless, json!(["5"])), Some(json!(["5"])));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_integer_in_a_string_comes_out_exactly(signed: i64, unsigned: u64) {
        for number in [json!(signed), json!(unsigned)] {
            prop_assert_eq!(converted(&of("integer"), number.to_string().into()), Some(number));
        }
    }

    #[test]
    fn a_list_in_a_string_converts_as_the_list_does(items: Vec<(i32, bool)>) {
        let schema = json!({ "type": "array", "items": of("integer") });
        let sent: Value = items.iter().map(|&(n, quoted)| if quoted { json!(n.to_string()) } else { json!(n) }).collect();
        let plain: Value = items.iter().map(|&(n, _)| n).collect();
        prop_assert_eq!(converted(&schema, sent.to_string().into()), Some(plain.clone()));
        prop_assert_eq!(converted(&schema, sent), Some(plain));
    }

    #[test]
    fn numbers_are_the_same_only_if_their_values_are(a in -200..200, b in -200..200, power in 0..4_usize) {
        let (zeros, canonical) = ("0".repeat(power), compere_schema::canonical);
        let shifted = format!("[{b}.0{zeros}e{power}]");
        let whole = format!("[{}]", a * 10_i32.pow(power as u32));
        prop_assert_eq!(canonical(&whole) == canonical(&shifted), a == b);
        prop_assert_eq!(canonical(&format!("[{b}e+{power}]")), canonical(&shifted));
        prop_assert_ne!(canonical(&format!("[\"{a}\"]")), canonical(&format!("[{a}]")));
    }

    #[test]
    fn a_valid_string_is_never_changed(text in r#"[0-9\[\]{}"a-z ]{0,6}|null|true"#) {
        prop_assert_eq!(converted(&of("string"), text.as_str().into()), Some(text.into()));
    }
}
