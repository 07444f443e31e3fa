//! What a server puts up with from a client that is slightly wrong, where the meaning is certain.

use compere_types::RawJson;
use compere_types::jsonrpc::Request;
use compere_types::methods::{Initialize, Method};
use serde_json::Value;

/// The revision in a version header. A host that sets the header twice has it joined as `A, A`.
pub(super) fn single_version(header: &str) -> &str {
    match header.split_once(',') {
        Some((first, rest)) if rest.split(',').all(|other| other.trim() == first.trim()) => {
            first.trim()
        }
        _ => header,
    }
}

/// Whether `cursor` stands for the first page. This server never gives an empty one.
pub(super) fn is_no_cursor(cursor: &RawJson) -> bool {
    cursor.as_str() == "\"\""
}

/// PHP has one type for lists and maps, and so writes `[]` for `{}`.
pub(crate) fn restore_empty_objects(request: &mut Request) {
    let is_handshake = request.method() == Initialize::NAME;
    let fields = &mut request.params.fields;
    if fields.get("arguments").is_some_and(RawJson::is_empty_array) {
        fields.insert("arguments", RawJson::empty_object());
    }
    if is_handshake && let Ok(Some(mut capabilities)) = fields.decode_key("capabilities") {
        // Deeper down, the settings of an extension may have real lists.
        if restore(&mut capabilities, 2) {
            fields.insert("capabilities", capabilities);
        }
    }
}

/// Says whether it has changed anything, in `value` or `depth` levels below it.
fn restore(value: &mut Value, depth: usize) -> bool {
    let mut has_changed = false;
    match value {
        Value::Array(items) if items.is_empty() => {
            *value = Value::Object(Default::default());
            has_changed = true;
        }
        Value::Object(members) if depth > 0 => {
            for member in members.values_mut() {
                has_changed |= restore(member, depth - 1);
            }
        }
        _ => {}
    }
    has_changed
}
