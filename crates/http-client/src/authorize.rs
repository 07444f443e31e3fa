//! The hook through which credentials get onto requests.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use compere_security::__private::literal_address;
use compere_transport::{BoxFuture, Error, Pause};
use reqwest::header::HeaderMap;
use reqwest::{Method, Response, Url};

use crate::endpoint::Endpoint;

/// Stands between a transport and the network, to add credentials and to meet challenges.
///
/// ```
/// use compere_http_client::reqwest::{Response, header::HeaderMap};
/// use compere_http_client::{Authorizer, HttpTransport, UnsignedRequest};
/// use compere_transport::{BoxFuture, Error};
///
/// struct KeyFromEnvironment;
///
/// impl Authorizer for KeyFromEnvironment {
///     fn send<'a>(&'a self, request: UnsignedRequest<'a>) -> BoxFuture<'a, Result<Response, Error>> {
///         let mut credentials = HeaderMap::new();
///         if let Ok(Ok(key)) = std::env::var("API_KEY").map(|key| key.parse()) {
///             credentials.insert("x-api-key", key);
///         }
///         Box::pin(async move { request.send(credentials).await })
///     }
/// }
///
/// let server = HttpTransport::new("https://mcp.example.com/mcp").auth(KeyFromEnvironment);
/// ```
pub trait Authorizer: Send + Sync + 'static {
    /// Sends `request`, again if the server asks for other credentials, and gives the last response.
    fn send<'a>(&'a self, request: UnsignedRequest<'a>) -> BoxFuture<'a, Result<Response, Error>>;
}

#[derive(Clone)]
pub(crate) struct Authorization {
    pub(crate) authorizer: Arc<dyn Authorizer>,
    pub(crate) server: Arc<Url>,
    /// Whether it is certain that no proxy is in between.
    pub(crate) is_direct: bool,
    pub(crate) is_awaited: bool,
}

impl Authorization {
    pub(crate) fn send<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        method: Method,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> BoxFuture<'a, Result<Response, Error>> {
        self.authorizer.send(UnsignedRequest {
            authorization: self,
            endpoint,
            method,
            headers,
            body,
        })
    }
}

/// A request that still lacks its credentials.
pub struct UnsignedRequest<'a> {
    authorization: &'a Authorization,
    endpoint: &'a Endpoint,
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
}

impl UnsignedRequest<'_> {
    /// The URL that the client was given.
    pub fn server(&self) -> &Url {
        &self.authorization.server
    }

    /// The address of the server that gave `response`, unless a proxy may hide it.
    pub fn server_address(&self, response: &Response) -> Option<IpAddr> {
        let connected = response.remote_addr().filter(|_| self.authorization.is_direct);
        literal_address(self.server().host_str()?).or(connected.map(|peer| peer.ip()))
    }

    /// Where this request goes. Under HTTP+SSE that is another URL of the server's origin.
    pub fn url(&self) -> &Url {
        &self.endpoint.url
    }

    /// The request's method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// Whether a caller waits for this. If none does, it must not make a person log in.
    pub fn is_awaited(&self) -> bool {
        self.authorization.is_awaited
    }

    /// Stops the client's time limits until the result is dropped. What is done meanwhile needs a
    /// limit of its own.
    pub fn pause_timeouts(&self) -> Pause {
        self.endpoint.pauses.clone().pause()
    }

    /// Sends the request once, with `credentials` added to its headers.
    pub async fn send(&self, credentials: HeaderMap) -> Result<Response, Error> {
        let mut headers = self.headers.clone();
        headers.extend(credentials);
        self.endpoint.execute(self.method.clone(), headers, self.body.clone()).await
    }
}

impl fmt::Debug for UnsignedRequest<'_> {
    // The URL, the headers and the body may all hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnsignedRequest").field("method", &self.method).finish_non_exhaustive()
    }
}
