//! The regular expressions of JSON Schema, which are ECMAScript's, on an engine that takes linear time.

use regex_lite::{Regex, RegexBuilder};

use crate::Formats;

/// What `\s` stands for in ECMAScript.
const SPACES: &str =
    r"\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
/// What `.` stands for.
const NO_LINE_BREAK: &str = r"[^\n\r\x{2028}\x{2029}]";
/// A peer's schema may have many patterns. One's own may count far, as `.{1,50000}` does.
const MOST_BYTES_OF_A_PEERS: usize = 256 << 10;
const MOST_BYTES_OF_ONES_OWN: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) source: String,
    regex: Regex,
}

impl Pattern {
    /// `None` for what the engine lacks, such as look-around, back-references and `\p{Letter}`.
    pub(super) fn new(source: &str, formats: Formats) -> Option<Self> {
        let most_bytes = match formats {
            Formats::Check => MOST_BYTES_OF_ONES_OWN,
            Formats::Ignore => MOST_BYTES_OF_A_PEERS,
        };
        let regex = RegexBuilder::new(&translate(source)?).size_limit(most_bytes).build().ok()?;
        Some(Self { source: source.into(), regex })
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// About how many steps of a walk a match against `text` is worth.
    pub(super) fn cost(&self, text: &str) -> usize {
        (1 + text.len()).saturating_mul(1 + self.source.len() / 16)
    }
}

/// The engine's `\d`, `\w` and `\b` are ASCII, as ECMAScript's are, but so is its `\s`.
fn translate(source: &str) -> Option<String> {
    let mut translated = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match character {
            '.' => translated += NO_LINE_BREAK,
            '[' => translated += &class(&mut characters)?,
            '\\' => match characters.next()? {
                's' => translated.extend(["[", SPACES, "]"]),
                'S' => translated.extend(["[^", SPACES, "]"]),
                // These are plain characters in ECMAScript, and boundaries of words here.
                plain @ ('<' | '>') => translated.push(plain),
                other => translated.extend(['\\', other]),
            },
            other => translated.push(other),
        }
    }
    Some(translated)
}

/// Takes the rest of a class, whose `[` has been read. In ECMAScript a class holds no other and has no
/// operators, and a hyphen beside `\w` or the like is a hyphen.
fn class(characters: &mut std::str::Chars<'_>) -> Option<String> {
    for anything in [r"\s\S]", r"\S\s]", "^]"] {
        if let Some(rest) = characters.as_str().strip_prefix(anything) {
            *characters = rest.chars();
            return Some("(?s:.)".into());
        }
    }
    let starts_with_a_set =
        |text: &str| [r"\d", r"\D", r"\s", r"\w", r"\W"].iter().any(|it| text.starts_with(it));
    let mut translated = String::from("[");
    let mut follows_a_set = false;
    loop {
        let is_a_set = starts_with_a_set(characters.as_str());
        match characters.next()? {
            // One that is empty matches nothing, which the engine cannot say.
            ']' => return (translated != "[").then(|| translated + "]"),
            '-' if follows_a_set || starts_with_a_set(characters.as_str()) => translated += r"\-",
            mark @ ('[' | '&' | '~') => translated.extend(['\\', mark]),
            '\\' => match characters.next()? {
                's' => translated += SPACES,
                'S' => return None,
                plain @ ('<' | '>') => translated.push(plain),
                other => translated.extend(['\\', other]),
            },
            other => translated.push(other),
        }
        follows_a_set = is_a_set;
    }
}
