//! The file that `envFile` names. As in VS Code, a value is one line, and no variable in it is filled in.

use std::path::Path;

use super::entry::Pairs;
use super::error::describe;

/// No error quotes the file, since it holds keys.
pub(super) fn read(path: &Path) -> Result<Pairs, String> {
    let failed = |cause: String| format!("Cannot read the `envFile` {}{cause}", path.display());
    let text =
        std::fs::read_to_string(path).map_err(|error| failed(format!(": {}", describe(&error))))?;
    let mut pairs = Pairs::new();
    for (number, line) in
        (1..).zip(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r']))
    {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let wrong = || failed(format!(", line {number}: write NAME=VALUE, on one line"));
        pairs.push(assignment(line).ok_or_else(wrong)?);
    }
    Ok(pairs)
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return None;
    }
    let value = match value.trim_start().chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(&value.trim_start()[1..], quote)?,
        _ => value.split(" #").next()?.trim().into(),
    };
    Some((name.into(), value))
}

/// The text up to the `quote` that only a comment follows.
fn quoted(text: &str, quote: char) -> Option<String> {
    let is_end = |place: &usize| {
        let rest = text[place + 1..].trim_start();
        rest.is_empty() || rest.starts_with('#')
    };
    let inside = &text[..text.match_indices(quote).map(|(place, _)| place).find(is_end)?];
    if quote == '"' {
        Some(inside.replace(r"\n", "\n").replace(r#"\""#, "\""))
    } else {
        Some(inside.into())
    }
}
