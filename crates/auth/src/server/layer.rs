//! The protection as a tower layer.

use std::task::{Context, Poll};

use compere_security::Gate;
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use super::Protection;
use crate::BoxFuture;

/// A service behind a [`Protection`].
#[derive(Debug, Clone)]
pub struct Protected<S> {
    protection: Protection,
    inner: S,
}

impl<S> Layer<S> for Protection {
    type Service = Protected<S>;

    fn layer(&self, inner: S) -> Protected<S> {
        Protected { protection: self.clone(), inner }
    }
}

impl<S, In, Out> Service<Request<In>> for Protected<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: From<String>,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Out>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The one that was found ready must take the request, so the clone stays behind.
        let spare = self.inner.clone();
        let mut ready = std::mem::replace(&mut self.inner, spare);
        let (protection, (mut parts, body)) = (self.protection.clone(), request.into_parts());
        Box::pin(async move {
            if let Some(answer) = protection.intercept(&mut parts).await {
                return Ok(answer.map(Into::into));
            }
            let mut response = ready.call(Request::from_parts(parts, body)).await?;
            protection.amend(response.headers_mut());
            Ok(response)
        })
    }
}
