//! Keeps the README and the docs honest: their snippets run, and their links lead somewhere.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

const GUIDE: &str = "crates/compere/guide.md";

#[test]
fn every_page_with_a_rust_snippet_runs_as_a_doctest() {
    let included: HashSet<_> = files(&root(), "rs").iter().flat_map(|f| doc_includes(f)).collect();
    let mut untested = pages();
    untested.retain(|page| Page::parse(&read(page)).has_rust && !included.contains(page));
    assert!(
        untested.is_empty(),
        "No test runs the snippets of {untested:#?}. Include each in tests/docs/src/lib.rs."
    );
}

#[test]
fn every_relative_link_leads_to_a_real_file_and_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in Page::parse(&read(&page)).links() {
            if let Err(fault) = follow(&page, &link) {
                broken.push(format!("{}: {link}: {fault}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "Broken links:\n{}", broken.join("\n"));
}

/// The guide's steps are parts of files, which rustdoc cannot run. The example's own tests run them.
#[test]
fn the_guide_has_all_the_code_of_the_tracker_and_no_other() {
    let code_lines = |text: &str| -> Vec<String> {
        text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
    };
    let guide = read(&root().join(GUIDE)).replace("\r\n", "\n");
    let blocks =
        guide.split("```rust,ignore\n").skip(1).filter_map(|rest| rest.split_once("\n```\n"));
    let excerpts: Vec<_> = blocks.map(|(code, _)| code_lines(code)).collect();
    let sources = files(&root().join("crates/compere/examples/tracker"), "rs");
    for excerpt in &excerpts {
        let has_it = |source: &PathBuf| {
            code_lines(&read(source)).windows(excerpt.len()).any(|lines| lines == excerpt)
        };
        assert!(sources.iter().any(has_it), "The tracker does not have {excerpt:#?}");
    }
    let shown = excerpts.concat();
    for source in sources.iter().filter(|source| !source.ends_with("tests.rs")) {
        let mut missing = code_lines(&read(source));
        missing.retain(|line| !line.starts_with("//!") && !shown.contains(line));
        assert!(missing.is_empty(), "The guide lacks {missing:#?} of {}", source.display());
    }
}

#[test]
fn a_snippet_is_rust_when_rustdoc_would_run_it() {
    for (text, is_rust) in [
        ("```rust\n```", true),
        ("```rust,no_run\n```", true),
        ("```\n```", true),
        ("- item\n  ~~~compile_fail\n  ~~~", true),
        ("```sh\n```\n```toml\n```", false),
        ("````text\n```rust\n```\n````", false),
    ] {
        assert_eq!(Page::parse(text).has_rust, is_rust, "{text}");
    }
}

#[test]
fn links_are_found_in_prose_and_not_in_code() {
    let text = "[`a`](a.md) `[b](b.md)` ![c](c.png \"title\")\n```rust\nf[0](d)\n```\n[e]: e.md#x";
    assert_eq!(Page::parse(text).links(), ["a.md", "c.png", "e.md#x"]);
}

#[test]
fn a_link_to_anything_but_a_file_or_its_heading_is_broken() {
    let page = root().join("docs/operating/limits.md");
    for link in ["cli.md", "#http-server", "../../Cargo.toml", "https://example.com/a"] {
        assert_eq!(follow(&page, link), Ok(()), "{link}");
    }
    for link in ["nowhere.md", "#nowhere", "cli.md#nowhere", "../../crates"] {
        assert!(follow(&page, link).is_err(), "{link}");
    }
}

/// A Markdown text, split at its code fences.
struct Page {
    prose: Vec<String>,
    has_rust: bool,
}

impl Page {
    fn parse(text: &str) -> Self {
        let mut page = Self { prose: Vec::new(), has_rust: false };
        let mut open: Option<&str> = None;
        for line in text.lines().map(str::trim) {
            let info = line.trim_start_matches(['`', '~']);
            let fence = &line[..line.len() - info.len()];
            match open {
                Some(opening) if fence.starts_with(opening) && info.is_empty() => open = None,
                Some(_) => {}
                None if fence.len() >= 3 => {
                    open = Some(fence);
                    // Rustdoc takes a block that names no language for Rust.
                    let first = info.trim().split([',', ' ']).next().unwrap_or_default();
                    page.has_rust |= matches!(
                        first,
                        "" | "rust" | "no_run" | "ignore" | "should_panic" | "compile_fail"
                    );
                }
                None => page.prose.push(line.to_owned()),
            }
        }
        page
    }

    /// The targets of inline links, images and reference definitions.
    fn links(&self) -> Vec<String> {
        let mut links = Vec::new();
        for line in &self.prose {
            let line: String = line.split('`').step_by(2).collect();
            let inline = line.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            let defined = line
                .split_once("]: ")
                .filter(|(label, _)| label.starts_with('[') && !label.starts_with("[^"))
                .map(|(_, target)| target);
            let targets = inline.chain(defined).filter_map(|text| text.split_whitespace().next());
            links.extend(targets.map(|target| target.trim_matches(['<', '>']).to_owned()));
        }
        links
    }

    /// Whether a heading has that anchor, by GitHub's rule.
    fn has_anchor(&self, anchor: &str) -> bool {
        self.prose.iter().filter(|line| line.starts_with('#')).any(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "") == anchor
        })
    }
}

fn follow(page: &Path, link: &str) -> Result<(), &'static str> {
    if link.contains("://") || link.starts_with("mailto:") {
        return Ok(());
    }
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let target = target.canonicalize().ok().filter(|t| t.is_file() && t.starts_with(root()));
    let target = target.ok_or("no such file in the repository")?;
    let names_heading = !anchor.is_empty() && target.extension().is_some_and(|e| e == "md");
    if names_heading && !Page::parse(&read(&target)).has_anchor(anchor) {
        return Err("no such heading");
    }
    Ok(())
}

/// The files that `source` includes as documentation. Any other `include_str!` runs no snippet.
fn doc_includes(source: &Path) -> Vec<PathBuf> {
    let text = read(source);
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code: String = code.flat_map(str::split_whitespace).collect();
    let paths = code.split("doc=include_str!(\"").skip(1).filter_map(|rest| rest.split('"').next());
    paths.filter_map(|path| source.with_file_name(path).canonicalize().ok()).collect()
}

fn pages() -> Vec<PathBuf> {
    let mut pages = files(&root().join("docs"), "md");
    pages.extend(["README.md", "CHANGELOG.md", GUIDE].map(|page| root().join(page)));
    pages
}

/// The files under `folder` with that extension, without build output and dot-folders.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).expect("the folder can be listed").flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') || name == "target" || name == "node_modules" {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().expect("the root exists")
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
