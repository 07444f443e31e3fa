//! Generated schemas, conversion and validation, on chosen cases and on seeded random ones.
#![cfg(feature = "validation")]

mod conversion;
mod dense;
mod portable;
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
