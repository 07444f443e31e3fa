//! The messages of the Model Context Protocol, for every revision from 2024-11-05 to 2026-07-28.
//!
//! ```
//! use compere_types::{CallToolResult, Content};
//!
//! let wire = r#"{"content":[{"type":"text","text":"Rain."},{"type":"smell"}],"x-trace":7}"#;
//! let result: CallToolResult = serde_json::from_str(wire)?;
//! assert_eq!(result.text(), "Rain.");
//! assert!(matches!(result.content[1], Content::Other(_)));
//! assert_eq!(serde_json::to_string(&result)?, wire);
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! One set of types serves all revisions: a field that only some have is optional. Each struct
//! keeps the fields that it does not know in `extra`, so a message survives a round trip.

#[macro_use]
mod wire;

mod capabilities;
mod completion;
mod content;
mod elicitation;
mod error;
mod extension;
pub mod headers;
mod input;
pub mod jsonrpc;
mod lifecycle;
pub mod meta;
pub mod methods;
mod notification;
mod principal;
mod prompt;
mod raw;
mod resource;
mod sampling;
mod subscription;
mod tool;
mod tool_text;
mod uri_template;
mod version;

pub use capabilities::*;
pub use completion::*;
pub use content::*;
pub use elicitation::*;
pub use error::*;
pub use extension::*;
pub use input::*;
pub use jsonrpc::RequestId;
pub use lifecycle::*;
pub use notification::*;
pub use principal::*;
pub use prompt::*;
pub use raw::*;
pub use resource::*;
pub use sampling::*;
pub use subscription::*;
pub use tool::*;
pub use uri_template::*;
pub use version::*;

/// A JSON object.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// The start of a peer's text, short enough to quote in an error or a log.
pub fn excerpt(text: &str) -> std::borrow::Cow<'_, str> {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
