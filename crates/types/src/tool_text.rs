//! Writes a tool's result as text. Results are most of what a server sends, and serde would escape
//! their text a byte at a time and read their structured output again.

use crate::raw::write_string;
use crate::{CallToolResult, Content, TextContent};

/// For the punctuation, and for the members that a server adds.
const ROOM: usize = 256;
/// For what stands around the text of one block.
const BLOCK: usize = 32;
/// The escapes in a text of up to this many bytes are guessed, and not counted.
const SHORT_TEXT: usize = 256;

/// The JSON text that `Serialize` gives, in less time.
pub fn encode_tool_result(result: &CallToolResult) -> serde_json::Result<String> {
    let CallToolResult { content, structured_content, is_error, meta, extra } = result;
    if meta.is_some() || !extra.is_empty() {
        return serde_json::to_string(result);
    }
    let texts: usize = content.iter().filter_map(Content::as_text).map(escaped_len).sum();
    let structured = structured_content.as_ref().map_or(0, |json| json.as_str().len());
    let mut out = String::with_capacity(texts + structured + content.len() * BLOCK + ROOM);
    out.push_str(r#"{"content":["#);
    for (index, block) in content.iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        match block {
            Content::Text(TextContent { text, annotations: None, meta: None, extra })
                if extra.is_empty() =>
            {
                out.push_str(r#"{"type":"text","text":"#);
                write_string(&mut out, text);
                out.push('}');
            }
            other => out.push_str(&serde_json::to_string(other)?),
        }
    }
    out.push(']');
    if let Some(structured) = structured_content {
        out.extend([r#","structuredContent":"#, structured.as_str()]);
    }
    if let Some(is_error) = is_error {
        out.push_str(if *is_error { r#","isError":true"# } else { r#","isError":false"# });
    }
    out.push('}');
    Ok(out)
}

/// About how long `text` is as a JSON string. A long one is counted, since a buffer that is too
/// small is copied whole, and one that is too large cannot take the place of a freed one.
fn escaped_len(text: &str) -> usize {
    if text.len() <= SHORT_TEXT {
        return text.len() + text.len() / 4;
    }
    let needs_escape = |byte: &u8| u8::from(*byte < b' ' || *byte == b'"' || *byte == b'\\');
    // The count for 128 bytes fits in a `u8`, and the compiler adds many of those at a time.
    let counts =
        text.as_bytes().chunks(128).map(|chunk| chunk.iter().map(needs_escape).sum::<u8>());
    text.len() + counts.map(usize::from).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_text_takes_no_more_room_than_it_needs() {
        for line in ["plain words, ", "{\"a\":\"b\\\\c\"}\n", "\"", "é😀"] {
            let result = CallToolResult::new([Content::text(line.repeat(10_000))]);
            let text = encode_tool_result(&result).unwrap();
            assert!(text.capacity() - text.len() <= ROOM + BLOCK, "{line}");
        }
    }

    #[test]
    fn gives_the_text_that_serde_gives() {
        let every_escape: String = ('\0'..='\u{a0}').chain(['\u{2028}', '😀']).collect();
        let noted = TextContent::new("noted").meta("key", 1).into();
        let blocks = [Content::text(every_escape), Content::image([1], "image/png"), noted];
        for count in 0..=blocks.len() {
            let plain = CallToolResult::new(&blocks[..count]);
            for result in [
                plain.clone().is_error(true),
                plain.clone().is_error(false).structured_content(json!({ "a": [null] })),
                plain.clone().structured_content(json!(null)),
                plain.clone().meta("key", "value"),
                plain,
            ] {
                assert_eq!(
                    encode_tool_result(&result).unwrap(),
                    serde_json::to_string(&result).unwrap()
                );
            }
        }
    }
}
