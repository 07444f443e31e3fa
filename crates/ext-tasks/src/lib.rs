//! The Tasks extension of MCP: a tool call that outlives its request.
//!
//! ```
//! # #[cfg(all(feature = "client", feature = "server"))]
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use compere_client::Client;
//! use compere_ext_tasks::{AsTask, Tasks, TasksClient};
//! use compere_server::{Server, tool};
//!
//! /// Builds the year's report.
//! #[tool]
//! async fn report() -> &'static str {
//!     "All is well."
//! }
//!
//! let server = Server::builder("books", "1.0").extension(Tasks::new()).tool(report().task());
//! let client = Client::builder("host", "1.0").extension(TasksClient::new());
//! let client = client.connect(server.build()?).await?;
//! assert_eq!(client.call_tool("report", ()).await?.text(), "All is well.");
//! # Ok(())
//! # }
//! # #[cfg(not(all(feature = "client", feature = "server")))]
//! # fn main() {}
//! ```
//!
//! Each role is behind the feature of its name. With neither, this has only the messages.

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;
mod wire;

#[cfg(feature = "client")]
pub use client::{Launched, TaskCancelled, TaskHandle, TasksClient};
#[cfg(feature = "store-contract")]
pub use server::check_store;
#[cfg(feature = "server")]
pub use server::{AsTask, CurrentTask, MemoryStore, Stored, TaskStore, Tasks};
pub use wire::{
    CancelTask, GetTask, ID, Task, TaskChanged, TaskParams, TaskStatus, UpdateParams, UpdateTask,
};
