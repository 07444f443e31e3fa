//! The tower service, and the sorting of each request into an era.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use compere_security::{Gate, Guard};
use compere_server::{Server, adapter};
use compere_transport::BoxFuture;
use compere_types::jsonrpc::{Message, Packet};
use compere_types::methods::{Initialize, Method as _};
use compere_types::{ProtocolVersion, headers};
use http::header::{ALLOW, ORIGIN};
use http::{HeaderValue, Method, Request, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use crate::background::Background;
use crate::builder::Settings;
use crate::old_sse::OldStreams;
use crate::replay::Replay;
use crate::request::{Head, read_body};
use crate::respond::{Outcome, Refusal, Response, accepted};
use crate::{HttpBuilder, access, cors, legacy, modern, old_sse};

/// An MCP endpoint, as a tower service. It answers at whatever path it is mounted.
///
/// A [`Principal`](compere_types::Principal) that an outer layer puts in a request's extensions
/// binds that request's session and sealed state.
#[derive(Clone)]
pub struct HttpService(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) server: Server,
    pub(crate) guard: Guard,
    pub(crate) gate: Option<Box<dyn Gate>>,
    pub(crate) settings: Settings,
    pub(crate) background: Background,
    pub(crate) replay: Replay,
    pub(crate) old_streams: OldStreams,
    pub(crate) is_stopping: AtomicBool,
    pub(crate) is_draining: AtomicBool,
}

impl Shared {
    /// Refuses a new stream of changes after a drain, which it would hold up for ever.
    pub(crate) fn check_open(&self) -> Result<(), Refusal> {
        if self.is_draining.load(Ordering::SeqCst) {
            let error = compere_types::ErrorObject::internal("The server is stopping. Try again.");
            return Err(Refusal::busy(error));
        }
        Ok(())
    }
}

impl HttpService {
    /// Starts from the default settings.
    pub fn builder(server: Server) -> HttpBuilder {
        HttpBuilder::new(server)
    }

    /// The path of a protected server's OAuth metadata, which lies outside its own. An app that
    /// mounts this service must route that path to it as well.
    pub fn metadata_path(&self) -> Option<&str> {
        self.0.gate.as_ref()?.metadata_path()
    }

    /// Ends the streams that would otherwise hold a shutdown up for ever, and waits for legacy calls
    /// whose client has gone. An app with its own listener calls this when it starts to shut down.
    pub async fn drain(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
        self.0.is_draining.store(true, Ordering::SeqCst);
        self.0.server.end_streams();
        self.0.background.idle().await;
        self.0.server.flush_bus().await;
    }
}

impl<B> Service<Request<B>> for HttpService
where
    B: http_body::Body<Data: Send, Error: fmt::Display> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The metadata is for anyone, and has CORS headers of its own.
        if self.metadata_path().is_some_and(|path| path == request.uri().path()) {
            return Admitted(&self.0).call(request);
        }
        if let Err(refusal) = self.0.guard.check(&request) {
            return Box::pin(std::future::ready(Ok(refusal.into_response())));
        }
        match request.headers().get(ORIGIN) {
            Some(origin) if self.0.guard.shares_with(origin) => {
                Box::pin(cors::layer().layer(Admitted(&self.0)).call(request))
            }
            _ => Admitted(&self.0).call(request),
        }
    }
}

/// What lies behind the guard and CORS: the gate, if there is one, and then the endpoint.
struct Admitted<'a>(&'a Arc<Shared>);

impl<B> Service<Request<B>> for Admitted<'_>
where
    B: http_body::Body<Data: Send, Error: fmt::Display> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (shared, (mut parts, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            if let Some(gate) = &shared.gate
                && let Some(answer) = gate.intercept(&mut parts).await
            {
                return Ok(answer.map(Into::into));
            }
            let outcome = match parts.method {
                Method::POST => post(&shared, Head::new(parts), body).await,
                Method::GET => Box::pin(get(&shared, Head::new(parts))).await,
                Method::DELETE => Box::pin(legacy::delete(&shared, &Head::new(parts))).await,
                _ => Err(Refusal::not_allowed()),
            };
            let mut response = outcome.unwrap_or_else(Refusal::into_response);
            if response.status() == StatusCode::METHOD_NOT_ALLOWED {
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            }
            if let Some(gate) = &shared.gate {
                gate.amend(response.headers_mut());
            }
            Ok(response)
        })
    }
}

async fn get(shared: &Arc<Shared>, head: Head) -> Outcome {
    let stream = legacy::get(shared, &head).await?;
    Ok(access::until(access::expiry(&head), &shared.settings, stream))
}

async fn post(
    shared: &Arc<Shared>,
    head: Head,
    body: impl http_body::Body<Error: fmt::Display>,
) -> Outcome {
    head.check_post()?;
    let limits = shared.server.limits();
    let packet =
        Packet::parse(read_body(body, &limits, shared.settings.body_timeout).await?, &limits);
    if let Some(id) = old_sse::stream_id(shared, &head) {
        return Box::pin(old_sse::post(shared, &id, head, packet)).await;
    }
    let named = head.text(headers::PROTOCOL_VERSION)?;
    let is_legacy = |name| ProtocolVersion::named(name).is_some_and(|known| !known.is_modern());
    let header_is_modern = named.is_some_and(|name| !is_legacy(name));
    match packet {
        Packet::One(Ok(Message::Request(request))) if adapter::is_modern(&request) => {
            modern::call(shared, head, request).await
        }
        // The header on a handshake is only the client's wish.
        Packet::One(Ok(Message::Request(request))) if request.method() == Initialize::NAME => {
            Box::pin(legacy::initialize(shared, head, request)).await
        }
        Packet::One(Ok(Message::Request(request))) if header_is_modern => {
            modern::call(shared, head, request).await
        }
        Packet::One(Ok(Message::Notification(notification))) if header_is_modern => {
            modern::check_version_header(shared, &head)?;
            adapter::notify_modern(&shared.server, notification, head.envelope);
            Ok(accepted())
        }
        Packet::One(Err(malformed)) if !malformed.is_response => {
            Err(Refusal::new(StatusCode::BAD_REQUEST, malformed.error).with_id(malformed.id))
        }
        packet => {
            modern::check_version_header(shared, &head)?;
            legacy::post(shared, head, packet).await
        }
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService")
            .field("server", &self.0.server)
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
