#![doc = include_str!("../README.md")]

mod audit;
mod filter;

pub use audit::Audit;
pub use filter::{GlobError, ToolFilter};
