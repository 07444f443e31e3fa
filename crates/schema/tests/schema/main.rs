//! Generated schemas, conversion and validation, on chosen cases and on seeded random ones.

mod agreement;
mod checker;
mod conversion;
#[cfg(feature = "validation")]
mod dense;
mod portable;
#[cfg(feature = "validation")]
mod validation;

use compere_schema::{Formats, SchemaError, Validator};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn validator(schema: impl Into<Value>) -> Result<Validator, SchemaError> {
    Validator::new(schema.into().as_object().unwrap().clone(), Formats::Check)
}

/// The validator of `schema`, and one that a keyword with no effect has made the full one.
#[cfg(feature = "validation")]
fn both_validators(schema: Value) -> [Validator; 2] {
    let mut for_the_full_one = schema.clone();
    for_the_full_one["dependentRequired"] = serde_json::json!({});
    [schema, for_the_full_one].map(|schema| validator(schema).unwrap())
}
