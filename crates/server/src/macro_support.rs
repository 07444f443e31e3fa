//! What the code that the macros write depends on.

use std::marker::PhantomData;

pub use compere_schema::__private::{NotWrapped, Parameter, Sent};
pub use serde;
use serde::de::DeserializeOwned;

pub use crate::core::{Amend, ErrorType, PlainArgs};
use crate::{ExplainError, FromCall, JsonSchema};

/// Compiles if `T` is an extractor.
pub const fn extractor<T: FromCall>() {}

/// Compiles if `T` can be an argument.
pub const fn argument<T: Argument>() {}

/// A type that a caller can send.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument",
    label = "this type is read from the caller's JSON",
    note = "for a type of `chrono`, `time`, `jiff`, `uuid`, `url`, `rust_decimal` or `bigdecimal`, \
            turn on this SDK's feature of that name",
    note = "give a type of your own `#[derive(Deserialize, JsonSchema)]`, with the `JsonSchema` that \
            this SDK re-exports. The derive needs the `schemars` beside it imported too",
    note = "if it is an extractor of your own, mark the parameter `#[extract]`"
)]
pub trait Argument {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {}

/// Gives `future` back. If that is not `Send`, the error is here, and the compiler names the value
/// that is held across an `.await`. The handler around this then still counts as one.
pub fn must_be_send<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send {
    future
}

/// Has the constant `ERROR_TYPE`, for a handler that returns `T`. An inherent constant, which only a
/// `Result` with an [`ExplainError`] has, takes the place of the trait's.
pub struct Returns<T>(PhantomData<T>);

/// The answer for most types.
pub trait NoErrorType {
    /// They have none.
    const ERROR_TYPE: Option<ErrorType> = None;
}

impl<T> NoErrorType for Returns<T> {}

impl<T, E: ExplainError> Returns<Result<T, E>> {
    /// The type `E`.
    pub const ERROR_TYPE: Option<ErrorType> = Some(ErrorType::of::<E>());
}
