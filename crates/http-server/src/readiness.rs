//! The check by which a load balancer learns whether to send this replica requests.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use http::{Request, StatusCode};
use tower_service::Service;

use crate::HttpService;
use crate::respond::{Response, json};

/// A tower service that answers 200, or 503 once its server has started to shut down.
///
/// It stays 200 while a fleet's backend is down, and says so in its body: that befalls every
/// replica at once, and they can all still serve the calls that do not need the backend.
#[derive(Debug, Clone)]
pub struct Readiness(HttpService);

impl HttpService {
    /// The readiness check, to mount at a path of its own. A `Listener` has it at `/ready`.
    pub fn readiness(&self) -> Readiness {
        Readiness(self.clone())
    }
}

impl Readiness {
    pub(crate) fn answer(&self) -> Response {
        let shared = &self.0.0;
        let is_ready = !shared.is_stopping.load(Ordering::Relaxed);
        let backend = match shared.endpoint.is_backend_up() {
            None => "none",
            Some(true) => "up",
            Some(false) => "down",
        };
        let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        json(status, format!(r#"{{"ready":{is_ready},"backend":"{backend}"}}"#))
    }
}

impl<B> Service<Request<B>> for Readiness {
    type Response = Response;
    type Error = Infallible;
    type Future = Ready<Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        ready(Ok(self.answer()))
    }
}
