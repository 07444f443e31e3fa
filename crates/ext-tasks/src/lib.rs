// Always in the docs, but a doctest only with the features that its example needs.
#![cfg_attr(any(not(doctest), all(feature = "client", feature = "server")), doc = include_str!("../README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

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
