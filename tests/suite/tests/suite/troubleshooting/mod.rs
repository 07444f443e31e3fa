//! Keeps docs/troubleshooting.md and the product in agreement.
//!
//! Each `##` section of the page that has entries has a module here, which makes the product give
//! those messages. Every message must fit a `###` heading of its section, and every heading a
//! message. In a heading, `…` stands for any text.
//!
//! To add a section, write a module with a `reproduce` function, and add a line to `sections!`.

use std::fmt::Debug;

use compere::client::Error;

use crate::support::settles;

const PAGE: &str = include_str!("../../../../../docs/troubleshooting.md");

macro_rules! sections {
    ($($module:ident: $title:literal,)*) => {
        $(mod $module;)*

        const TITLES: &[&str] = &[$($title),*];

        mod the_page_agrees_with_the_product_on {$(
            #[tokio::test]
            async fn $module() {
                super::check($title, super::settles(super::$module::reproduce()).await);
            }
        )*}
    };
}

sections! {
    results: "Failed tool results",
    protocol: "Protocol errors",
    questions: "Asking",
    over_http: "HTTP refusals",
    limits: "Limits",
    connecting: "The client",
    start_up: "At start-up",
}

/// The page's sections that have entries, and the heading and text of each entry.
fn sections() -> Vec<(&'static str, Vec<(&'static str, &'static str)>)> {
    let titled =
        |part: &'static str| part.split_once('\n').map(|(title, text)| (title.trim_end(), text));
    let sections = PAGE.split("\n## ").filter_map(titled);
    let entries =
        |text: &'static str| Vec::from_iter(text.split("\n### ").skip(1).filter_map(titled));
    sections
        .map(|(title, text)| (title, entries(text)))
        .filter(|(_, all)| !all.is_empty())
        .collect()
}

fn fits(heading: &str, message: &str) -> bool {
    let Some((start, rest)) = heading.split_once('…') else { return heading == message };
    message.strip_prefix(start).is_some_and(|after| {
        (0..=after.len()).filter_map(|skipped| after.get(skipped..)).any(|end| fits(rest, end))
    })
}

fn check(title: &str, messages: Vec<String>) {
    let (_, entries) =
        sections().into_iter().find(|(name, _)| *name == title).expect("no such section");
    let headings = Vec::from_iter(entries.iter().map(|(heading, _)| *heading));
    let unseen = Vec::from_iter(
        headings.iter().filter(|heading| !messages.iter().any(|text| fits(heading, text))),
    );
    let unlisted = Vec::from_iter(
        messages.iter().filter(|text| !headings.iter().any(|heading| fits(heading, text))),
    );
    assert!(
        unseen.is_empty() && unlisted.is_empty(),
        "only on the page: {unseen:#?}\nonly from the product: {unlisted:#?}"
    );
}

/// What a failed call says, without the code that follows a protocol error.
#[track_caller]
fn failure<T: Debug>(outcome: Result<T, Error>) -> String {
    match outcome.unwrap_err() {
        Error::Protocol(error) => error.message,
        other => other.to_string(),
    }
}

#[test]
fn every_section_is_reproduced_and_every_entry_has_a_fix() {
    let sections = sections();
    assert_eq!(Vec::from_iter(sections.iter().map(|(title, _)| *title)), TITLES);
    for (heading, text) in sections.into_iter().flat_map(|(_, entries)| entries) {
        let meaning = text.split_once("**Fix:** ").map(|(meaning, _)| meaning.trim());
        assert!(meaning.is_some_and(|meaning| !meaning.is_empty()), "{heading}");
    }
}

#[test]
fn a_heading_fits_only_its_exact_text_outside_its_gaps() {
    assert!(fits("a…c…", "abcd") && fits("a", "a"));
    assert!(!fits("a", "ab") && !fits("a…c", "abcd") && !fits("b…", "ab"));
}
