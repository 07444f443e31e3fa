//! `new`: a small server project, with a log, a test, and what cargo-dist and maturin need.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::terminal::Out;

/// Names that Cargo refuses for a program, or that the project depends on.
const TAKEN: [&str; 10] = [
    "build",
    "compere",
    "compere-testing",
    "deps",
    "examples",
    "incremental",
    "serde_json",
    "tokio",
    "tracing",
    "tracing-subscriber",
];

#[derive(Args)]
pub(crate) struct New {
    /// The folder to make. Its last part names the server
    folder: PathBuf,
    /// Depend on the checkout of Compère in this folder, and not on a release
    #[arg(long, value_name = "FOLDER")]
    sdk: Option<PathBuf>,
}

impl New {
    pub(crate) fn run(self, out: Out) -> Outcome {
        let name = self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.ends_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if !is_plain || TAKEN.contains(&name) {
            return Err(Failure::usage(format!(
                "{name:?} cannot name a project. Start with a letter, use letters, digits and, inside \
                 the name, `-` and `_`, and avoid {}.",
                TAKEN.join(", ")
            )));
        }
        if is_a_device(name) {
            return Err(Failure::usage(format!(
                "{name:?} cannot name a project, since Windows keeps it for a device."
            )));
        }
        let manifest = format!(
            include_str!("template/manifest.txt"),
            name = name,
            compere = self.dependency("compere")?,
            testing = self.dependency("testing")?,
        );
        let files = [
            ("Cargo.toml", manifest),
            (".gitignore", include_str!("template/gitignore.txt").into()),
            ("README.md", format!(include_str!("template/readme.txt"), name = name)),
            ("pyproject.toml", format!(include_str!("template/pyproject.txt"), name = name)),
            ("src/main.rs", include_str!("template/main.txt").into()),
        ];
        let folder = self.folder.display();
        if fs::read_dir(&self.folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Failure::usage(format!("{folder} is not empty. Name a new folder.")));
        }
        let write = |(path, text): &(&str, String)| fs::write(self.folder.join(path), text);
        fs::create_dir_all(self.folder.join("src"))
            .and_then(|()| files.iter().try_for_each(write))
            .map_err(|error| Failure::usage(format!("Cannot make {folder}: {error}")))?;
        let next = "  cargo test\n  compere call greet name=world -- cargo run --quiet";
        out.show(
            &json!({ "folder": folder.to_string() }),
            &format!("Made {folder}. In it, try:\n{next}"),
        )
    }

    fn dependency(&self, folder: &str) -> Outcome<String> {
        let Some(sdk) = &self.sdk else { return Ok(json!(env!("CARGO_PKG_VERSION")).to_string()) };
        let path = std::path::absolute(sdk.join("crates").join(folder))?;
        match path.to_str().filter(|_| path.join("Cargo.toml").is_file()) {
            // A JSON string is also a TOML one.
            Some(path) => Ok(format!("{{ path = {} }}", json!(path))),
            None => Err(Failure::usage(format!(
                "{} is not a checkout of Compère. Give its top folder, which has `crates` in it.",
                sdk.display()
            ))),
        }
    }
}

fn is_a_device(name: &str) -> bool {
    matches!(
        name.to_ascii_lowercase().as_bytes(),
        b"aux"
            | b"con"
            | b"nul"
            | b"prn"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    )
}
