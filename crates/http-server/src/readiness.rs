//! The check by which a load balancer learns whether to send this replica requests.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use compere_types::RawObject;
use http::{Request, StatusCode};
use serde_json::Value;
use tower_service::Service;

use crate::HttpService;
use crate::respond::{Response, json};

/// A tower service that answers 200, or 503 once its server has started to shut down.
///
/// It stays 200 while a fleet's backend is down or faulty, and says so in its body: that befalls every
/// replica at once, and they can all still serve the calls that do not need the backend.
#[derive(Debug, Clone)]
pub struct Readiness(HttpService);

/// A member that the author adds to the check's body.
pub(crate) struct Detail {
    pub(crate) name: &'static str,
    pub(crate) value: Box<dyn Fn() -> Value + Send + Sync>,
}

impl std::fmt::Debug for Detail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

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
        let problems = shared.endpoint.backend_problems();
        let backend = match shared.endpoint.is_backend_up() {
            None => "none",
            Some(true) if !problems.is_empty() => "faulty",
            Some(true) => "up",
            Some(false) => "down",
        };
        let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        let mut body = RawObject::default();
        body.insert("ready", Value::from(is_ready));
        body.insert("backend", backend);
        if !problems.is_empty() {
            body.insert("problems", Value::from(problems));
        }
        for Detail { name, value } in &shared.settings.readiness_details {
            body.insert(*name, value());
        }
        json(status, body.to_json().to_string())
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
