//! Where a server is, and how to reach it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use compere_transport::{BoxFuture, Connect, Error, Exchange};
use compere_types::jsonrpc::Limits;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};

use crate::Authorizer;
use crate::authorize::Authorization;
use crate::endpoint::{Endpoint, describe};
use crate::exchange::HttpExchange;
use crate::old_sse::{self, OldSse};
use crate::pool::client_builder;

/// An MCP server at a URL. Connections to it are pooled.
#[derive(Clone)]
pub struct HttpTransport {
    url: String,
    headers: HeaderMap,
    client: OnceLock<reqwest::Client>,
    /// Whether the client is the user's, and so may have any proxy.
    is_custom: bool,
    authorizer: Option<Arc<dyn Authorizer>>,
    kind: Kind,
    fault: Option<String>,
}

/// Which of the two HTTP transports is spoken.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Either,
    OldSseFirst,
    OnlyOldSse,
    OnlyStreamable,
}

impl HttpTransport {
    /// The server at `url`. A bad URL is reported on connecting.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: HeaderMap::new(),
            client: OnceLock::new(),
            is_custom: false,
            authorizer: None,
            kind: Kind::Either,
            fault: None,
        }
    }

    /// Sends a header with every request. It never goes to another origin, or into a log.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        match (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                self.headers.insert(name, value);
            }
            (Ok(name), Err(_)) => {
                self.fault = Some(format!(
                    "The value of the header {name} has a control character in it, or one outside ASCII"
                ));
            }
            // The name may be a whole `Name: secret` line.
            (Err(_), _) => {
                self.fault = Some("A header's name may have only letters, digits and `-`".into());
            }
        }
        self
    }

    /// Sends `Authorization: Bearer` with `token`.
    #[must_use]
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// Has `authorizer` get credentials and put them on every request. `compere-auth` has one for
    /// OAuth.
    #[must_use]
    pub fn auth(self, authorizer: impl Authorizer) -> Self {
        Self { authorizer: Some(Arc::new(authorizer)), ..self }
    }

    /// Sends through `client`, for a proxy or certificates of your own. Its redirect policy then
    /// applies, so turn redirects off if you also send headers.
    #[must_use]
    pub fn with_client(self, client: reqwest::Client) -> Self {
        Self { client: OnceLock::from(client), is_custom: true, ..self }
    }

    /// Tries the HTTP+SSE transport of 2024-11-05 first, and Streamable HTTP only if that fails. By
    /// default it is the other way round.
    #[must_use]
    pub fn prefer_old_sse(self) -> Self {
        Self { kind: Kind::OldSseFirst, ..self }
    }

    /// Speaks only the HTTP+SSE transport of 2024-11-05.
    #[must_use]
    pub fn only_old_sse(self) -> Self {
        Self { kind: Kind::OnlyOldSse, ..self }
    }

    /// Speaks only Streamable HTTP, and never falls back to HTTP+SSE.
    #[must_use]
    pub fn only_streamable_http(self) -> Self {
        Self { kind: Kind::OnlyStreamable, ..self }
    }

    fn endpoint(&self, limits: Limits) -> Result<Endpoint, String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let url =
            Url::parse(self.url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(
            "A server's URL must be whole, such as http://127.0.0.1:8000/mcp. To run a program, \
             pass a `Command`.",
        )?;
        let client = match self.client.get() {
            Some(client) => client.clone(),
            None => {
                let client = default_client(&url)
                    .map_err(|error| format!("Cannot set up HTTP: {}", describe(&error)))?;
                self.client.get_or_init(|| client).clone()
            }
        };
        let authorization = self.authorizer.clone().map(|authorizer| Authorization {
            authorizer,
            server: Arc::new(url.clone()),
            is_direct: !self.is_custom && !has_proxy(&url),
            is_awaited: true,
        });
        let headers = self.headers.clone();
        let cookies = Arc::default();
        let pauses = Arc::default();
        Ok(Endpoint { client, url, headers, cookies, limits, authorization, pauses })
    }
}

fn has_proxy(url: &Url) -> bool {
    url.as_str().parse().map_or(true, |uri| Matcher::from_system().intercept(&uri).is_some())
}

fn default_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_method = matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        if keeps_method && attempt.url().origin() == origin && attempt.previous().len() <= 5 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    client_builder(url).redirect(redirects).connect_timeout(Duration::from_secs(30)).build()
}

impl Connect for HttpTransport {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        Box::pin(async move {
            let endpoint = self.endpoint(limits).map_err(Error::setup)?;
            let exchange = HttpExchange::new(endpoint, self.kind != Kind::OnlyStreamable);
            match self.kind {
                Kind::Either | Kind::OnlyStreamable => {}
                Kind::OldSseFirst => {
                    exchange.0.try_old_sse().await?;
                }
                Kind::OnlyOldSse => {
                    let (events, target) = old_sse::open_stream(&exchange.0.endpoint).await?;
                    exchange.0.switch_to(OldSse::new(&exchange.0.endpoint, events, &target)?);
                }
            }
            Ok(Arc::new(exchange) as _)
        })
    }
}

impl fmt::Debug for HttpTransport {
    // A URL's path, query and user name often hold keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = Url::parse(&self.url).map(|url| url.origin().ascii_serialization());
        f.debug_struct("HttpTransport")
            .field("origin", &origin.unwrap_or_default())
            .finish_non_exhaustive()
    }
}
