//! The regular expressions of JSON Schema, which are ECMAScript's, on an engine that takes linear time.

use regex_lite::{Regex, RegexBuilder};

/// What `\s` stands for in ECMAScript.
const SPACES: &str =
    r"\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
/// A peer's schema may have many patterns.
const MOST_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) source: String,
    regex: Regex,
}

impl Pattern {
    /// `None` for what the engine lacks, such as look-around, back-references and `\p{Letter}`.
    pub(super) fn new(source: &str) -> Option<Self> {
        let regex = RegexBuilder::new(&translate(source)?).size_limit(MOST_BYTES).build().ok()?;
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
    let source = source.replace(r"[\s\S]", "(?s:.)");
    let mut translated = String::new();
    let mut is_in_class = false;
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            is_in_class = character == '[' || is_in_class && character != ']';
            translated.push(character);
            continue;
        }
        match (characters.next()?, is_in_class) {
            ('s', true) => translated += SPACES,
            ('s', false) => translated.extend(["[", SPACES, "]"]),
            ('S', false) => translated.extend(["[^", SPACES, "]"]),
            // The last two are plain characters in ECMAScript, and boundaries of words here.
            ('S' | '<' | '>', _) => return None,
            (other, _) => translated.extend(['\\', other]),
        }
    }
    Some(translated)
}
