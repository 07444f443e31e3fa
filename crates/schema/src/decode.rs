//! Deserialising, where serde and JSON Schema disagree or serde says too little.

use compere_types::{RawJson, TreeLimit, describe_json_error};
use serde::de::DeserializeOwned;
use serde_json::{Deserializer, Value};

use crate::Violation;
use crate::nulls::KeepNull;

/// Deserialises `json`. An error names the path, `30.0` counts as an integer, as it does in JSON
/// Schema, and `null` for an `Option<Option<T>>` is `Some(None)`.
pub fn decode<T: DeserializeOwned>(json: &RawJson) -> Result<T, Violation> {
    if let Ok(decoded) = T::deserialize(KeepNull(&mut Deserializer::from_str(json.as_str()))) {
        return Ok(decoded);
    }
    let mut text = Deserializer::from_str(json.as_str());
    let error = match serde_path_to_error::deserialize(KeepNull(&mut text)) {
        Ok(decoded) => return Ok(decoded),
        Err(error) => error,
    };
    let Ok(mut value) = json.decode_within::<Value>(TreeLimit::REQUEST) else {
        return Err(violation(error));
    };
    make_integers(&mut value);
    serde_path_to_error::deserialize(KeepNull(value)).map_err(violation)
}

fn violation(error: serde_path_to_error::Error<serde_json::Error>) -> Violation {
    let path = error.path().to_string();
    let reason = describe_json_error(error.inner());
    let path = compere_types::excerpt(&path);
    Violation(if path == "." { reason } else { format!("{path}: {reason}") })
}

fn make_integers(value: &mut Value) {
    /// Past this, a float may not be the integer that was written.
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Number(number) => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT) {
                *number = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(members) => members.values_mut().for_each(make_integers),
        _ => {}
    }
}
