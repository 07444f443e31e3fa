//! From a tree of files to the skills, the resources and the directories that are served.

use std::collections::BTreeMap;
use std::sync::Arc;

use compere_server::{HandlerError, Resource};
use compere_types::{
    CacheHint, ErrorObject, ListResourcesResult, ResourceContents, ResourceInfo, excerpt,
};

use crate::format::{Document, SKILL_MD, check_fields, check_size, digest, encode_path, last_name};
use crate::{DirectoryParams, GetSkillResult, ListSkillsResult, Manifest, Skill, SkillFile};

/// Few enough that a page of the largest skills still fits in a message.
const SKILLS_ON_A_PAGE: usize = 50;
const CHILDREN_ON_A_PAGE: usize = 1000;

type Files = BTreeMap<String, Vec<u8>>;

pub(super) struct Shelf {
    skills: BTreeMap<String, Skill>,
    /// Each directory's children, both by URI.
    directories: BTreeMap<String, BTreeMap<String, ResourceInfo>>,
    cache: CacheHint,
}

impl Shelf {
    pub(super) fn new(
        mut files: Files,
        cache: CacheHint,
        faults: &mut Vec<String>,
    ) -> (Self, Vec<Resource>) {
        let folders: Vec<String> = files.keys().filter_map(|path| skill_folder(path)).collect();
        let mut fault = |path: &str, cause: &str| faults.push(format!("{path}: {cause}."));
        let mut frontmatters = Vec::new();
        for (path, bytes) in &mut files {
            let Some(folder) = skill_folder(path) else {
                if !folders.iter().any(|folder| path.starts_with(folder)) {
                    fault(path, "it is in no skill. Put it under a folder that has a SKILL.md");
                }
                continue;
            };
            let checked = Document::parse(bytes).and_then(|document| {
                let name = last_name(folder.trim_end_matches('/'));
                check_fields(&document.frontmatter, name).map(|()| document)
            });
            match checked {
                Ok(Document { text, frontmatter, .. }) => {
                    // The clean text, so that a checkout on Windows has the same digest.
                    *bytes = text.into_bytes();
                    frontmatters.push((path.clone(), folder, frontmatter));
                }
                Err(cause) => fault(path, &cause),
            }
        }

        let mut shelf = Self { skills: BTreeMap::new(), directories: BTreeMap::new(), cache };
        // Only now, since a skill's manifest has the clean text of those nested in it.
        for (path, folder, frontmatter) in frontmatters {
            let within =
                files.range(folder.clone()..).take_while(|(it, _)| it.starts_with(&folder));
            let list = |(path, bytes): (&String, &Vec<u8>)| {
                SkillFile::new(uri(path), digest(bytes), bytes.len() as u64)
            };
            let manifest: Vec<_> = within.map(list).collect();
            if let Err(cause) = check_size(manifest.iter().map(|file| file.size)) {
                fault(&path, &cause);
            }
            let skill = Skill::new(uri(&path), frontmatter, Manifest::Files(manifest));
            shelf.skills.insert(skill.uri.clone(), skill);
        }
        let resources = files.into_iter().map(|(path, bytes)| shelf.add(&path, bytes)).collect();
        (shelf, resources)
    }

    /// Enters a file in the directories above it, and gives what serves it.
    fn add(&mut self, path: &str, bytes: Vec<u8>) -> Resource {
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let (contents, plain) = match text {
            Some(text) => (ResourceContents::new(uri(path)).text(text), "text/plain"),
            None => (ResourceContents::new(uri(path)).binary(&bytes), "application/octet-stream"),
        };
        let mut info = ResourceInfo::new(uri(path), last_name(path))
            .mime_type(mime_guess::from_path(path).first_raw().unwrap_or(plain))
            .size(bytes.len() as u64);
        if let Some(skill) = self.skills.get(&info.uri) {
            info.name = skill.name().into();
            info.description = Some(skill.description().into());
        }
        let mut child = info.clone();
        let mut rest = path;
        while let Some((parent, _)) = rest.rsplit_once('/') {
            self.directories.entry(uri(parent)).or_default().insert(child.uri.clone(), child);
            child = ResourceInfo::new(uri(parent), last_name(parent)).mime_type("inode/directory");
            rest = parent;
        }
        let contents = Arc::new(contents);
        Resource::from_info(info, move || std::future::ready((*contents).clone())).cache(self.cache)
    }

    pub(super) fn list(&self, cursor: Option<String>) -> Result<ListSkillsResult, HandlerError> {
        let (skills, next) = page(&self.skills, cursor, SKILLS_ON_A_PAGE)?;
        Ok(ListSkillsResult::new(skills, next, self.cache))
    }

    pub(super) fn get(&self, uri: &str) -> Result<GetSkillResult, HandlerError> {
        let skill = self.skills.get(uri).ok_or_else(|| {
            let uri = excerpt(uri);
            ErrorObject::invalid_params(format!(
                "Unknown skill: {uri}. Give the URI of a SKILL.md."
            ))
        })?;
        Ok(GetSkillResult::new(skill.clone(), self.cache))
    }

    pub(super) fn children(
        &self,
        DirectoryParams { uri, cursor }: DirectoryParams,
    ) -> Result<ListResourcesResult, HandlerError> {
        let children = self.directories.get(&uri).ok_or_else(|| {
            let advice = "Give the URI of a folder, with no `/` at the end.";
            ErrorObject::invalid_params(format!("Unknown directory: {}. {advice}", excerpt(&uri)))
        })?;
        let (children, next) = page(children, cursor, CHILDREN_ON_A_PAGE)?;
        let mut result = ListResourcesResult::new(children);
        result.next_cursor = next;
        Ok(result)
    }
}

/// The folder of which `path` is the `SKILL.md`, with a `/` at the end.
fn skill_folder(path: &str) -> Option<String> {
    path.strip_suffix(SKILL_MD).filter(|folder| folder.ends_with('/')).map(Into::into)
}

fn uri(path: &str) -> String {
    format!("skill://{}", encode_path(path))
}

/// A cursor is the URI of its page's first item, so it means the same on every replica.
fn page<T: Clone>(
    items: &BTreeMap<String, T>,
    cursor: Option<String>,
    size: usize,
) -> Result<(Vec<T>, Option<String>), ErrorObject> {
    if cursor.as_ref().is_some_and(|cursor| !items.contains_key(cursor)) {
        return Err(ErrorObject::invalid_params(
            "Invalid cursor. Start again from the first page.",
        ));
    }
    let mut rest = items.range(cursor.unwrap_or_default()..);
    let page = rest.by_ref().take(size).map(|(_, item)| item.clone()).collect();
    Ok((page, rest.next().map(|(uri, _)| uri.clone())))
}
