//! The port on this machine to which a browser brings the provider's answer (RFC 8252).

use std::convert::Infallible;
use std::future::ready;
use std::sync::OnceLock;
use std::time::Duration;

use compere_security::__private::is_loopback_host;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use url::{Url, form_urlencoded};

use crate::Error;

/// Browsers open connections that they never use, so several are served at once, each briefly.
const MOST_CONNECTIONS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Loopback {
    pub(super) uri: String,
    path: String,
    listener: TcpListener,
}

impl Loopback {
    pub(super) async fn at(uri: &str) -> Result<Self, Error> {
        let url =
            Url::parse(uri).ok().filter(|url| url.scheme() == "http" && url.port() != Some(0));
        let url =
            url.filter(|url| url.host_str().is_some_and(is_loopback_host)).ok_or_else(|| {
                Error::Setup(format!(
                    "`redirect_uri` cannot use {uri:?}: write one such as \
                 \"http://127.0.0.1:3000/callback\", or use `Login::custom`"
                ))
            })?;
        let host = url.host_str().filter(|host| *host != "localhost").unwrap_or("127.0.0.1");
        let listener = bind(&format!("{host}:{}", url.port().unwrap_or(80))).await?;
        Ok(Self { uri: uri.into(), path: url.path().into(), listener })
    }

    /// At `last` if that is free, since another port may need another registration.
    pub(super) async fn anywhere(last: Option<&str>) -> Result<Self, Error> {
        if let Some(uri) = last
            && let Ok(again) = Self::at(uri).await
        {
            return Ok(again);
        }
        let listener = bind("127.0.0.1:0").await?;
        let address = listener.local_addr().map_err(|error| Error::Login(error.to_string()))?;
        Ok(Self { uri: format!("http://{address}/callback"), path: "/callback".into(), listener })
    }

    /// Waits for the redirect that has `state`, and gives its query. Any page can send the browser
    /// to this port, so no other request ends the wait.
    pub(super) async fn answer(&self, state: &str) -> Result<String, Error> {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(query) = connections.next() => if let Some(query) = query {
                    return Ok(query);
                },
                accepted = self.listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                    let (stream, _) = accepted.map_err(|error| Error::Login(error.to_string()))?;
                    connections.push(self.serve(stream, state));
                }
            }
        }
    }

    async fn serve(&self, stream: TcpStream, state: &str) -> Option<String> {
        let found = OnceLock::new();
        let service = service_fn(|request: Request<_>| {
            let query = request.uri().query().unwrap_or_default();
            let mut fields = form_urlencoded::parse(query.as_bytes());
            let is_answer = request.uri().path() == self.path
                && fields.any(|(name, value)| name == "state" && value == state);
            ready(Ok::<_, Infallible>(if is_answer {
                found.get_or_init(|| query.to_owned());
                page(StatusCode::OK, "You can close this tab, and go back to the app.")
            } else {
                page(StatusCode::NOT_FOUND, "This is not the login that the app is waiting for.")
            }))
        });
        let mut http = http1::Builder::new();
        let connection = http.keep_alive(false).serve_connection(TokioIo::new(stream), service);
        let _ = tokio::time::timeout(PATIENCE, connection).await;
        found.into_inner()
    }
}

async fn bind(address: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::Login(format!("cannot listen on {address} for the provider's answer: {error}"))
    })
}

fn page(status: StatusCode, text: &str) -> Response<String> {
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}
