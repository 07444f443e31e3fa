//! The extension API and the three official extensions, through their public API.

mod api;
mod apps;
mod skills;
mod support;
mod tasks;
