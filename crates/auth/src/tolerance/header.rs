//! Reads a `WWW-Authenticate` header, even one that breaks the grammar of RFC 9110.

use compere_transport::tolerance::Quirk;
use http_auth::ChallengeParser;

/// One scheme and its parameters. The scheme and the names are in lower case.
pub(crate) struct Offer {
    pub(crate) scheme: String,
    pub(crate) parameters: Vec<(String, String)>,
}

/// The offers of the schemes `Bearer` and `DPoP`.
pub(crate) fn token_offers(header: &[u8]) -> Vec<Offer> {
    // The parser stops at text outside ASCII, such as a description in the user's language.
    let text = String::from_utf8_lossy(header).replace(|c: char| !c.is_ascii(), "?");
    let exact = read_exactly(&text);
    let is_malformed = exact.is_none();
    let mut offers = exact.unwrap_or_else(|| read_loosely(&text));
    offers.retain(|offer| matches!(offer.scheme.as_str(), "bearer" | "dpop"));
    if is_malformed && !offers.is_empty() {
        Quirk::ChallengeMalformed.report("a comma or a double quote is missing or out of place");
    }
    offers
}

/// Reports a challenge that was met as though it had come with a 401.
pub(crate) fn report_wrong_status() {
    Quirk::ChallengeMalformed
        .report("it came with 403, but a missing or invalid token calls for 401");
}

fn read_exactly(text: &str) -> Option<Vec<Offer>> {
    let mut offers = Vec::new();
    for challenge in ChallengeParser::new(text) {
        let challenge = challenge.ok()?;
        let mut parameters = Vec::new();
        for (name, value) in challenge.params {
            let value = value.to_unescaped();
            // The grammar takes `scope='read'` as a scope with two apostrophes, which no one means.
            if value.starts_with('\'') && text.contains("='") {
                return None;
            }
            parameters.push((name.to_ascii_lowercase(), value));
        }
        offers.push(Offer { scheme: challenge.scheme.to_ascii_lowercase(), parameters });
    }
    Some(offers)
}

/// Text inside quotes is never taken for a parameter, and a parameter belongs to the scheme before it.
fn read_loosely(text: &str) -> Vec<Offer> {
    let mut offers = Vec::<Offer>::new();
    let mut rest = text;
    let mut is_after_comma = true;
    while let Some(next) = rest.chars().next() {
        if let Some((name, after_name)) = split_name(rest) {
            // A value whose quote is never closed may have been cut short.
            let Some((value, after_value)) = split_value(after_name) else { break };
            if let Some(offer) = offers.last_mut() {
                offer.parameters.push((name.to_ascii_lowercase(), value));
            }
            rest = after_value;
            is_after_comma = false;
        } else if is_token_character(next) {
            let (word, after_word) = split_token(rest);
            if is_after_comma || split_name(after_word.trim_start()).is_some() {
                offers.push(Offer { scheme: word.to_ascii_lowercase(), parameters: Vec::new() });
            }
            rest = after_word;
            is_after_comma = false;
        } else {
            is_after_comma |= next == ',';
            rest = &rest[next.len_utf8()..];
        }
    }
    offers
}

fn is_token_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(character)
}

fn split_token(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_token_character(c)).unwrap_or(text.len()))
}

/// The name and what follows its `=`, if `text` starts with a parameter.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_token(text);
    if name.is_empty() {
        return None;
    }
    Some((name, rest.trim_start().strip_prefix('=')?))
}

/// The value at the start of `text`, and what follows it.
fn split_value(text: &str) -> Option<(String, &str)> {
    match text.trim_start().split_at_checked(1) {
        Some(("\"", inside)) => split_quoted(inside, '"'),
        Some(("'", inside)) => split_quoted(inside, '\''),
        _ => Some(split_unquoted(text)),
    }
}

fn split_quoted(inside: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = inside.chars();
    loop {
        let character = characters.next()?;
        let rest = characters.as_str();
        let is_apostrophe = character == '\'' && rest.starts_with(char::is_alphanumeric);
        if character == quote && !is_apostrophe {
            return Some((value, rest));
        }
        value.push(if character == '\\' { characters.next()? } else { character });
    }
}

/// The value runs to a comma, or to the next parameter, so it may be several scopes or a sentence.
fn split_unquoted(text: &str) -> (String, &str) {
    let is_end = |&(index, character): &(usize, char)| match character {
        ',' => true,
        ' ' | '\t' | ';' => split_name(&text[index + 1..]).is_some(),
        _ => false,
    };
    let end = text.char_indices().find(is_end).map_or(text.len(), |(index, _)| index);
    let (value, rest) = text.split_at(end);
    (value.trim_matches([' ', '\t', ';']).into(), rest)
}
