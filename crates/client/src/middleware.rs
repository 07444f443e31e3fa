//! Tower layers around the requests that a client sends.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use compere_transport::BoxFuture;
use compere_types::jsonrpc::{Notification, Params};
use compere_types::{RawJson, methods};
use tower_layer::Layer;
use tower_service::Service;

use crate::options::Options;
use crate::send::Sending;
use crate::{Client, Error};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Answer = BoxFuture<'static, Result<RawJson, Error>>;
/// A layer whose type is forgotten.
pub(crate) type BoxedLayer = Box<dyn FnOnce(Next) -> Next + Send>;

/// One request on its way out. Each round of a call and each page of a list is one.
///
/// Its id and the protocol's own `_meta` keys are added after the layers.
#[derive(Clone)]
pub struct Outgoing {
    /// The parameters, for a layer to read or change.
    pub params: Params,
    pub(crate) client: Client,
    pub(crate) method: Cow<'static, str>,
    pub(crate) sending: Sending,
    pub(crate) options: Options,
}

impl Outgoing {
    /// The method, such as `tools/call`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The name of the tool or prompt, or the URI of the resource, for a method that has one.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.params.fields.get_str(self.sending.name_param.or(methods::name_param(&self.method))?)
    }

    /// Whether this calls a tool that is not in the server's list, as when a model makes a name up.
    pub fn is_unlisted_tool(&self) -> bool {
        self.sending.is_unlisted_tool
    }

    /// Whether the client has seen that an earlier result is out of date, so that a layer must not
    /// answer with one that it has kept.
    pub fn wants_fresh(&self) -> bool {
        self.options.wants_fresh
    }

    /// The client that sends it. A layer must not keep this, or the client would never close.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Has `tap` see each notification that belongs to this request, before the layers outside and
    /// the caller do. It may change one, or drop it.
    pub fn tap(
        &mut self,
        tap: impl Fn(Notification) -> Option<Notification> + Send + Sync + 'static,
    ) {
        self.options.tap(tap);
    }
}

impl fmt::Debug for Outgoing {
    // Parameters may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("method", &self.method).finish_non_exhaustive()
    }
}

/// Whatever lies further in: more layers, and at last the server. It gives the result's JSON.
#[derive(Clone)]
pub struct Next(Arc<dyn Fn(Outgoing) -> Answer + Send + Sync>);

impl Next {
    /// The layers around the wire, the first outermost. `None` if there are none.
    pub(crate) fn stack(layers: Vec<BoxedLayer>) -> Option<Self> {
        let wire = Self(Arc::new(|request: Outgoing| {
            let Outgoing { params, client, method, sending, options } = request;
            Box::pin(async move { client.send_direct(&method, &params, &sending, &options).await })
        }));
        (!layers.is_empty()).then(|| layers.into_iter().rfold(wire, |next, wrap| wrap(next)))
    }

    /// Passes `request` on.
    pub fn run(&self, request: Outgoing) -> BoxFuture<'static, Result<RawJson, Error>> {
        (self.0)(request)
    }
}

impl Service<Outgoing> for Next {
    type Response = RawJson;
    type Error = Error;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Outgoing) -> Answer {
        self.run(request)
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Next")
    }
}

/// A tower layer that fits a client: its service takes an [`Outgoing`] and gives a `RawJson`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a layer of an MCP client",
    note = "its service must be `Clone + Send + Sync`, take an `Outgoing` and give a `RawJson`",
    note = "to write one as a function, use the client's `from_fn`"
)]
pub trait Middleware: Send + 'static {
    /// Puts the layer around `next`.
    fn around(self, next: Next) -> Next;
}

impl<L, S> Middleware for L
where
    L: Layer<Next, Service = S> + Send + 'static,
    S: Service<Outgoing, Response = RawJson, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    fn around(self, next: Next) -> Next {
        erase(self.layer(next))
    }
}

fn erase<S>(service: S) -> Next
where
    S: Service<Outgoing, Response = RawJson, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    let flatten = |error: S::Error| {
        error.into().downcast().map_or_else(|other| Error::Other(other.into()), |own| *own)
    };
    Next(Arc::new(move |request| {
        let mut service = service.clone();
        Box::pin(async move {
            std::future::poll_fn(|context| service.poll_ready(context)).await.map_err(flatten)?;
            service.call(request).await.map_err(flatten)
        })
    }))
}

/// Makes a layer from an async function.
///
/// ```
/// use compere_client::{Client, Next, Outgoing, from_fn};
///
/// let builder = Client::builder("host", "1.0").layer(from_fn(|mut request: Outgoing, next: Next| {
///     request.params.meta.insert("com.example/tenant", "blue");
///     next.run(request)
/// }));
/// ```
pub fn from_fn<F, Fut>(function: F) -> FromFn<F>
where
    F: Fn(Outgoing, Next) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<RawJson, Error>> + Send + 'static,
{
    FromFn(function)
}

/// The layer that [`from_fn`] makes.
#[derive(Debug, Clone)]
pub struct FromFn<F>(F);

impl<F, Fut, S> Layer<S> for FromFn<F>
where
    F: Fn(Outgoing, Next) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<RawJson, Error>> + Send + 'static,
    S: Service<Outgoing, Response = RawJson, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        let function = self.0.clone();
        let next = erase(inner);
        Next(Arc::new(move |request| Box::pin(function(request, next.clone()))))
    }
}
