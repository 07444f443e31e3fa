//! Generated schemas keep to the forms that every host takes, and still describe their type.

use std::collections::BTreeMap;

use compere_schema::{
    JsonSchema, UnknownKeys, check_input_root, decode, form_schema, input_schema, output_schema,
};
use compere_types::RawJson;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::validator;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Speed {
    /// By ship.
    Slow,
    /// By air.
    Fast,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Place {
    Depot { number: u64 },
    Door { street: String, floor: Option<i8> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Parcel {
    from: Place,
    to: Option<Place>,
    speed: Option<Speed>,
    size: (u32, String),
    stops: Vec<Option<i32>>,
    labels: BTreeMap<String, bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    anything: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    branches: Vec<Tree>,
}

fn input<T: JsonSchema>() -> Value {
    input_schema::<T>(UnknownKeys::Refuse).into()
}

#[test]
fn an_input_schema_has_none_of_the_forms_that_hosts_refuse() {
    let text = input::<Parcel>().to_string();
    for form in
        ["$ref", "$defs", "$schema", "nullable", "format", "prefixItems", r#""type":["#, ":true"]
    {
        assert!(!text.contains(form), "{form} is in {text}");
    }
}

#[test]
fn an_optional_enum_is_a_plain_string_enum_that_is_not_required() {
    let schema = input::<Parcel>();
    let expected = json!({
        "type": "string",
        "enum": ["Slow", "Fast"],
        "description": "- Slow: By ship.\n- Fast: By air.",
    });
    assert_eq!(schema["properties"]["speed"], expected);
    assert_eq!(schema["required"], json!(["from", "size", "stops", "labels", "anything"]));
}

#[test]
fn any_value_is_the_empty_schema_in_both_directions() {
    assert_eq!(input::<Parcel>()["properties"]["anything"], json!({}));
    assert_eq!(output_schema::<Parcel>()["properties"]["anything"], json!({}));
}

#[test]
fn a_recursive_type_keeps_its_reference_and_is_checked_at_depth() {
    let tree = validator(input::<Tree>()).unwrap();
    assert!(tree.is_valid(&json!({ "branches": [{ "branches": [] }] }).into()));
    assert!(!tree.is_valid(&json!({ "branches": [{ "branches": [], "leaf": 1 }] }).into()));
}

#[test]
fn a_root_must_be_an_object_and_has_properties_even_when_empty() {
    #[derive(JsonSchema)]
    struct Nothing {}

    assert_eq!(
        input::<Nothing>(),
        json!({ "type": "object", "properties": {}, "additionalProperties": false })
    );
    for root in [input::<Place>(), input::<Value>(), input::<Vec<u8>>()] {
        assert!(check_input_root(root.as_object().unwrap()).is_err(), "{root}");
    }
}

#[test]
fn an_unknown_key_is_refused_beside_a_flattened_enum() {
    #[derive(Serialize, JsonSchema)]
    struct Flat {
        dry_run: Option<bool>,
        #[serde(flatten)]
        place: Place,
    }
    #[derive(Serialize, JsonSchema)]
    struct Outer {
        flat: Flat,
    }

    let outer = validator(input::<Outer>()).unwrap();
    let with = |key: &str| json!({ "flat": { "kind": "Depot", "number": 1, key: true } }).into();
    assert!(outer.is_valid(&with("dry_run")));
    assert!(!outer.is_valid(&with("dryrun")));
}

#[test]
fn a_form_has_its_fields_in_order_with_defaults_labels_and_multi_select() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Shipping {
        speed: Speed,
        #[serde(default)]
        insured: bool,
        also: Option<Vec<Speed>>,
    }

    let form = form_schema::<Shipping>().unwrap();
    let options =
        json!([{ "const": "Slow", "title": "By ship." }, { "const": "Fast", "title": "By air." }]);
    let fields = [
        ("speed".to_owned(), json!({ "type": "string", "oneOf": options })),
        ("insured".to_owned(), json!({ "type": "boolean", "default": false })),
        ("also".to_owned(), json!({ "type": "array", "items": { "anyOf": options } })),
    ];
    assert_eq!(form.properties.0, fields);
    assert_eq!(form.required.unwrap(), ["speed"]);
    assert!(form_schema::<Tree>().unwrap_err().to_string().contains("`Tree::branches`"));
}

#[test]
fn a_map_of_any_values_keeps_its_boolean_and_stays_open() {
    assert_eq!(input::<BTreeMap<String, Value>>()["additionalProperties"], true);
    assert_eq!(output_schema::<BTreeMap<String, Value>>()["additionalProperties"], true);
}

#[test]
fn a_number_loses_its_format_and_keeps_its_bounds_in_both_directions() {
    fn check<T: JsonSchema>(expected: Value) {
        assert_eq!(input::<T>(), expected);
        assert_eq!(Value::from(output_schema::<T>()), expected);
    }

    check::<u8>(json!({ "type": "integer", "minimum": 0, "maximum": 255 }));
    check::<i32>(json!({ "type": "integer", "minimum": i32::MIN, "maximum": i32::MAX }));
    check::<u32>(json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX }));
    check::<u64>(json!({ "type": "integer", "minimum": 0 }));
    check::<f64>(json!({ "type": "number" }));
}

#[test]
fn a_tuple_has_one_items_and_keeps_its_length() {
    let pair = |items| json!({ "type": "array", "items": items, "minItems": 2, "maxItems": 2 });
    let (flag, text) = (json!({ "type": "boolean" }), json!({ "type": "string" }));
    assert_eq!(input::<(bool, String)>(), pair(json!({ "anyOf": [flag, text] })));
    assert_eq!(input::<(bool, bool)>(), pair(flag));
}

#[derive(schemars::JsonSchema_repr)]
#[repr(u8)]
enum Priority {
    Low = 1,
    High = 5,
}

#[test]
fn a_numeric_enum_is_a_range_whose_description_names_its_values() {
    #[derive(JsonSchema)]
    #[allow(dead_code, reason = "only its schema is used")]
    struct Ticket {
        needed: Priority,
        optional: Option<Priority>,
    }

    let range =
        json!({ "type": "integer", "minimum": 1, "maximum": 5, "description": "One of [1, 5]." });
    assert_eq!(input::<Ticket>()["properties"], json!({ "needed": range, "optional": range }));
}

#[test]
fn a_numeric_enum_that_may_be_null_in_a_list_is_a_range_too() {
    let schema = input::<Vec<Option<Priority>>>();
    assert!(!schema.to_string().contains(r#""enum""#), "{schema}");
    let list = validator(schema).unwrap();
    assert!(list.is_valid(&json!([1, null, 5]).into()) && !list.is_valid(&json!([6]).into()));
}

fn any_place() -> impl Strategy<Value = Place> {
    prop_oneof![
        any::<u64>().prop_map(|number| Place::Depot { number }),
        (".{0,3}", any::<Option<i8>>()).prop_map(|(street, floor)| Place::Door { street, floor }),
    ]
}

prop_compose! {
    fn any_parcel()(
        from in any_place(),
        to in prop::option::of(any_place()),
        speed in prop::option::of(prop::sample::select(vec![Speed::Slow, Speed::Fast])),
        size in (any::<u32>(), "[0-9a]{0,2}"),
        stops in prop::collection::vec(any::<Option<i32>>(), 0..3),
        labels in prop::collection::btree_map(".{0,2}", any::<bool>(), 0..2),
        notes in prop::collection::vec(".{0,2}", 0..2),
        anything in any::<Option<bool>>(),
    ) -> Parcel {
        Parcel { from, to, speed, size, stops, labels, notes, anything: anything.into() }
    }
}

#[test]
fn any_value_fits_its_output_schema_and_comes_back_through_its_input_schema() {
    let output = validator(output_schema::<Parcel>()).unwrap();
    let input = validator(input::<Parcel>()).unwrap();
    proptest!(crate::seeded(), |(parcel in any_parcel())| {
        let mut value = json!(parcel);
        prop_assert_eq!(output.check(&RawJson::from(&value)), Ok(()));
        compere_schema::convert(input.schema(), &mut value);
        prop_assert_eq!(input.check(&RawJson::from(&value)), Ok(()));
        prop_assert_eq!(decode(&value.into()), Ok(parcel));
    });
}
