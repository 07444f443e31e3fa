#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod backend;
mod background;
mod builder;
mod changes;
mod core;
mod endpoint;
mod fleet;
mod legacy;
mod pipe;
mod server;
mod settings;

#[cfg(feature = "macros")]
pub use compere_macros::{prompt, resource, tool};
pub use compere_schema::{JsonSchema, schemars};
pub use compere_seal as seal;
pub use compere_transport::BoxFuture;
pub use compere_types as types;

pub use self::background::Shutdown;
pub use self::builder::ServerBuilder;
#[cfg(feature = "directory")]
pub use self::core::Directory;
pub use self::core::{
    Amount, Answers, Args, Ask, Blocking, Budget, BuildError, Call, Cancellation, Charge, Detached,
    Event, Executing, Extension, FlowId, Form, FromCall, FromFn, Handler, HandlerError, IntoItem,
    Json, Log, Middleware, Needs, Next, Output, OverBudget, Page, Param, Partial, Progress, Prompt,
    Question, Reply, RequestContext, Resolved, Resolving, Resource, RoundSealer, SessionId, Source,
    SpentFlows, Standing, State, Step, StoreError, Subscription, Tool, ToolError, blocking,
    from_fn,
};
pub use self::endpoint::{Connection, Endpoint, EndpointBuilder, Events, Refused, RefusedKind};
pub use self::fleet::Fleet;
pub use self::legacy::{SessionHandle, StreamItem};
pub use self::server::Server;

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
