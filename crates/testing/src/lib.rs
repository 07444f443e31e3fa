#![doc = include_str!("../README.md")]

mod client;
mod revisions;
mod script;

pub use client::{TestClient, connect};
pub use compere_types::{ProtocolVersion, Versions};
pub use revisions::{every_revision, for_revisions};
pub use script::Script;
