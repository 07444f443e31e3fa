#![doc = include_str!("../README.md")]
//!
//! - [`Cache`] keeps the results that a server says may be kept.
//! - [`Group`] puts many servers behind one handle, and [`Config`] reads the files that list them.
//! - [`ModelTools`] converts tools and results for OpenAI's, Anthropic's and Gemini's APIs.
//! - [`Remote`] serves another server's tools, prompts and resources as a server's own, and
//!   [`Gateway`] those of every server in a config.

mod cache;
mod config;
mod gateway;
mod group;
mod model_tools;
mod prefix;
mod remote;
mod shared;

pub use cache::Cache;
pub use config::{Config, ConfigError, Launch, ServerEntry};
pub use gateway::Gateway;
pub use group::{Group, GroupBuilder, GroupCall, Listed, Listing, Problem};
pub use model_tools::{ModelApi, ModelCall, ModelTools};
pub use remote::{Remote, RemoteBuilder, UpstreamState};

/// Locks `mutex` even if a thread panicked while holding it. No user code runs under a lock here.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
