//! The Apps extension of MCP: a tool whose result a host shows in an HTML view.
//!
//! ```
//! # #[cfg(all(feature = "client", feature = "server"))]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use compere_client::Client;
//! use compere_ext_apps::{Apps, AppsClient, LoadedView, ToolUi, View};
//! use compere_server::{Server, Tool};
//!
//! let apps = Apps::new()
//!     .view(View::new("ui://clock/face", "clock", "<!doctype html><title>Clock</title>"))
//!     .tool(Tool::new("time", || async { "Noon." }), "ui://clock/face");
//! let server = Server::builder("clock", "1.0").extension(apps).build()?;
//! let client = Client::builder("host", "1.0").extension(AppsClient::new()).connect(server).await?;
//!
//! let uri = ToolUi::of(&client.list_tools().await?[0]).resource_uri.ok_or("no view")?;
//! assert!(LoadedView::read(&client, &uri).await?.html.contains("Clock"));
//! # Ok(())
//! # }
//! # #[cfg(not(all(feature = "client", feature = "server")))]
//! # fn main() {}
//! ```
//!
//! Each role is behind the feature of its name. With neither, this has only the metadata. What a
//! view and its host say to each other stays in the browser, and is not part of this crate.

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
