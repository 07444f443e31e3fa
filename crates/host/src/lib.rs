//! For programs that use many MCP servers, or stand in front of them.
//!
//! - [`Cache`] keeps the results that a server says may be kept.
//! - [`Group`] puts many servers behind one handle, and [`Config`] reads the files that list them.
//! - [`Remote`] serves another server's tools, prompts and resources as a server's own.
//!
//! ```no_run
//! use compere_host::{Config, Group};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let group = Group::builder().config(Config::load("mcp.json")?).connect().await;
//! for tool in group.list_tools().await.items {
//!     println!("{} is from {}", tool.info.name, tool.server);
//! }
//! # Ok(())
//! # }
//! ```

mod cache;
mod config;
mod group;
mod prefix;
mod remote;
mod shared;

pub use cache::Cache;
pub use config::{Config, ConfigError};
pub use group::{Group, GroupBuilder, Listed, Listing, Problem};
pub use remote::{Remote, RemoteBuilder};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/hosts.md")]
mod guide {}
