//! Rules that let a minor release add to the API, and keep macros in step with what they call.

use std::fs;
use std::path::{Path, PathBuf};

/// JSON-RPC, RFC 5424 or "one or many" leaves no room for another variant in these.
const CLOSED_ENUMS: [&str; 5] = ["LogLevel", "Message", "Packet", "RequestId", "SamplingContent"];

#[test]
fn a_public_struct_can_gain_a_field() {
    let is_field = |line: &&String| line.contains(": ") && !line.starts_with("//");
    let mut frozen = exhaustive("crates", "pub struct ");
    frozen.retain(|item| item.body.iter().filter(is_field).all(|field| field.contains("pub ")));
    // JSON-RPC leaves no room for another field in these.
    frozen.retain(|item| !["Params", "Response"].contains(&&*item.name));
    let names = Vec::from_iter(frozen.iter().map(|item| &item.name));
    assert!(names.is_empty(), "Give {names:?} `#[non_exhaustive]` and a constructor.");
}

#[test]
fn an_enum_of_the_protocol_can_gain_a_variant() {
    let found = exhaustive("crates/types", "pub enum ");
    let mut names = Vec::from_iter(found.iter().map(|item| item.name.as_str()));
    names.sort();
    assert_eq!(names, CLOSED_ENUMS, "Give any other `#[non_exhaustive]`.");
}

#[test]
fn the_crates_of_one_release_go_only_with_each_other() {
    let manifest = read("Cargo.toml");
    let own = Vec::from_iter(manifest.lines().filter(|line| line.starts_with("compere")));
    assert!(own.iter().any(|line| line.starts_with("compere-macros")));
    assert!(own.iter().all(|line| line.contains(r#"version = "="#)), "{own:#?}");
}

struct Item {
    name: String,
    body: Vec<String>,
}

/// The items in the sources under `folder` that start with `keyword`, have a body, and lack
/// `#[non_exhaustive]`. What a macro writes is checked in that macro's definition.
fn exhaustive(folder: &str, keyword: &str) -> Vec<Item> {
    let mut found = Vec::new();
    for text in sources(&root().join(folder)) {
        let lines = Vec::from_iter(text.lines());
        for (at, line) in lines.iter().enumerate() {
            let Some((indent, rest)) = line.split_once(keyword) else { continue };
            if !(indent.is_empty() && rest.ends_with('{') || rest == "$name {") {
                continue;
            }
            let above = lines[..at].iter().rev().map(|line| line.trim());
            let mut attributes = above.take_while(|line| line.starts_with(['#', '$', '/']));
            if attributes.any(|line| line == "#[non_exhaustive]") {
                continue;
            }
            let end = format!("{indent}}}");
            let body = lines[at + 1..].iter().take_while(|line| !line.starts_with(&end));
            found.push(Item {
                name: rest.trim_end_matches([' ', '{']).to_owned(),
                body: body.map(|line| line.trim().to_owned()).collect(),
            });
        }
    }
    found
}

fn sources(folder: &Path) -> Vec<String> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder).expect("the folder can be listed") {
        let path = entry.expect("the entry can be read").path();
        if path.is_dir() && !["tests", "examples", "target"].iter().any(|it| path.ends_with(it)) {
            texts.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            texts.push(read(&path));
        }
    }
    texts
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
