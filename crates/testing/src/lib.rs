//! Tests of an MCP server, in process and on every revision.
//!
//! ```
//! use compere::{Server, tool};
//! use compere_testing::every_revision;
//!
//! /// Says hello.
//! #[tool]
//! async fn greet() -> &'static str {
//!     "Hello."
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! every_revision(async |version| {
//!     let server = Server::builder("greeter", "1.0").tool(greet).build().unwrap();
//!     let client = compere_testing::connect(server, version).await;
//!     assert_eq!(client.call_tool("greet", ()).await.unwrap().text(), "Hello.");
//! })
//! .await;
//! # }
//! ```
//!
//! These helpers panic where the rest of the SDK returns an error, since that is how a test fails.

mod client;
mod revisions;
mod script;

pub use client::{TestClient, connect};
pub use compere_types::{ProtocolVersion, Versions};
pub use revisions::{every_revision, for_revisions};
pub use script::Script;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
mod guide {}
