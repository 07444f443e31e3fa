//! The server's side: skills are read once, and served from memory.

mod folder;
mod shelf;

use std::collections::BTreeMap;
use std::fmt;
use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use compere_server::Extension;
use compere_types::CacheHint;

use self::shelf::Shelf;
use crate::format::{DIRECTORY_READ, is_plain_path};
use crate::{GetSkill, ID, ListSkills, ReadDirectory};

/// The extension, for a server. Each folder that has a `SKILL.md` is a skill.
///
/// Files are read when they are added, so what is served always matches its digest. `build()` names
/// each skill that is wrong, with the cause.
///
/// ```no_run
/// use compere_ext_skills::Skills;
/// use compere_server::Server;
///
/// // `skills/refunds/SKILL.md` is served as `skill://refunds/SKILL.md`.
/// Server::builder("shop", "1.0").extension(Skills::new().folder("skills")).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone, Default)]
pub struct Skills {
    files: BTreeMap<String, Vec<u8>>,
    cache: CacheHint,
    faults: Vec<String>,
}

impl Skills {
    /// No skills yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the skills at any depth under `root`. Names that start with a dot are left out, and so
    /// are files that belong to no skill. No symlink can lead out of `root`.
    #[must_use]
    pub fn folder(mut self, root: impl AsRef<Path>) -> Self {
        let files = folder::read(root.as_ref(), &mut self.faults);
        files.into_iter().fold(self, |skills, (path, bytes)| skills.file(path, bytes))
    }

    /// Adds one file, such as `refunds/SKILL.md`, for a skill that is built into the program.
    #[must_use]
    pub fn file(mut self, path: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        let path = path.into();
        if !is_plain_path(&path) {
            let rule = "must be names joined by `/`, with no `..`, `\\`, `:` or control character";
            self.faults.push(format!("the path {path:?} {rule}. Rename it."));
        } else if self.files.insert(path.clone(), bytes.into()).is_some() {
            self.faults.push(format!("{path} was added twice. Keep one of them."));
        }
        self
    }

    /// Lets clients cache the list and the files. By default they may not.
    #[must_use]
    pub fn cache(self, cache: CacheHint) -> Self {
        Self { cache, ..self }
    }
}

impl From<Skills> for Extension {
    fn from(Skills { files, cache, mut faults }: Skills) -> Self {
        let (shelf, resources) = Shelf::new(files, cache, &mut faults);
        let mut extension = Self::new(ID).setting(DIRECTORY_READ, true);
        // A fault may leave no resources, and a second complaint of that would mislead.
        if faults.is_empty() {
            extension = extension.requires_capability(&["resources"]);
        }
        let extension = faults.iter().fold(extension, Self::fault);
        let shelf = Arc::new(shelf);
        let listed = shelf.clone();
        let named = shelf.clone();
        // Open, since the specification has only the server declare this extension.
        (resources.into_iter().fold(extension, Self::resource))
            .open_method::<ListSkills, _>(move |params, _| ready(listed.list(params.cursor)))
            .open_method::<GetSkill, _>(move |params, _| ready(named.get(&params.uri)))
            .open_method::<ReadDirectory, _>(move |params, _| ready(shelf.children(params)))
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skills").field("files", &self.files.keys()).finish_non_exhaustive()
    }
}
