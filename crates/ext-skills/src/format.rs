//! The rules of a skill that both roles apply: `SKILL.md`, digests, paths and limits.

use compere_types::{JsonObject, describe_json_error, excerpt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::plain::Plain;

pub(crate) const SKILL_MD: &str = "SKILL.md";
/// The setting that says that a server answers `resources/directory/read`.
pub(crate) const DIRECTORY_READ: &str = "directoryRead";

/// The specification fixes these two, so that every host can take what any server serves.
const MAX_FILES: usize = 512;
pub(crate) const MAX_SIZE: u64 = 16 << 20;
/// The fields with a stated length come to under 7 KiB.
const MAX_FRONT_MATTER: usize = 64 << 10;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A `SKILL.md` that has been read.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    /// With no BOM, and with `\n` at the end of each line.
    pub(crate) text: String,
    pub(crate) frontmatter: JsonObject,
    #[cfg(feature = "client")]
    pub(crate) body_at: usize,
}

impl Document {
    /// Reads a `SKILL.md`, or gives the cause and the fix.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or("it is not UTF-8 text. Save it as UTF-8")?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");

        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.split_inclusive('\n');
        let first = lines.next().filter(|line| is_fence(line));
        let mut end = first.ok_or("its first line must be `---`, to open the front matter")?.len();
        let last = lines.find(|line| {
            end += line.len();
            is_fence(line)
        });
        let last = last.ok_or("its front matter has no end. Close it with a line of `---`")?;
        // From the first line, which YAML reads as a document's start, so that line numbers fit.
        let frontmatter = front_matter(&text[..end - last.len()])?;
        Ok(Self {
            text,
            frontmatter,
            #[cfg(feature = "client")]
            body_at: end,
        })
    }
}

fn front_matter(yaml: &str) -> Result<JsonObject, String> {
    if yaml.len() > MAX_FRONT_MATTER {
        return Err("its front matter is over 64 KiB. Move some of it to the body".into());
    }
    let mut budget = serde_saphyr::Budget::default();
    // Aliases must not blow a short text up.
    budget.max_total_scalar_bytes = 4 * MAX_FRONT_MATTER;
    budget.max_nodes = MAX_FRONT_MATTER;
    // In YAML 1.2, which other hosts read, `no` and `1_000` are text.
    let options = serde_saphyr::options! {
        budget: Some(budget),
        strict_booleans: true,
        allow_numeric_underscores: false,
        with_snippet: false,
    };
    let read = serde_saphyr::from_str_with_options(yaml, options.clone())
        .and_then(|Plain| serde_saphyr::from_str_with_options(yaml, options));
    let value: Value = read.map_err(|error| {
        let error = error.to_string();
        let fix = match yaml.find('\u{a0}') {
            // It comes with pasted text, and an editor shows it as a space.
            Some(at) => {
                format!("Retype the no-break space on line {}", yaml[..=at + 1].lines().count())
            }
            None => "If a value holds `: `, quote it".into(),
        };
        format!("its front matter is not YAML: {}. {fix}", excerpt(&error))
    })?;
    serde_json::from_value::<Option<_>>(value).map(Option::unwrap_or_default).map_err(|error| {
        format!("its front matter must be `key: value` lines: {}", describe_json_error(&error))
    })
}

/// Checks the fields that Agent Skills defines, for the skill in the folder called `folder`.
pub(crate) fn check_fields(frontmatter: &JsonObject, folder: &str) -> Result<(), String> {
    let text = |key: &str, most: usize| match frontmatter.get(key) {
        None => Err(format!("its front matter has no `{key}`. Add one")),
        Some(Value::String(text)) if !text.trim().is_empty() && text.chars().count() <= most => {
            Ok(text)
        }
        Some(Value::Number(_) | Value::Bool(_)) => Err(format!("`{key}` must be text. Quote it")),
        Some(_) => Err(format!("`{key}` must be text of 1 to {most} characters")),
    };
    let name = text("name", 64)?;
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    if !name.split('-').all(is_word) {
        return Err(format!(
            "the name {name:?} must be words of `a` to `z` and digits, joined by single hyphens"
        ));
    }
    if name != folder {
        let folder = excerpt(folder);
        return Err(format!(
            "its name is {name:?}, but its folder is {folder:?}. Make them the same"
        ));
    }
    text("description", 1024)?;
    if frontmatter.contains_key("compatibility") {
        text("compatibility", 500)?;
    }
    Ok(())
}

pub(crate) fn check_size(sizes: impl IntoIterator<Item = u64>) -> Result<(), String> {
    let add = |(count, total): (usize, u64), size| (count + 1, total.saturating_add(size));
    match sizes.into_iter().fold((0, 0), add) {
        (count, total) if count <= MAX_FILES && total <= MAX_SIZE => Ok(()),
        (count, total) => Err(format!(
            "it has {count} files of {total} bytes in all, and a skill may have {MAX_FILES} and \
             16 MiB. Split it"
        )),
    }
}

/// Whether `path` is names joined by `/`, none of which could lead out of a folder on any system.
pub(crate) fn is_plain_path(path: &str) -> bool {
    !path.contains(|c: char| c == '\\' || c == ':' || c.is_control())
        && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

/// `path` as a part of a URI.
pub(crate) fn encode_path(path: &str) -> String {
    let names = path.split('/').map(|name| utf8_percent_encode(name, RESERVED).to_string());
    names.collect::<Vec<_>>().join("/")
}

pub(crate) fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}
