//! Checks values with the `jsonschema` crate, for a schema that needs more than the built-in checker.

mod dense;
mod effort;
mod faults;

use std::sync::OnceLock;

use compere_types::{JsonObject, RawJson, TreeLimit, excerpt};
use jsonschema::json::JsonText;
use serde_json::Value;

use self::dense::{Dense, Document, is_dense};
use crate::explain::{self, Fault};
use crate::parted::Parted;
use crate::{Formats, SchemaError, Violation};

/// Listing every error takes memory for each, so a longer text gets only its first.
const SHORT: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Library {
    compiled: jsonschema::Validator<JsonText>,
    /// Compiled when the first dense text comes.
    for_dense: OnceLock<Result<jsonschema::Validator<Dense>, SchemaError>>,
    formats: Formats,
    branches: usize,
}

impl Library {
    pub(crate) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, SchemaError> {
        let compiled = compile(schema, formats)?;
        Ok(Self {
            compiled,
            for_dense: OnceLock::new(),
            formats,
            branches: effort::branches(schema),
        })
    }

    /// Gives an error if that cannot be found out.
    pub(crate) fn fits(&self, schema: &JsonObject, json: &RawJson) -> Result<bool, Violation> {
        if !effort::can_check(self.branches, json.as_str()) {
            return Err(Violation(format!(
                "expected a smaller value, since the schema has {} alternatives to try on each part",
                self.branches
            )));
        }
        if is_dense(json.as_str()) {
            let compiled = self.for_dense.get_or_init(|| compile(schema, self.formats));
            let compiled = compiled.as_ref().map_err(|fault| Violation(fault.to_string()))?;
            return Ok(compiled.is_valid(Document::new(json.as_str())?.root()));
        }
        let document = JsonText::parse(json.as_str().as_bytes())
            .map_err(|error| Violation(compere_types::describe_json_error(&error)))?;
        Ok(self.compiled.is_valid(document.root()))
    }

    /// Says how `json`, which does not fit, breaks `schema`.
    pub(crate) fn explain(&self, schema: &JsonObject, json: &RawJson) -> Violation {
        if TreeLimit::REQUEST.allows(json.as_str()) {
            return explain::violation(&self.faults(schema, json));
        }
        // Explaining takes a tree, so only the members that are small enough for one are looked at.
        let Some(Parted { mut small, large }) = Parted::of(json) else {
            return explain::violation(&[]);
        };
        for (key, _) in large.iter() {
            small.insert(key.to_owned(), Value::Null);
        }
        let keys: Vec<_> = large.iter().map(|(key, _)| key).collect();
        let mut faults = self.faults(schema, &small.to_json());
        faults.retain(|it| it.pointer.strip_prefix('/').is_none_or(|key| !keys.contains(&key)));
        if !faults.is_empty() {
            return explain::violation(&faults);
        }
        Violation(format!(
            "{}: it does not fit the schema, and has too many parts to say where",
            excerpt(&keys.join(" or "))
        ))
    }

    /// None, if finding them would take too long.
    fn faults(&self, schema: &JsonObject, json: &RawJson) -> Vec<Fault> {
        let length = json.as_str().len();
        if !json.decode().is_ok_and(|value| effort::is_affordable(schema, &value, length)) {
            return Vec::new();
        }
        let Ok(document) = JsonText::parse(json.as_str().as_bytes()) else { return Vec::new() };
        let errors: Vec<_> = if length <= SHORT {
            self.compiled.iter_errors(document.root()).collect()
        } else {
            self.compiled.validate(document.root()).err().into_iter().collect()
        };
        faults::of(schema, &errors)
    }
}

fn compile<F: jsonschema::json::Json>(
    schema: &JsonObject,
    formats: Formats,
) -> Result<jsonschema::Validator<F>, SchemaError> {
    let mut options =
        jsonschema::options_for::<F>().offline().should_validate_formats(formats == Formats::Check);
    if formats == Formats::Ignore {
        // Draft 7 lets a validator check these too, and other SDKs do not.
        options = options.without_content_media_type_support("application/json");
        for encoding in ["base16", "base32", "base32hex", "base64", "base64url"] {
            options = options.without_content_encoding_support(encoding);
        }
    }
    options.build(&schema.clone().into()).map_err(|error| SchemaError(faults::in_schema(&error)))
}
