//! The fields of a session's stored row. What an earlier release stored must load in every later one.

use std::collections::BTreeMap;

use compere_types::Principal;

use crate::core::{Core, hex};
use crate::legacy::handshake::Handshake;
use crate::legacy::state::Edit;

pub(super) const OWNER: &str = "owner";
const HANDSHAKE: &str = "handshake";
const LOG_LEVEL: &str = "log-level";
/// Followed by the URI.
const SUBSCRIPTION: &str = "subscription ";

/// The row's format version, and a digest that keeps the principal's id out of the store.
pub(super) fn owner(principal: Option<&Principal>) -> String {
    let id = principal.map(|principal| principal.id().as_bytes());
    format!("1 {}", hex(&compere_seal::digest(id.as_slice())))
}

/// The field that `edit` sets, and its value. With no value, the field is removed.
pub(super) fn encode(edit: &Edit, core: &Core) -> (String, Option<String>) {
    match edit {
        Edit::Handshake(handshake) => {
            (HANDSHAKE.to_owned(), Some(handshake.clone().without_usual_lists(core).encode()))
        }
        Edit::LogLevel(level) => (LOG_LEVEL.to_owned(), Some(serde_json::json!(level).to_string())),
        Edit::Subscribe(uri) => ([SUBSCRIPTION, uri].concat(), Some(String::new())),
        Edit::Unsubscribe(uri) => ([SUBSCRIPTION, uri].concat(), None),
    }
}

/// The edit that a field stands for, unless this release does not know the field.
pub(in crate::legacy) fn decode(field: &str, value: Option<&str>, core: &Core) -> Option<Edit> {
    match field {
        HANDSHAKE => Some(Edit::Handshake(Handshake::decode(value?)?.with_usual_lists(core))),
        LOG_LEVEL => Some(Edit::LogLevel(serde_json::from_str(value?).ok()?)),
        _ => {
            let uri = field.strip_prefix(SUBSCRIPTION)?.to_owned();
            Some(if value.is_some() { Edit::Subscribe(uri) } else { Edit::Unsubscribe(uri) })
        }
    }
}

/// The edits that make up a row. The order of the names puts the handshake before the log level.
pub(super) fn decode_row(row: &BTreeMap<String, String>, core: &Core) -> Vec<Edit> {
    row.iter().filter_map(|(field, value)| decode(field, Some(value), core)).collect()
}
