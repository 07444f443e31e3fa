//! Checks JSON text against a schema, without building a tree when it passes.

use compere_types::{JsonObject, RawJson};
#[cfg(feature = "validation")]
use {
    crate::dense::{Dense, Document, is_dense},
    crate::parted::Parted,
    compere_types::{TreeLimit, excerpt},
    jsonschema::json::JsonText,
    serde_json::Value,
    std::sync::OnceLock,
};

use crate::{SchemaError, Violation};

/// Whether `format` is a rule or only a note.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formats {
    /// A string must fit its format. For one's own schemas.
    Check,
    /// Formats and content encodings are notes, as JSON Schema 2020-12 has it. For a peer's schemas.
    Ignore,
}

/// A schema that is ready to check values.
///
/// It reads JSON Schema 2020-12, or drafts 4, 6, 7 and 2019-09 if `$schema` says so. It never
/// fetches a `$ref`.
#[derive(Debug)]
pub struct Validator {
    schema: JsonObject,
    #[cfg(feature = "validation")]
    compiled: jsonschema::Validator<JsonText>,
    /// Compiled when the first dense text comes.
    #[cfg(feature = "validation")]
    for_dense: OnceLock<Result<jsonschema::Validator<Dense>, SchemaError>>,
    #[cfg(feature = "validation")]
    formats: Formats,
    #[cfg(feature = "validation")]
    depth_limit: Option<usize>,
    #[cfg(feature = "validation")]
    branches: usize,
}

impl Validator {
    /// The schema.
    pub fn schema(&self) -> &JsonObject {
        &self.schema
    }
}

#[cfg(feature = "validation")]
impl Validator {
    /// Compiles `schema`.
    ///
    /// # Errors
    /// If it is not a valid schema, is in an unknown dialect, refers outside itself, or has
    /// references that go on too long or in a circle.
    pub fn new(schema: JsonObject, formats: Formats) -> Result<Self, SchemaError> {
        let depth_limit = crate::chains::depth_limit(&schema)?;
        let (compiled, branches) = (compile(&schema, formats)?, crate::effort::branches(&schema));
        Ok(Self { schema, compiled, for_dense: OnceLock::new(), formats, depth_limit, branches })
    }

    /// Whether `json` fits.
    pub fn is_valid(&self, json: &RawJson) -> bool {
        self.fits(json).unwrap_or(false)
    }

    /// Gives an error if that cannot be found out.
    fn fits(&self, json: &RawJson) -> Result<bool, Violation> {
        self.check_size(json)?;
        if is_dense(json.as_str()) {
            let compiled = self.for_dense.get_or_init(|| compile(&self.schema, self.formats));
            let compiled = compiled.as_ref().map_err(|fault| Violation(fault.to_string()))?;
            return Ok(compiled.is_valid(Document::new(json.as_str())?.root()));
        }
        let document = JsonText::parse(json.as_str().as_bytes())
            .map_err(|error| Violation(compere_types::describe_json_error(&error)))?;
        Ok(self.compiled.is_valid(document.root()))
    }

    fn check_size(&self, json: &RawJson) -> Result<(), Violation> {
        if !crate::effort::can_check(self.branches, json.as_str()) {
            return Err(Violation(format!(
                "expected a smaller value, since the schema has {} alternatives to try on each part",
                self.branches
            )));
        }
        let Some(limit) = self.depth_limit else { return Ok(()) };
        if json.depth() <= limit {
            return Ok(());
        }
        Err(Violation(format!(
            "expected at most {limit} levels of nesting, since the schema has long chains of references"
        )))
    }

    /// Checks `json`, and says how it does not fit.
    pub fn check(&self, json: &RawJson) -> Result<(), Violation> {
        if self.fits(json)? {
            return Ok(());
        }
        if TreeLimit::REQUEST.allows(json.as_str()) {
            return Err(self.explain(json, &[]).unwrap_or_else(too_many_paths));
        }
        // Explaining takes a tree, so only the members that are small enough for one are looked at.
        let Some(Parted { mut small, large }) = Parted::of(json) else {
            return Err(too_many_paths());
        };
        for (key, _) in large.iter() {
            small.insert(key.to_owned(), Value::Null);
        }
        let keys: Vec<_> = large.iter().map(|(key, _)| key).collect();
        Err(self.explain(&small.to_json(), &keys).unwrap_or_else(|| {
            Violation(format!(
                "{}: it does not fit the schema, and has too many parts to say where",
                excerpt(&keys.join(" or "))
            ))
        }))
    }

    /// How `json` does not fit, outside its members called `skipped`.
    fn explain(&self, json: &RawJson, skipped: &[&str]) -> Option<Violation> {
        /// Listing every error takes memory for each, so a longer text gets only its first.
        const SHORT: usize = 16 << 10;
        const MOST_ERRORS: usize = 5;

        let length = json.as_str().len();
        if !crate::effort::is_affordable(&self.schema, &json.decode().ok()?, length) {
            return None;
        }
        let document = JsonText::parse(json.as_str().as_bytes()).ok()?;
        let errors: Vec<_> = if length <= SHORT {
            self.compiled.iter_errors(document.root()).collect()
        } else {
            self.compiled.validate(document.root()).err().into_iter().collect()
        };
        let mut lines = Vec::new();
        for error in errors {
            let member = error.instance_path().as_str().strip_prefix('/');
            if lines.len() < MOST_ERRORS && !member.is_some_and(|key| skipped.contains(&key)) {
                lines.push(crate::explain::violation(&self.schema, &error));
            }
        }
        (!lines.is_empty()).then(|| Violation(lines.join("; ")))
    }
}

#[cfg(feature = "validation")]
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
    options
        .build(&schema.clone().into())
        .map_err(|error| SchemaError(crate::explain::schema_fault(&error)))
}

#[cfg(feature = "validation")]
fn too_many_paths() -> Violation {
    Violation(
        "it does not fit the schema, which has too many paths through this value to say where"
            .into(),
    )
}

#[cfg(not(feature = "validation"))]
impl Validator {
    /// Keeps `schema`, unchecked.
    pub fn new(schema: JsonObject, _: Formats) -> Result<Self, SchemaError> {
        Ok(Self { schema })
    }

    /// Always true.
    pub fn is_valid(&self, _: &RawJson) -> bool {
        true
    }

    /// Always passes.
    pub fn check(&self, _: &RawJson) -> Result<(), Violation> {
        Ok(())
    }
}
