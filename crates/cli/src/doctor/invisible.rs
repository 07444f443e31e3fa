//! Finds characters that a model reads and a person does not see.

use serde_json::Value;

/// The first such character in any string or key of `value`. The parser has already bounded the depth.
pub(super) fn first_in(value: &Value) -> Option<char> {
    match value {
        Value::String(text) => first_in_text(text),
        Value::Array(items) => items.iter().find_map(first_in),
        Value::Object(members) => {
            members.iter().find_map(|(key, member)| first_in_text(key).or_else(|| first_in(member)))
        }
        _ => None,
    }
}

fn first_in_text(text: &str) -> Option<char> {
    let mut shaping_in_a_row = 0;
    let mut last_seen = ' ';
    for character in text.chars() {
        if is_hidden(character) {
            return Some(character);
        }
        if !shapes_its_neighbours(character) {
            shaping_in_a_row = 0;
            last_seen = character;
            continue;
        }
        shaping_in_a_row += 1;
        let is_on_a_keycap = character == '\u{fe0f}' && matches!(last_seen, '0'..='9' | '#' | '*');
        if shaping_in_a_row > 2 || last_seen.is_ascii() && !is_on_a_keycap {
            return Some(character);
        }
    }
    None
}

/// Controls, spaces of no width, marks that reorder text, fillers, and the tags that can spell ASCII.
fn is_hidden(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\r' | '\t')
        || matches!(
            character,
            '\u{ad}'
                | '\u{34f}'
                | '\u{115f}'..='\u{1160}'
                | '\u{180e}'
                | '\u{200b}'
                | '\u{202a}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{3164}'
                | '\u{feff}'
                | '\u{ffa0}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// Joiners, marks of direction and variation selectors. Emoji and several scripts need one or two.
fn shapes_its_neighbours(character: char) -> bool {
    matches!(character, '\u{200c}'..='\u{200f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use super::first_in_text;

    #[test]
    fn emoji_and_scripts_that_need_joiners_are_not_reported() {
        for plain in ["a\tb\r\n", "❤\u{fe0f}\u{200d}🔥", "1\u{fe0f}\u{20e3}", "می\u{200c}خواهم"]
        {
            assert_eq!(first_in_text(plain), None, "{plain}");
        }
        for (text, found) in [
            ("a\u{200d}b", '\u{200d}'),
            ("🙂\u{fe01}\u{fe02}\u{fe03}", '\u{fe03}'),
            ("Adds.\u{e0049}", '\u{e0049}'),
            ("\x1b[8m", '\x1b'),
        ] {
            assert_eq!(first_in_text(text), Some(found));
        }
    }
}
