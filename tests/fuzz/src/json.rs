//! Envelopes, and the schemas and values that peers send.

use compere_schema::{Formats, Validator, canonical, convert};
use compere_transport::single_line;
use compere_types::headers::MirroredParam;
use compere_types::jsonrpc::{Limits, Message, Outline, Packet};
use compere_types::{JsonObject, RawJson, read_untrusted};
use serde::de::IgnoredAny;
use serde_json::Value;

/// Whatever is read can be written, and reads the same again. So can each refusal.
pub(crate) fn envelope(input: &[u8]) {
    let limits = Limits::default();
    let parse = |bytes: &[u8]| Packet::parse(bytes.to_vec().into(), &limits).into_messages();
    for bytes in crate::lines(input).chain([input]) {
        for read in parse(bytes) {
            let refusal =
                |it: compere_types::jsonrpc::Malformed| it.into_response().map(Into::into);
            let Some(message): Option<Message> = read.map_or_else(refusal, Some) else { continue };
            let text = message.encode();
            let again: Vec<_> = parse(text.as_bytes()).map(|it| it.unwrap().encode()).collect();
            assert_eq!(again, std::slice::from_ref(&text));
            let line = single_line(text);
            assert!(!line.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']));
            serde_json::from_str::<IgnoredAny>(&line).unwrap();
        }
        let mut outline = Outline::default();
        bytes.chunks(3).for_each(|chunk| outline.feed(chunk));
        let whole = Outline::of(bytes).refuse(limits.too_large());
        assert_eq!(outline.refuse(limits.too_large()), whole);
    }
}

/// Every line is tried as a schema, on every line as a value.
pub(crate) fn schemas(input: &[u8]) {
    let read = |line| read_untrusted::<Value>(line).ok();
    let values: Vec<_> = crate::lines(input).filter_map(read).take(6).collect();
    for value in &values {
        assert_eq!(canonical(&format!("{value:#}")), canonical(&value.to_string()));
    }
    for schema in values.iter().filter_map(Value::as_object) {
        let mirrored = MirroredParam::all_in(schema).unwrap_or_default();
        let Ok(validator) = Validator::new(JsonObject::clone(schema), Formats::Ignore) else {
            continue;
        };
        for value in &values {
            let json = RawJson::from(value);
            assert_eq!(validator.check(&json).is_ok(), validator.is_valid(&json));
            convert(schema, &mut value.clone());
            for param in &mirrored {
                assert!(param.agrees(param.expected(&json).as_deref(), &json));
            }
        }
    }
}
