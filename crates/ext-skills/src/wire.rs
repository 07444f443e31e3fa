//! The extension's messages, declared once for both roles.

use compere_types::methods::{ListResources, Method};
use compere_types::{CacheHint, CacheScope, JsonObject, ListResourcesResult, UriParams, Versions};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/skills";

/// What a server says of one skill: all that a host needs in order to offer it and to verify it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// The URI of its `SKILL.md`. It tells skills apart only within one server.
    pub uri: String,
    /// The front matter of its `SKILL.md`, whole.
    pub frontmatter: JsonObject,
    /// Its files.
    pub resources: Manifest,
    /// Fields that this release does not know.
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl Skill {
    /// Makes one from its required fields.
    pub fn new(uri: impl Into<String>, frontmatter: JsonObject, resources: Manifest) -> Self {
        Self { uri: uri.into(), frontmatter, resources, extra: JsonObject::new() }
    }

    /// Its name. Two skills may have the same.
    pub fn name(&self) -> &str {
        self.field("name")
    }

    /// What it does, and when to use it.
    pub fn description(&self) -> &str {
        self.field("description")
    }

    fn field(&self, key: &str) -> &str {
        self.frontmatter.get(key).and_then(Value::as_str).unwrap_or_default()
    }
}

/// The files of a skill. A user's approval should be bound to this.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Manifest {
    /// Every file, `SKILL.md` included.
    Files(Vec<SkillFile>),
    /// The files are made on demand, and cannot be verified.
    Dynamic,
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Files(files) => files.serialize(serializer),
            Self::Dynamic => serializer.serialize_str("dynamic"),
        }
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            value if value == "dynamic" => Ok(Self::Dynamic),
            value => serde_json::from_value(value).map(Self::Files).map_err(D::Error::custom),
        }
    }
}

/// One file of a skill.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillFile {
    /// Its URI.
    pub uri: String,
    /// `sha256:` and the hash of its bytes, in lowercase hex.
    pub digest: String,
    /// Its size in bytes.
    pub size: u64,
}

impl SkillFile {
    /// Makes one from its fields.
    pub fn new(uri: impl Into<String>, digest: impl Into<String>, size: u64) -> Self {
        Self { uri: uri.into(), digest: digest.into(), size }
    }
}

/// The result of `skills/list`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListSkillsResult {
    /// The skills on this page. One that cannot be read is left out.
    #[serde(deserialize_with = "readable")]
    pub skills: Vec<Skill>,
    /// Where the next page starts, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// For how many milliseconds this stays fresh.
    #[serde(default)]
    pub ttl_ms: u64,
    /// Who may share a cached copy.
    #[serde(default)]
    pub cache_scope: CacheScope,
}

impl ListSkillsResult {
    /// Makes a page.
    pub fn new(skills: Vec<Skill>, next_cursor: Option<String>, cache: CacheHint) -> Self {
        Self { skills, next_cursor, ttl_ms: cache.ttl_ms, cache_scope: cache.scope }
    }
}

fn readable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Skill>, D::Error> {
    let warn = |error: &serde_json::Error| {
        let error = compere_types::describe_json_error(error);
        tracing::warn!(error, "Left a skill out of the list: it cannot be read");
    };
    let entries = Vec::<Value>::deserialize(deserializer)?.into_iter();
    Ok(entries.filter_map(|entry| serde_json::from_value(entry).inspect_err(warn).ok()).collect())
}

/// The result of `skills/get`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GetSkillResult {
    /// The skill.
    pub skill: Skill,
    /// For how many milliseconds this stays fresh.
    #[serde(default)]
    pub ttl_ms: u64,
    /// Who may share a cached copy.
    #[serde(default)]
    pub cache_scope: CacheScope,
}

impl GetSkillResult {
    /// Makes a result.
    pub fn new(skill: Skill, cache: CacheHint) -> Self {
        Self { skill, ttl_ms: cache.ttl_ms, cache_scope: cache.scope }
    }
}

/// The parameters of `resources/directory/read`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DirectoryParams {
    /// The directory, with no `/` at the end.
    pub uri: String,
    /// The last page's `nextCursor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl DirectoryParams {
    /// Names a page of a directory: the first, or the one at `cursor`.
    pub fn new(uri: impl Into<String>, cursor: Option<String>) -> Self {
        Self { uri: uri.into(), cursor }
    }
}

/// `skills/list`
#[derive(Debug)]
pub enum ListSkills {}

/// `skills/get`
#[derive(Debug)]
pub enum GetSkill {}

/// `resources/directory/read`
#[derive(Debug)]
pub enum ReadDirectory {}

// Every revision, since `initialize` declares the extension too, which commits a server to these.
impl Method for ListSkills {
    const NAME: &'static str = "skills/list";
    const VERSIONS: Versions = Versions::ALL;
    type Params = <ListResources as Method>::Params;
    type Result = ListSkillsResult;
}

impl Method for GetSkill {
    const NAME: &'static str = "skills/get";
    const VERSIONS: Versions = Versions::ALL;
    type Params = UriParams;
    type Result = GetSkillResult;
}

impl Method for ReadDirectory {
    const NAME: &'static str = "resources/directory/read";
    const VERSIONS: Versions = Versions::ALL;
    type Params = DirectoryParams;
    type Result = ListResourcesResult;
}
