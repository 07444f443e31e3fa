//! The settings of the HTTP service.

use std::sync::Arc;
use std::time::Duration;

use compere_security::{Gate, Guard, GuardBuilder, GuardError, IntoGate};
use compere_server::Server;

use crate::HttpService;
use crate::background::Background;
use crate::old_sse::OldStreams;
use crate::replay::Replay;
use crate::request::Accepts;
use crate::service::Shared;

/// Makes an [`HttpService`] with settings of its own.
///
/// ```
/// # let server = compere_server::Server::builder("demo", "1").build()?;
/// let service = compere_http_server::HttpService::builder(server)
///     .public_url("https://mcp.example.com/mcp")
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct HttpBuilder {
    server: Server,
    guard: Option<GuardBuilder>,
    public_url: Option<String>,
    protection: Option<Box<dyn IntoGate>>,
    settings: Settings,
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) is_sessionless: bool,
    pub(crate) is_json_only: bool,
    pub(crate) has_old_sse: bool,
    pub(crate) keep_alive: Duration,
    pub(crate) body_timeout: Duration,
    pub(crate) detached_call_timeout: Duration,
    pub(crate) max_background_calls: usize,
    pub(crate) max_replay_size: usize,
}

impl Settings {
    /// Whether anything can be sent before a call's response.
    pub(crate) fn may_stream(&self, accepts: Accepts) -> bool {
        accepts.events && !self.is_json_only
    }
}

impl HttpBuilder {
    pub(crate) fn new(server: Server) -> Self {
        let settings = Settings {
            is_sessionless: false,
            is_json_only: false,
            has_old_sse: false,
            keep_alive: Duration::from_secs(15),
            body_timeout: Duration::from_secs(30),
            detached_call_timeout: Duration::from_secs(60 * 60),
            max_background_calls: 20_000,
            max_replay_size: 64 << 20,
        };
        Self { server, guard: Some(Guard::builder()), public_url: None, protection: None, settings }
    }

    /// Says at which URL clients reach this server, and so allows its host and origin. On a
    /// protected server it is also the OAuth resource, for which tokens must be issued.
    #[must_use]
    pub fn public_url(self, url: &str) -> Self {
        Self {
            guard: self.guard.map(|guard| guard.public_url(url)),
            public_url: Some(url.into()),
            ..self
        }
    }

    /// Serves only callers whose access token passes `protection`. That is a verifier of
    /// `compere-auth`, such as `Jwt`, or a `Protection::builder` with more settings.
    #[must_use]
    pub fn protect(self, protection: impl IntoGate) -> Self {
        Self { protection: Some(Box::new(protection)), ..self }
    }

    /// Allows a `Host`. `mcp.example.com` matches no port, and `mcp.example.com:*` any port.
    #[must_use]
    pub fn allow_host(self, host: &str) -> Self {
        Self { guard: self.guard.map(|guard| guard.allow_host(host)), ..self }
    }

    /// Allows requests from web pages at `origin`, such as `https://app.example.com`, and gives
    /// them the CORS headers that browsers need.
    #[must_use]
    pub fn allow_origin(self, origin: &str) -> Self {
        Self { guard: self.guard.map(|guard| guard.allow_origin(origin)), ..self }
    }

    /// Checks neither `Host` nor `Origin`. Any web page can then call this server from a browser
    /// that can reach it.
    #[must_use]
    pub fn dangerously_allow_any_host(self) -> Self {
        Self { guard: None, ..self }
    }

    /// Keeps no legacy sessions. Legacy clients then get no questions, logs or changes.
    #[must_use]
    pub fn sessionless(mut self) -> Self {
        self.settings.is_sessionless = true;
        self
    }

    /// Answers each call with one JSON body. Progress and logs are then dropped, and legacy clients
    /// cannot be asked. Streams of changes are still streams.
    #[must_use]
    pub fn json_only(mut self) -> Self {
        self.settings.is_json_only = true;
        self
    }

    /// Also speaks the deprecated HTTP+SSE transport of 2024-11-05, at the same URL.
    #[must_use]
    pub fn old_sse(mut self) -> Self {
        self.settings.has_old_sse = true;
        self
    }

    /// Sets how long a stream may be quiet before a comment is sent, so that proxies keep it open.
    /// The default is 15 seconds.
    #[must_use]
    pub fn keep_alive(mut self, interval: Duration) -> Self {
        self.settings.keep_alive = interval.max(Duration::from_millis(1));
        self
    }

    /// Sets how long a request's body may stall. The default is 30 seconds.
    #[must_use]
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.settings.body_timeout = timeout;
        self
    }

    /// Sets how long a legacy call goes on after its client disconnects. The default is one hour.
    #[must_use]
    pub fn detached_call_timeout(mut self, timeout: Duration) -> Self {
        self.settings.detached_call_timeout = timeout;
        self
    }

    /// Sets how many legacy calls and streams may be able to outlive their connection. Past that,
    /// they end with it. The default is 20,000.
    #[must_use]
    pub fn max_background_calls(mut self, count: usize) -> Self {
        self.settings.max_background_calls = count;
        self
    }

    /// Sets the bytes of finished legacy streams that are kept, for five minutes at most, for
    /// clients to resume. The default is 64 MiB.
    #[must_use]
    pub fn max_replay_size(mut self, bytes: usize) -> Self {
        self.settings.max_replay_size = bytes;
        self
    }

    /// Makes the service.
    ///
    /// # Errors
    /// Lists every host, origin, URL or setting of the protection that cannot be used.
    pub fn build(mut self) -> Result<HttpService, GuardError> {
        let guard = self.guard.take().map(GuardBuilder::build).transpose();
        let gate = self.protection.take().map(|it| it.into_gate(self.public_url.as_deref()));
        match (guard, gate.transpose()) {
            (Ok(guard), Ok(gate)) => {
                Ok(self.finish(guard.unwrap_or_else(Guard::dangerously_disabled), gate))
            }
            (guard, gate) => Err(guard
                .err()
                .map(|error| error.to_string())
                .into_iter()
                .chain(gate.err())
                .collect()),
        }
    }

    pub(crate) fn finish(self, guard: Guard, gate: Option<Box<dyn Gate>>) -> HttpService {
        let Self { server, settings, .. } = self;
        HttpService(Arc::new(Shared {
            background: Background::new(settings.max_background_calls),
            replay: Replay::new(settings.max_replay_size),
            old_streams: OldStreams::default(),
            is_stopping: false.into(),
            is_draining: false.into(),
            server,
            guard,
            gate,
            settings,
        }))
    }
}
