//! Header values, and the arguments that headers repeat.

use compere_types::headers::{MirroredParam, decode_value, encode_value};
use proptest::prelude::*;
use serde_json::{Value, json};

fn mirrored(properties: Value) -> Result<Vec<MirroredParam>, String> {
    MirroredParam::all_in(
        json!({ "type": "object", "properties": properties }).as_object().unwrap(),
    )
}

#[test]
fn a_value_with_bad_characters_or_bad_base64_is_refused() {
    for value in [&b"caf\xc3\xa9"[..], b"a\nb", b"=?base64?!!?=", b"=?base64?/w==?="] {
        assert_eq!(decode_value(value), None, "{value:?}");
    }
}

#[test]
fn a_mark_that_breaks_a_rule_is_refused_with_that_rule() {
    let marked = |kind: &str, name: &str| json!({ "type": kind, "x-mcp-header": name });
    for (properties, rule) in [
        (json!({ "a": marked("string", "") }), "not a valid header name"),
        (json!({ "a": marked("string", "two words") }), "not a valid header name"),
        (json!({ "a": marked("number", "A") }), "a string, an integer or a boolean"),
        (json!({ "a": { "items": marked("string", "A") } }), "`properties` alone"),
        (json!({ "a": marked("string", "Same"), "b": marked("string", "SAME") }), "two arguments"),
    ] {
        let fault = mirrored(properties).unwrap_err();
        assert!(fault.contains(rule), "{fault}");
    }
}

#[test]
fn a_nested_integer_agrees_with_its_header_as_a_number() {
    let inner = json!({ "n": { "type": "integer", "x-mcp-header": "N" } });
    let param = &mirrored(json!({ "outer": { "properties": inner } })).unwrap()[0];
    let arguments = json!({ "outer": { "n": 42.0 } }).into();
    assert_eq!(param.expected(&arguments).as_deref(), Some("42"));
    assert!(param.agrees(Some("42.0"), &arguments));
    assert!(!param.agrees(Some("43"), &arguments) && !param.agrees(None, &arguments));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_travels_as_visible_ascii_and_comes_back(text in r"(=\?base64\?|\?=|[ \t\na=é😀]){0,6}") {
        let encoded = encode_value(&text);
        prop_assert!(encoded.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert_eq!(encoded.trim(), &encoded);
        prop_assert_eq!(decode_value(encoded.as_bytes()).unwrap(), text.as_str());
    }

    #[test]
    fn no_header_agrees_with_another_integer(sent: i64, header in "[0-9]{1,3}|x|1e400|0\\.5") {
        let param = &mirrored(json!({ "n": { "type": "integer", "x-mcp-header": "N" } })).unwrap()[0];
        let agrees = param.agrees(Some(&header), &json!({ "n": sent }).into());
        prop_assert_eq!(agrees, header.parse() == Ok(sent));
    }
}

#[test]
fn marks_are_limited_in_number_and_in_length() {
    let mark = |name: usize| json!({ "type": "string", "x-mcp-header": format!("h{name}") });
    let marks = |count| (0..count).map(|at| (at.to_string(), mark(at))).collect::<Value>();
    assert_eq!(mirrored(marks(64)).unwrap().len(), 64);
    assert!(mirrored(marks(65)).unwrap_err().contains("more than 64"));
    let under = |length| json!({ "k".repeat(length): { "properties": marks(1) } });
    assert!(mirrored(under(1021)).is_ok());
    assert!(mirrored(under(1022)).unwrap_err().contains("1024 bytes"));
}
