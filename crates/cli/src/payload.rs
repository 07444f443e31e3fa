//! Writes what a tool or a resource gave: made safe for a terminal, and byte for byte anywhere else.

use std::io::{IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use clap::Args;
use compere_client::Error;
use compere_types::{Content, ResourceContents};
use serde::Serialize;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::terminal::{Out, inform, note, warn};

/// Where a result goes.
#[derive(Args)]
pub(crate) struct Destination {
    /// Save the result's image, sound or blob in this file, or its text if it has none. `-` is stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// One block of a result.
pub(crate) enum Part {
    Text(String),
    Binary {
        label: String,
        bytes: Vec<u8>,
    },
    /// What its data is said to be, though that cannot be decoded.
    Undecodable(String),
}

impl Part {
    pub(crate) fn of_content(content: &Content) -> Self {
        match content {
            Content::Text(block) => Self::Text(block.text.clone()),
            Content::Image(block) => Self::binary(&block.mime_type, content.bytes()),
            Content::Audio(block) => Self::binary(&block.mime_type, content.bytes()),
            Content::Link(link) => Self::Text(format!("[link to {}]", link.uri)),
            Content::Resource(block) => Self::of_resource(&block.resource),
            other => Self::Text(json!(other).to_string()),
        }
    }

    pub(crate) fn of_resource(resource: &ResourceContents) -> Self {
        match &resource.text {
            Some(text) => Self::Text(text.clone()),
            None => Self::binary(&resource.uri, resource.bytes()),
        }
    }

    fn binary(name: &str, bytes: Option<Vec<u8>>) -> Self {
        match bytes {
            Some(bytes) => {
                Self::Binary { label: format!("[{name}, {} bytes]", bytes.len()), bytes }
            }
            None => Self::Undecodable(format!("[{name}, whose data is not valid Base64]")),
        }
    }

    /// Its text, or what it is.
    pub(crate) fn describe(&self) -> &str {
        match self {
            Self::Text(text) | Self::Binary { label: text, .. } | Self::Undecodable(text) => text,
        }
    }
}

/// Each part on a line of its own, for a person.
pub(crate) fn describe(parts: &[Part]) -> String {
    Vec::from_iter(parts.iter().map(Part::describe)).join("\n")
}

impl Destination {
    /// Writes `parts`, or under `--json` the `whole` result.
    pub(crate) fn write(&self, out: Out, whole: &impl Serialize, parts: &[Part]) -> Outcome {
        let lost = parts.iter().find(|part| matches!(part, Part::Undecodable(_)));
        if out.is_json || parts.len() > 1 || lost.is_none() {
            self.write_what_is_sound(out, whole, parts)?;
        }
        match lost {
            Some(part) if !out.is_json || self.output.is_some() => {
                Err(Error::bad_answer(format!("it has {}. See it with --json", part.describe()))
                    .into())
            }
            _ => Ok(()),
        }
    }

    fn write_what_is_sound(&self, out: Out, whole: &impl Serialize, parts: &[Part]) -> Outcome {
        let mut texts = Vec::new();
        let mut binaries = Vec::new();
        for part in parts {
            match part {
                Part::Text(text) => texts.push(text.as_str()),
                Part::Binary { label, bytes } => binaries.push((label, bytes.as_slice())),
                Part::Undecodable(_) => {}
            }
        }
        let text = texts.join("\n");
        if let Some(path) = &self.output {
            match binaries[..] {
                [] => save(path, text.as_bytes())?,
                [(_, bytes)] => save(path, bytes)?,
                // The tool has run, so none may be lost.
                _ => {
                    for (number, (label, bytes)) in (1..).zip(&binaries) {
                        let path = numbered(path, number);
                        save(&path, bytes)?;
                        inform(&format!("Saved {label} as {}", path.display()));
                    }
                }
            }
        }
        if out.is_json {
            return out.json(whole);
        }
        if self.output.is_some() && (binaries.is_empty() || texts.is_empty()) {
            return Ok(());
        }
        if self.output.as_deref() == Some(Path::new("-")) {
            note(&text);
            return Ok(());
        }
        if stdout().is_terminal() {
            return out.line(&describe(parts));
        }
        if let ([(_, bytes)], true) = (&binaries[..], texts.is_empty()) {
            return print_exactly(bytes);
        }
        if self.output.is_none() {
            for (label, _) in &binaries {
                warn(&format!("{label} was not written. Save it with --output."));
            }
        }
        print_exactly(text.as_bytes())
    }
}

fn print_exactly(bytes: &[u8]) -> Outcome {
    stdout().write_all(bytes)?;
    Ok(stdout().flush()?)
}

fn save(path: &Path, bytes: &[u8]) -> Outcome {
    if path == Path::new("-") {
        return print_exactly(bytes);
    }
    std::fs::write(path, bytes).map_err(|error| {
        Failure::usage(format!(
            "The request succeeded, but {} cannot be written: {error}",
            path.display()
        ))
    })
}

/// Such as `plan-2.png` for `plan.png`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}
