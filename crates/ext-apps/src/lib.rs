// Always in the docs, but a doctest only with the features that its example needs.
#![cfg_attr(any(not(doctest), all(feature = "client", feature = "server")), doc = include_str!("../README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "client")]
mod client;
mod policy;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod view;
mod wire;

#[cfg(feature = "client")]
pub use client::{AppsClient, LoadedView};
pub use policy::{Csp, Permission, ViewMeta};
#[cfg(feature = "server")]
pub use server::{Apps, WithText, shows_views};
#[cfg(feature = "server")]
pub use view::View;
pub use wire::{Audience, ID, MIME_TYPE, ToolUi};
