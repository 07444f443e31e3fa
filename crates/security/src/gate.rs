//! Where an HTTP service and whatever authenticates its callers meet, so that neither depends on
//! the other.

use std::fmt::Debug;

use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{HeaderMap, Response};

/// Decides who may reach a service.
pub trait Gate: Send + Sync + 'static {
    /// Answers in the service's place, or else lets `request` in, with its caller in its extensions.
    fn intercept<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Option<Response<String>>>;

    /// Changes the headers of the service's own response.
    fn amend(&self, headers: &mut HeaderMap);

    /// A path outside the service's own at which the gate tells anyone how to get in.
    fn metadata_path(&self) -> Option<&str>;
}

/// The settings of a [`Gate`], which lack only the URL of the service.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot protect a service",
    note = "pass a `Jwt`, an `Introspection`, `StaticTokens`, or `Protection::builder(verifier)` \
            without calling `build`"
)]
pub trait IntoGate: Debug + Send + Sync + 'static {
    /// Makes the gate for the service at `public_url`, or lists the faults, one on each line.
    fn into_gate(self: Box<Self>, public_url: Option<&str>) -> Result<Box<dyn Gate>, String>;
}
