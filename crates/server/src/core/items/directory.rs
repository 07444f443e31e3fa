//! The files of one directory, as resources that no path or symlink can leave.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use compere_schema::{JsonSchema, schemars};
use compere_types::{JsonObject, ResourceContents, ResourceInfo, UriTemplate};
use serde::Deserialize;

use crate::core::{Args, HandlerError, IntoItem, Resource, blocking};

/// Whether the system opens a file by other names than its own, which could pass for names that are
/// not hidden, or get round a layer that compares URIs.
const HAS_ALIASES: bool = cfg!(any(windows, target_vendor = "apple"));

/// Serves the files under a directory, and lists them.
///
/// Every file is opened beneath a handle to the directory, so neither `..` nor a symlink can reach
/// outside it. Names that start with a dot, such as `.env` and `.git`, are left out. A UTF-8 file
/// goes out as text, unchanged, and any other as a blob.
///
/// ```
/// use compere_server::{Directory, Server};
///
/// // `docs://lib.rs` is the file `src/lib.rs`.
/// Server::builder("docs", "1.0").resource(Directory::new("docs://", "src")).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Directory {
    prefix: String,
    root: PathBuf,
    serves_hidden: bool,
    max_file_size: u64,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "schemars")]
struct File {
    path: String,
}

struct Opened {
    settings: Directory,
    root: io::Result<Dir>,
}

impl Directory {
    /// Serves the files under `root`, each at `prefix` and then its path.
    pub fn new(prefix: impl Into<String>, root: impl Into<PathBuf>) -> Self {
        Self {
            prefix: prefix.into(),
            root: root.into(),
            serves_hidden: false,
            max_file_size: 8 << 20,
        }
    }

    /// Serves names that start with a dot too.
    #[must_use]
    pub fn expose_hidden_files(self) -> Self {
        Self { serves_hidden: true, ..self }
    }

    /// Sets the bytes in the largest file that can be read. The default, 8 MiB, fits in one message.
    #[must_use]
    pub fn max_file_size(self, max_file_size: u64) -> Self {
        Self { max_file_size, ..self }
    }

    /// The template, for giving it a title, a cache hint or a layer.
    pub fn into_resource(self) -> Resource {
        let template = format!("{}{{+path}}", self.prefix);
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority());
        let fault = root.as_ref().err().map(|error| {
            format!("cannot open the directory {}: {error}. Check the path", self.root.display())
        });
        let opened = Arc::new(Opened { settings: self, root });
        let lister = opened.clone();
        let read = move |Args(file): Args<File>| opened.read(&file.path);
        let resource = Resource::new(template, "files", blocking(read));
        let mut resource = resource.list(blocking(move || lister.list()));
        resource.fault = fault;
        resource
    }
}

impl IntoItem<Resource> for Directory {
    fn into_item(self) -> Resource {
        self.into_resource()
    }
}

impl Opened {
    fn is_shown(&self, path: &Path) -> bool {
        let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        self.settings.serves_hidden || !path.iter().any(is_hidden)
    }

    /// The size of `path`, if it leads to a plain file that is served. Opening a pipe would block.
    fn size(&self, path: &Path) -> Option<u64> {
        let root = self.root.as_ref().ok()?;
        let is_shown = self.is_shown(path) && self.is_shown(&root.canonicalize(path).ok()?);
        root.metadata(path).ok().filter(|file| is_shown && file.is_file()).map(|file| file.len())
    }

    fn read(&self, path: &str) -> Result<ResourceContents, HandlerError> {
        let is_served = |root: &&Dir| {
            (!HAS_ALIASES || is_spelled_as_listed(root, path)) && self.size(path.as_ref()).is_some()
        };
        // One answer for all that is not served, so that it tells nothing of what is outside.
        let Some(root) = self.root.as_ref().ok().filter(is_served) else {
            return Err(HandlerError::not_found("Resource not found"));
        };
        let limit = self.settings.max_file_size;
        let mut bytes = Vec::new();
        root.open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(HandlerError::new(format!(
                "the file is larger than {limit} bytes. Raise `Directory::max_file_size`."
            )));
        }
        let mut contents = ResourceContents::new("");
        contents.mime_type = mime_type(path);
        Ok(match String::from_utf8(bytes) {
            Ok(text) if is_plain(&text, limit) => contents.text(text),
            Ok(text) => contents.binary(text),
            Err(error) => contents.binary(error.as_bytes()),
        })
    }

    fn list(&self) -> Result<Vec<ResourceInfo>, HandlerError> {
        let Ok(root) = &self.root else { return Ok(Vec::new()) };
        let segments: UriTemplate = "{/path*}".parse()?;
        let mut found = Vec::new();
        let mut folders = vec![Vec::<String>::new()];
        while let Some(folder) = folders.pop() {
            let entries = root.read_dir(Path::new(".").join(folder.join("/")));
            for entry in entries.into_iter().flatten().flatten() {
                let Ok(name) = entry.file_name().into_string() else { continue };
                let names = [&folder[..], &[name]].concat();
                let path = names.join("/");
                // A link to a folder is not followed here, since it may lead in a circle.
                if entry.file_type()?.is_dir() && self.is_shown(path.as_ref()) {
                    folders.push(names);
                } else if let Some(size) = self.size(path.as_ref()) {
                    let encoded =
                        segments.expand(&JsonObject::from_iter([("path".into(), names.into())]))?;
                    let uri = format!("{}{}", self.settings.prefix, &encoded[1..]);
                    let mut info = ResourceInfo::new(uri, &path).size(size);
                    info.mime_type = mime_type(&path);
                    found.push(info);
                }
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }
}

/// Whether each name in `path` is, letter for letter, that of an entry of its folder. This one rule
/// refuses backslashes, drive letters, devices, alternate streams, short names such as `ENV~1`, a dot
/// or a space at the end, and another case.
fn is_spelled_as_listed(root: &Dir, path: &str) -> bool {
    let mut folder = PathBuf::from(".");
    for name in path.split('/') {
        let mut entries = root.read_dir(&folder).into_iter().flatten().flatten();
        if !entries.any(|entry| entry.file_name() == name) {
            return false;
        }
        folder.push(name);
    }
    true
}

/// Whether `text` is not binary, and is no longer in JSON than the largest blob would be.
fn is_plain(text: &str, limit: u64) -> bool {
    let length = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    !text.contains('\0')
        && text.bytes().map(length).sum::<u64>() <= (limit / 3).saturating_mul(4).max(1 << 20)
}

fn mime_type(path: &str) -> Option<String> {
    mime_guess::from_path(path).first_raw().map(Into::into)
}
