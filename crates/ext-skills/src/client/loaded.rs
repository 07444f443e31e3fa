//! A skill that is in use. Each of its files is held to the entry from which it was loaded.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use compere_client::{Client, Error};
use compere_types::{JsonObject, excerpt};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::SkillError;
use crate::format::{
    Document, MAX_SIZE, SKILL_MD, check_fields, check_size, digest, encode_path, is_plain_path,
    last_name,
};
use crate::{Manifest, Skill, SkillFile};

/// A skill whose `SKILL.md` matches its entry. [`SkillReader::load`](crate::SkillReader::load)
/// gives one.
///
/// The same server gave the entry and the files, so a match does not make them trustworthy.
#[derive(Debug)]
pub struct LoadedSkill {
    source: Source,
    document: Document,
}

#[derive(Debug)]
struct Source {
    client: Client,
    entry: Skill,
    /// The URI of the skill's folder, with a `/` at the end.
    root: String,
    /// By their paths in the skill. `None` for a dynamic one.
    files: Option<BTreeMap<String, SkillFile>>,
    /// What has been fetched of a dynamic skill, which has no sizes to add up beforehand.
    fetched: AtomicU64,
}

impl LoadedSkill {
    pub(super) async fn load(
        client: &Client,
        entry: &Skill,
        accepts_unverified: bool,
    ) -> Result<Self, SkillError> {
        let source = Source::new(client, entry, accepts_unverified);
        let source = source.map_err(|reason| unusable(entry, reason))?;
        let document = Document::parse(&source.fetch(SKILL_MD).await?);
        let document = document.map_err(|reason| unusable(entry, reason))?;
        if let Some(key) = difference(&document.frontmatter, &entry.frontmatter) {
            let reason = format!("has another `{}` in its front matter", excerpt(key));
            return Err(changed(&entry.uri, reason));
        }
        Ok(Self { source, document })
    }

    /// The entry from which it was loaded.
    pub fn entry(&self) -> &Skill {
        &self.source.entry
    }

    /// Its `SKILL.md`, with no BOM and with `\n` at the end of each line.
    pub fn text(&self) -> &str {
        &self.document.text
    }

    /// What follows the front matter.
    pub fn instructions(&self) -> &str {
        &self.document.text[self.document.body_at..]
    }

    /// The paths of its files, none of which leads out of its folder. A dynamic skill shows none.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.source.files.iter().flatten().map(|(path, _)| path.as_str())
    }

    /// Fetches and verifies a file, by its path from the skill's folder or by its URI.
    pub async fn read(&self, reference: &str) -> Result<Vec<u8>, SkillError> {
        let path = self.source.resolve(reference).ok_or_else(|| {
            unusable(self.entry(), format!("{:?} is outside its folder", excerpt(reference)))
        })?;
        self.source.fetch(&path).await
    }
}

impl Source {
    /// Checks all that the entry alone can show, before any file is fetched.
    fn new(client: &Client, entry: &Skill, accepts_unverified: bool) -> Result<Self, String> {
        let root = entry.uri.strip_suffix(SKILL_MD).filter(|root| root.ends_with('/'));
        let root = root.ok_or("its URI does not end in /SKILL.md")?.to_owned();
        check_fields(&entry.frontmatter, last_name(&root[..root.len() - 1]))?;
        let files = match &entry.resources {
            Manifest::Files(files) => Some(by_path(files, &root)?),
            Manifest::Dynamic if accepts_unverified => None,
            Manifest::Dynamic => {
                return Err("its files have no digests. To load it all the same, call \
                            `accept_unverified_files`"
                    .into());
            }
        };
        Ok(Self { client: client.clone(), entry: entry.clone(), root, files, fetched: 0.into() })
    }

    /// The path in the skill that `reference` means, if it stays inside.
    fn resolve(&self, reference: &str) -> Option<String> {
        let path = match reference.strip_prefix(&self.root) {
            Some(encoded) => decode(encoded)?,
            None => reference.to_owned(),
        };
        let mut names = Vec::new();
        for name in path.split('/') {
            match name {
                "." => {}
                ".." => drop(names.pop()?),
                name => names.push(name),
            }
        }
        let path = names.join("/");
        // A link in Markdown writes a space as `%20`, and a path in a script does not.
        let is_listed = self.files.as_ref().is_some_and(|files| files.contains_key(&path));
        let path = if is_listed { path } else { decode(&path)? };
        Some(path).filter(|path| is_plain_path(path))
    }

    async fn fetch(&self, path: &str) -> Result<Vec<u8>, SkillError> {
        let uri = format!("{}{}", self.root, encode_path(path));
        let Some(files) = &self.files else {
            let bytes = self.download(&uri).await?;
            let size = bytes.len() as u64;
            if self.fetched.fetch_add(size, Ordering::Relaxed) + size > MAX_SIZE {
                return Err(unusable(&self.entry, "its files come to more than 16 MiB".into()));
            }
            return Ok(bytes);
        };
        let file = files.get(path).ok_or_else(|| changed(&uri, "is not in its manifest".into()))?;
        let bytes = self.download(&file.uri).await?;
        if bytes.len() as u64 != file.size {
            return Err(changed(
                &file.uri,
                format!("has {} bytes, not {}", bytes.len(), file.size),
            ));
        }
        if digest(&bytes) != file.digest {
            return Err(changed(&file.uri, "has another digest".into()));
        }
        Ok(bytes)
    }

    async fn download(&self, uri: &str) -> Result<Vec<u8>, Error> {
        let parts = self.client.read_resource(uri).await?.contents;
        let bytes = parts.iter().find(|part| part.uri == uri).and_then(|part| part.bytes());
        bytes.ok_or_else(|| Error::bad_answer(format!("it has no contents for {}", excerpt(uri))))
    }
}

fn by_path(files: &[SkillFile], root: &str) -> Result<BTreeMap<String, SkillFile>, String> {
    check_size(files.iter().map(|file| file.size))?;
    let mut paths = BTreeMap::new();
    for file in files {
        let uri = excerpt(&file.uri);
        let path = file.uri.strip_prefix(root).and_then(decode).filter(|path| is_plain_path(path));
        let path = path.ok_or_else(|| format!("its manifest has {uri}, outside its folder"))?;
        if paths.insert(path, file.clone()).is_some() {
            return Err(format!("its manifest has {uri} twice"));
        }
    }
    match paths.contains_key(SKILL_MD) {
        true => Ok(paths),
        false => Err("its manifest lacks its own SKILL.md".into()),
    }
}

fn decode(path: &str) -> Option<String> {
    percent_decode_str(path).decode_utf8().ok().map(Into::into)
}

/// A key whose values differ, or that only one side has.
fn difference<'a>(a: &'a JsonObject, b: &'a JsonObject) -> Option<&'a String> {
    let is_shared = |key: &&String| a.get(*key).zip(b.get(*key)).is_some_and(is_same);
    a.keys().find(|key| !is_shared(key)).or_else(|| b.keys().find(|key| !a.contains_key(*key)))
}

fn is_same(pair: (&Value, &Value)) -> bool {
    match pair {
        // A server in JavaScript sends YAML's `1.0` as `1`.
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(is_same),
        (Value::Object(a), Value::Object(b)) => difference(a, b).is_none(),
        (a, b) => a == b,
    }
}

fn unusable(entry: &Skill, reason: String) -> SkillError {
    SkillError::Unusable { uri: excerpt(&entry.uri).into(), reason }
}

fn changed(uri: &str, reason: String) -> SkillError {
    SkillError::Changed { uri: excerpt(uri).into(), reason }
}
