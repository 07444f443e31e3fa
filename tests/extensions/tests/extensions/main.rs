//! The extension API and the three official extensions, through their public API.

mod support;
mod tasks;
