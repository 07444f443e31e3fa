//! Sends one HTTP request, and reads its answer within the limits.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use compere_transport::{Cause, Error, Pauses};
use compere_types::jsonrpc::Limits;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, SET_COOKIE};
use reqwest::{Method, Response, Url};

use crate::authorize::Authorization;
use crate::cookies::Cookies;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";
/// A path that is shorter than this, such as `/v1/mcp`, has no room for a key.
const SHORTEST_KEY: usize = 10;

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) client: reqwest::Client,
    pub(crate) url: Url,
    /// The user's own headers.
    pub(crate) headers: HeaderMap,
    pub(crate) cookies: Arc<Cookies>,
    pub(crate) limits: Limits,
    pub(crate) authorization: Option<Authorization>,
    pub(crate) pauses: Arc<Pauses>,
}

impl Endpoint {
    /// This endpoint, for requests that no caller waits for. They must not start a login.
    pub(crate) fn unawaited(&self) -> Self {
        let mut endpoint = self.clone();
        if let Some(authorization) = &mut endpoint.authorization {
            authorization.is_awaited = false;
        }
        endpoint
    }

    pub(crate) async fn post(
        &self,
        mut headers: HeaderMap,
        json: String,
    ) -> Result<Response, Error> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.send(Method::POST, headers, Some(json)).await
    }

    pub(crate) async fn get(&self, mut headers: HeaderMap) -> Result<Response, Error> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        self.send(Method::GET, headers, None).await
    }

    /// Every request goes through here.
    pub(crate) async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Option<String>,
    ) -> Result<Response, Error> {
        let body = body.map(Bytes::from);
        match &self.authorization {
            Some(authorization) => authorization.send(self, method, headers, body).await,
            None => self.execute(method, headers, body).await,
        }
    }

    pub(crate) async fn execute(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let mut request = self.client.request(method, self.url.clone()).build().map_err(broken)?;
        // What the builder made of a user name and password in the URL.
        for (name, value) in request.headers() {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        self.cookies.add_to(&mut headers);
        *request.headers_mut() = headers;
        *request.body_mut() = body.map(Into::into);
        let response = self.client.execute(request).await.map_err(broken)?;
        if response.headers().contains_key(SET_COOKIE)
            && response.url().origin() == self.url.origin()
        {
            self.cookies.keep_from(response.headers());
        }
        Ok(response)
    }

    pub(crate) async fn read(&self, response: &mut Response) -> Result<Bytes, Error> {
        let limit = self.limits.max_message_size;
        let mut body = BytesMut::new();
        let mut length = response.content_length().unwrap_or_default();
        while length <= limit as u64 {
            let Some(chunk) = response.chunk().await.map_err(broken)? else {
                return Ok(body.freeze());
            };
            body.extend_from_slice(&chunk);
            length = body.len() as u64;
        }
        Err(Error::bad_answer(self.limits.too_large().message))
    }

    /// Passes a 2xx, and makes an error of anything else.
    pub(crate) async fn expect_success(&self, mut response: Response) -> Result<Response, Error> {
        if response.status().is_success() {
            return Ok(response);
        }
        let body = self.read(&mut response).await.unwrap_or_default();
        Err(refusal(&response, &body))
    }
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    kind.and_then(|kind| kind.split(';').next())
        .is_some_and(|kind| kind.trim().eq_ignore_ascii_case(EVENT_STREAM))
}

pub(crate) fn refusal(response: &Response, body: &[u8]) -> Error {
    let redirect = redirect(response);
    let body = redirect.as_ref().map_or(body, String::as_bytes);
    let text =
        String::from_utf8_lossy(&body[..body.len().min(1024)]).replace(char::is_control, " ");
    Error::status(response.status().as_u16(), compere_types::excerpt(text.trim()))
}

/// Where a redirect leads, without what it repeats of the request's URL, which may hold a key.
fn redirect(response: &Response) -> Option<String> {
    let location =
        response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    let to = response.url().join(location.to_str().ok()?).ok()?;
    let path = match response.url().path().trim_end_matches('/') {
        own if own.len() < SHORTEST_KEY => to.path().to_owned(),
        own => to.path().replace(own, "/…"),
    };
    Some(to.origin().ascii_serialization() + &path)
}

pub(crate) fn broken(error: reqwest::Error) -> Error {
    let is_connect = error.is_connect();
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    // The rest of the URL may hold a key.
    let error = error.without_url();
    let text = describe(&error);
    if is_connect {
        Error::Unreachable(Cause::new(format!("{origin}: {text}"), error))
    } else {
        Error::Closed(Cause::new(text, error).into())
    }
}

pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
