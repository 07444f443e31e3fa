//! The allowlists, and the check of one request against them.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderValue, Request, Response, StatusCode, Uri};

use crate::pattern::Pattern;

const LOOPBACK: [&str; 3] = ["127.0.0.1:*", "localhost:*", "[::1]:*"];

/// Refuses requests for a `Host`, or from an `Origin`, that is not on its lists.
///
/// Loopback names are always on both. The guard looks at the request, never at the address that
/// the server is bound to. It is also a tower layer.
#[derive(Debug, Clone)]
pub struct Guard(Option<Arc<Lists>>);

#[derive(Debug, Default)]
struct Lists {
    hosts: Vec<Pattern>,
    origins: Vec<Pattern>,
    /// The origins that were named one by one, whose pages may read the answers.
    readers: Vec<Pattern>,
}

/// Adds to a guard's lists.
#[derive(Debug)]
pub struct GuardBuilder {
    lists: Lists,
    faults: Vec<String>,
}

/// Settings that a service cannot be guarded with, one on each line.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct GuardError(Vec<String>);

/// Why a request was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Its `Host` is missing, repeated or not allowed.
    #[error(
        "Invalid Host header. This server's host allowlist does not have that host; its operator \
         can add it with `public_url` or `allow_host`."
    )]
    Host,
    /// Its `Origin` is not allowed.
    #[error(
        "Invalid Origin header. This server's origin allowlist does not have that origin; its \
         operator can add it with `allow_origin`."
    )]
    Origin,
}

impl Guard {
    /// Starts from the lists that allow only loopback names.
    pub fn builder() -> GuardBuilder {
        let empty = GuardBuilder { lists: Lists::default(), faults: Vec::new() };
        LOOPBACK.iter().fold(empty, |builder, host| {
            builder
                .allow_host(host)
                .admit_origin(&format!("http://{host}"))
                .admit_origin(&format!("https://{host}"))
        })
    }

    /// A guard that lets everything through. Any web page can then call a server that the
    /// visitor's machine can reach.
    pub fn dangerously_disabled() -> Self {
        Self(None)
    }

    /// Checks `request`, and logs a refusal with the setting that would allow it.
    pub fn check<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        let Some(lists) = &self.0 else { return Ok(()) };
        let texts = |name| {
            let values = request.headers().get_all(name).into_iter();
            values.map(|value| value.to_str().unwrap_or_default())
        };
        // First, since a bad origin must get 403 even if the host is bad too.
        if let Some(origin) = texts(ORIGIN).find(|text| !Pattern::any_allows(&lists.origins, text))
        {
            tracing::warn!("Invalid Origin header: {origin:?}. To allow it, set `allow_origin`.");
            return Err(Refusal::Origin);
        }
        // HTTP/2 has the authority in the URI, and may have a Host header too.
        let authority = request.uri().authority().map(http::uri::Authority::as_str);
        let mut hosts = authority.into_iter().chain(texts(HOST));
        let first = hosts.next().unwrap_or_default();
        let mut hosts = [first].into_iter().chain(hosts);
        if let Some(host) = hosts.find(|host| !Pattern::any_allows(&lists.hosts, host)) {
            tracing::warn!(
                "Invalid Host header: {host:?}. To allow it, set `public_url` or `allow_host`."
            );
            return Err(Refusal::Host);
        }
        Ok(())
    }

    /// Whether a page at `origin` should get CORS headers: only if
    /// [`allow_origin`](GuardBuilder::allow_origin) named it. Else any page that is served on this
    /// machine could call a local server.
    pub fn shares_with(&self, origin: &HeaderValue) -> bool {
        let origin = origin.to_str().unwrap_or_default();
        self.0.as_ref().is_none_or(|lists| Pattern::any_allows(&lists.readers, origin))
    }
}

impl FromIterator<String> for GuardError {
    fn from_iter<I: IntoIterator<Item = String>>(faults: I) -> Self {
        Self(faults.into_iter().collect())
    }
}

impl std::fmt::Debug for GuardError {
    // A `main` that returns this prints it with `Debug`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Default for Guard {
    fn default() -> Self {
        Self(Some(Arc::new(Self::builder().lists)))
    }
}

impl GuardBuilder {
    /// Allows a `Host`. An entry is exact: `mcp.example.com` matches no port, and
    /// `mcp.example.com:*` any port or none.
    #[must_use]
    pub fn allow_host(mut self, entry: &str) -> Self {
        match Pattern::host(entry) {
            Some(pattern) => self.lists.hosts.push(pattern),
            None => self.faults.push(format!(
                "`allow_host` cannot use {entry:?}: write a host with no scheme or path, such as \
                 \"mcp.example.com\" or \"mcp.example.com:*\""
            )),
        }
        self
    }

    /// Allows an `Origin`, such as `https://app.example.com` or `https://app.example.com:*`.
    #[must_use]
    pub fn allow_origin(mut self, entry: &str) -> Self {
        self.lists.readers.extend(Pattern::origin(entry));
        self.admit_origin(entry)
    }

    fn admit_origin(mut self, entry: &str) -> Self {
        match Pattern::origin(entry) {
            Some(pattern) => self.lists.origins.push(pattern),
            None => self.faults.push(format!(
                "`allow_origin` cannot use {entry:?}: write a scheme and a host with no path, such \
                 as \"https://app.example.com\""
            )),
        }
        self
    }

    /// Allows the host and the origin of the URL at which clients reach this server.
    #[must_use]
    pub fn public_url(mut self, url: &str) -> Self {
        let uri = url.parse::<Uri>().unwrap_or_default();
        let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.host()) else {
            self.faults.push(format!(
                "`public_url` cannot use {url:?}: write the whole URL, such as \
                 \"https://mcp.example.com/mcp\""
            ));
            return self;
        };
        let usual_port = if scheme == "https" { 443 } else { 80 };
        let port = uri.port_u16().unwrap_or(usual_port);
        // Clients leave the usual port out, and some proxies put it in.
        let forms = [Some(format!("{host}:{port}")), (port == usual_port).then(|| host.to_owned())];
        forms.into_iter().flatten().fold(self, |builder, authority| {
            builder.allow_host(&authority).admit_origin(&format!("{scheme}://{authority}"))
        })
    }

    /// Makes the guard, or lists every entry that cannot be used.
    pub fn build(self) -> Result<Guard, GuardError> {
        if self.faults.is_empty() {
            Ok(Guard(Some(Arc::new(self.lists))))
        } else {
            Err(GuardError(self.faults))
        }
    }
}

impl Refusal {
    /// 421 for a host, 403 for an origin.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Host => StatusCode::MISDIRECTED_REQUEST,
            Self::Origin => StatusCode::FORBIDDEN,
        }
    }

    /// The response. Its body is a JSON-RPC error, so that any MCP client shows the cause.
    pub fn into_response<B: From<String>>(self) -> Response<B> {
        let body = format!(r#"{{"jsonrpc":"2.0","error":{{"code":-32600,"message":"{self}"}}}}"#);
        let mut response = Response::new(body.into());
        *response.status_mut() = self.status();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
