#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod adapter;
mod ask;
pub mod backend;
mod builder;
mod call;
mod catalog;
mod detach;
mod dispatch;
mod extension;
mod fleet;
mod handler;
mod hub;
mod items;
mod middleware;
mod outbox;
mod project;
mod reply;
mod route;
mod server;
mod settings;

pub use ask::{Answers, Ask, FlowId, Form, Question, Resolved};
pub use backend::{SpentFlows, StoreError};
pub use builder::{BuildError, ServerBuilder};
pub use call::Call;
#[cfg(feature = "macros")]
pub use compere_macros::{prompt, resource, tool};
pub use compere_schema::{JsonSchema, schemars};
pub use compere_seal as seal;
pub use compere_transport::BoxFuture;
pub use compere_types as types;
pub use detach::Detached;
pub use extension::Extension;
pub use fleet::Fleet;
pub use handler::{
    Amount, Args, Blocking, Body, Cancellation, FromCall, Handler, HandlerError, Json, Log, Needs,
    Output, Param, Progress, Resolving, State, Step, ToolError, blocking,
};
#[cfg(feature = "directory")]
pub use items::Directory;
pub use items::{IntoItem, Partial, Prompt, Resource, Tool};
pub use middleware::{FromFn, Middleware, Next, from_fn};
pub use reply::{Page, Reply};
pub use server::Server;

/// What the macros' output needs. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use serde;

    pub const fn extractor<T: crate::FromCall>() {}
    pub const fn argument<T: Argument>() {}

    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be an argument",
        label = "this type is read from the caller's JSON",
        note = "give it `#[derive(Deserialize, JsonSchema)]`, with the `JsonSchema` that this SDK \
                re-exports. The derive needs the `schemars` beside it imported too",
        note = "if it is an extractor of your own, mark the parameter `#[extract]`"
    )]
    pub trait Argument {}

    #[diagnostic::do_not_recommend]
    impl<T: serde::de::DeserializeOwned + crate::JsonSchema> Argument for T {}
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
