//! Tokens in a file, which processes can share.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Record, StoreLock, TokenStore, private_file};
use crate::{BoxError, BoxFuture, jose};

const VERSION: u64 = 1;
/// The system cannot cancel a wait for a lock, so it is tried for at this interval.
const RETRY: Duration = Duration::from_millis(25);

/// Keeps tokens in a JSON file that only its owner can read, and that is replaced in one step.
///
/// Missing folders are made. Locks are kept beside it, in a folder with `.locks` added to its name.
#[derive(Debug, Clone)]
pub struct FileStore {
    path: PathBuf,
}

/// Records stay as JSON until they are asked for, so that saving one keeps all of another.
#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    #[serde(default)]
    records: BTreeMap<String, Value>,
}

impl FileStore {
    /// The store at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Runs `work` where it may block, and names the file in its error.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let path = self.path.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&path)).await?;
        Ok(outcome.map_err(|error| format!("{}: {error}", self.path.display()))?)
    }

    async fn hold(&self, name: String) -> Result<File, BoxError> {
        let file = self.run(move |path| lock_file(path, &name)).await?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }
}

impl TokenStore for FileStore {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>> {
        let key = key.to_owned();
        Box::pin(self.run(move |path| {
            let record = read(path)?.records.remove(&key);
            record.map(Record::deserialize).transpose().map_err(|_| damaged())
        }))
    }

    fn save<'a>(
        &'a self,
        key: &'a str,
        record: Option<&'a Record>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move {
            let key = key.to_owned();
            let record = record.map(serde_json::to_value).transpose()?;
            let writing = self.hold("write".into()).await?;
            let change = move |path: &Path| {
                let _held_to_the_end = writing;
                let mut contents = read(path)?;
                match record {
                    Some(record) => contents.records.insert(key, record),
                    None => contents.records.remove(&key),
                };
                write(path, &contents)
            };
            self.run(change).await
        })
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<StoreLock, BoxError>> {
        Box::pin(async { Ok(Box::new(self.hold(jose::hash(key)).await?) as StoreLock) })
    }

    fn keys(&self) -> BoxFuture<'_, Result<Vec<String>, BoxError>> {
        Box::pin(self.run(|path| Ok(read(path)?.records.into_keys().collect())))
    }
}

fn read(path: &Path) -> io::Result<Contents> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    if bytes.is_empty() {
        return Ok(Contents { version: VERSION, records: BTreeMap::new() });
    }
    // The parser's reason is left out, since it may quote a token.
    let whole: Value = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    match whole["version"].as_u64() {
        Some(VERSION) => Contents::deserialize(whole).map_err(|_| damaged()),
        Some(other) => Err(io::Error::other(format!(
            "it has format version {other}, and this release reads only {VERSION}. Upgrade, or use \
             another file."
        ))),
        None => Err(damaged()),
    }
}

fn damaged() -> io::Error {
    io::Error::other(
        "it is damaged, or is not a token file. Delete it to log in again, or use another.",
    )
}

fn write(path: &Path, contents: &Contents) -> io::Result<()> {
    private_file::replace(path, (serde_json::to_string_pretty(contents)? + "\n").as_bytes())
}

fn lock_file(path: &Path, name: &str) -> io::Result<File> {
    let folder = path.with_added_extension("locks");
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder)?;
    File::options().write(true).create(true).truncate(false).open(folder.join(name))
}
