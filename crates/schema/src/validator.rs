//! Checks JSON text against a schema, without building a tree when it passes.

use compere_types::{JsonObject, RawJson};

use crate::checker::{Checker, Unfit};
#[cfg(feature = "validation")]
use crate::library::Library;
use crate::{SchemaError, Violation, chains};

/// Whether `format` is a rule or only a note.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formats {
    /// A string must fit its format. For one's own schemas.
    Check,
    /// Formats and content encodings are notes, as JSON Schema 2020-12 has it. For a peer's schemas.
    Ignore,
}

/// A schema that is ready to check values. It never skips a keyword, and never fetches a `$ref`.
///
/// By itself it has the keywords that generated schemas use, in JSON Schema 2020-12 and draft 7. With
/// the `validation` feature it has all of them, and drafts 4, 6 and 2019-09 too.
#[derive(Debug)]
pub struct Validator {
    schema: JsonObject,
    engine: Engine,
    depth_limit: Option<usize>,
}

#[derive(Debug)]
enum Engine {
    BuiltIn(Checker),
    #[cfg(feature = "validation")]
    Library(Box<Library>),
}

impl Validator {
    /// Compiles `schema`.
    ///
    /// # Errors
    /// If it is not a valid schema, is in an unknown dialect, refers outside itself, has references
    /// that go on too long or in a circle, or needs the `validation` feature in a build without it.
    pub fn new(schema: JsonObject, formats: Formats) -> Result<Self, SchemaError> {
        let compiled = Checker::new(&schema, formats);
        let depth_limit = match &compiled {
            Ok(checker) if !checker.has_references() => None,
            _ => chains::depth_limit(&schema)?,
        };
        let engine = match compiled {
            Ok(checker) => Engine::BuiltIn(checker),
            Err(unfit) => Engine::for_any(&schema, formats, &unfit)?,
        };
        Ok(Self { schema, engine, depth_limit })
    }

    /// The schema.
    pub fn schema(&self) -> &JsonObject {
        &self.schema
    }

    /// Whether the schema has a keyword that only the `validation` feature can check.
    pub fn needs_validation_feature(&self) -> bool {
        !matches!(self.engine, Engine::BuiltIn(_))
    }

    /// Whether `json` fits.
    pub fn is_valid(&self, json: &RawJson) -> bool {
        self.fits(json).unwrap_or(false)
    }

    /// Checks `json`, and says how it does not fit.
    pub fn check(&self, json: &RawJson) -> Result<(), Violation> {
        if self.fits(json)? {
            return Ok(());
        }
        Err(match &self.engine {
            Engine::BuiltIn(checker) => checker.explain(json.as_str()),
            #[cfg(feature = "validation")]
            Engine::Library(library) => library.explain(&self.schema, json),
        })
    }

    /// Gives an error if that cannot be found out.
    fn fits(&self, json: &RawJson) -> Result<bool, Violation> {
        if let Some(limit) = self.depth_limit.filter(|limit| json.depth() > *limit) {
            return Err(Violation(format!(
                "expected at most {limit} levels of nesting, since the schema has long chains of references"
            )));
        }
        match &self.engine {
            Engine::BuiltIn(checker) => checker.fits(json.as_str()),
            #[cfg(feature = "validation")]
            Engine::Library(library) => library.fits(&self.schema, json),
        }
    }
}

impl Engine {
    /// The engine for a schema that the built-in one has turned down.
    #[cfg(feature = "validation")]
    fn for_any(schema: &JsonObject, formats: Formats, _: &Unfit) -> Result<Self, SchemaError> {
        Ok(Self::Library(Box::new(Library::new(schema, formats)?)))
    }

    #[cfg(not(feature = "validation"))]
    fn for_any(_: &JsonObject, _: Formats, unfit: &Unfit) -> Result<Self, SchemaError> {
        Err(SchemaError(unfit.to_string()))
    }
}
