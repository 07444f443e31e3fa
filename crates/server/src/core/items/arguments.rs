//! Checks arguments against the schema that was advertised, before anything runs.

use compere_schema::__private::Parted;
use compere_schema::{ArgumentSchema, Formats, SchemaError, UnknownKeys, Validator};
use compere_types::{ErrorObject, RawJson, TreeLimit};
use serde_json::Value;

use crate::core::HandlerError;

/// How lenient to be. A tool's rules add to the server's.
#[derive(Debug, Clone, Default)]
pub(crate) struct ArgumentRules {
    pub(crate) is_strict: bool,
    pub(crate) accepts_unknown: bool,
    pub(crate) ignored: Vec<String>,
}

impl ArgumentRules {
    pub(super) fn and(mut self, other: &Self) -> Self {
        self.is_strict |= other.is_strict;
        self.accepts_unknown |= other.accepts_unknown;
        self.ignored.extend_from_slice(&other.ignored);
        self
    }

    pub(super) fn unknown_keys(&self) -> UnknownKeys {
        if self.accepts_unknown { UnknownKeys::Accept } else { UnknownKeys::Refuse }
    }
}

pub(super) struct Arguments {
    validator: Validator,
    has_aliases: bool,
    rules: ArgumentRules,
}

impl Arguments {
    pub(super) fn new(
        schema: ArgumentSchema,
        mut rules: ArgumentRules,
    ) -> Result<Self, SchemaError> {
        // A key that the tool really has is never dropped.
        let has = |key: &String| {
            super::functions::properties(&schema.listed).any(|(name, _)| name == key)
        };
        rules.ignored.retain(|key| !has(key));
        let validator = Validator::new(schema.checked, Formats::Check)?;
        Ok(Self { validator, has_aliases: schema.has_aliases, rules })
    }

    /// Gives arguments that fit the schema: those that were sent, or else the mended ones.
    pub(super) fn check(&self, sent: RawJson) -> Result<RawJson, HandlerError> {
        // An alias could pass as an unknown key, whose value nothing checks.
        if !self.has_aliases && self.validator.is_valid(&sent) {
            return Ok(sent);
        }
        if !sent.is_object() {
            return self.check_unpacked(sent);
        }
        let mended = self.mend(&sent).unwrap_or(sent);
        self.validator.check(&mended).map_err(HandlerError::arguments)?;
        Ok(mended)
    }

    /// Checks arguments that came as a string with an object in it.
    fn check_unpacked(&self, sent: RawJson) -> Result<RawJson, HandlerError> {
        let mut value = sent.decode_within(TreeLimit::REQUEST).unwrap_or_default();
        if !self.rules.is_strict {
            compere_schema::convert(self.validator.schema(), &mut value);
        }
        if !value.is_object() {
            let message = "Invalid params: `arguments` must be an object";
            return Err(ErrorObject::invalid_params(message).into());
        }
        self.check(value.into())
    }

    /// Resolves aliases, converts types and drops ignored keys. A member that is too large for a tree stays as it came.
    fn mend(&self, sent: &RawJson) -> Option<RawJson> {
        let Parted { small, large, .. } = Parted::of(sent)?;
        let mut value: Value = small.to_json().decode().ok()?;
        if self.has_aliases {
            compere_schema::resolve_aliases(self.validator.schema(), &mut value);
        }
        if !self.rules.is_strict {
            compere_schema::convert(self.validator.schema(), &mut value);
        }
        let mut members = RawJson::from(value).members().ok()?;
        members.merge(&large);
        for key in &self.rules.ignored {
            members.remove(key);
        }
        Some(members.to_json())
    }
}
