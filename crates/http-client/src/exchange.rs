//! A connection over HTTP. For a legacy server it holds the session, and reads the GET stream.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use compere_transport::__private::{OpenConnection, lock};
use compere_transport::tolerance::Quirk;
use compere_transport::{BoxFuture, Error, Exchange, GAP, Hints, Incoming, Pauses, Replies, drive};
use compere_types::jsonrpc::{Message, Notification, Params, Request};
use compere_types::methods::{Method as _, Ping};
use compere_types::{RawJson, headers, meta};
use futures_util::{FutureExt, StreamExt, stream};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};

use crate::call::{answer_in, error_code, may_mean_lost_session, means_lost_session};
use crate::endpoint::{Endpoint, refusal};
use crate::events::{self, Events};
use crate::misplaced::MisplacedAnswers;
use crate::old_sse::{self, OldSse};

/// How long a goodbye or a cancellation may take.
const BRIEF: Duration = Duration::from_secs(2);
/// How long the server may take over a notification.
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the GET stream stays closed when no token can be had for it.
const AWAITING_A_TOKEN: Duration = Duration::from_secs(30);

pub(crate) struct HttpExchange(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) endpoint: Endpoint,
    /// The same, for the GET stream, cancellations and the goodbye.
    pub(crate) unawaited: Endpoint,
    /// The session id and the revision, once the handshake has given them.
    legacy_headers: Mutex<HeaderMap>,
    old_sse: OnceLock<Arc<dyn Exchange>>,
    pub(crate) allows_old_sse: bool,
    pub(crate) misplaced: MisplacedAnswers,
    is_closed: AtomicBool,
    _open: OpenConnection,
}

impl HttpExchange {
    pub(crate) fn new(endpoint: Endpoint, allows_old_sse: bool) -> Self {
        Self(Arc::new(Shared {
            unawaited: endpoint.unawaited(),
            endpoint,
            legacy_headers: Mutex::default(),
            old_sse: OnceLock::new(),
            allows_old_sse,
            misplaced: MisplacedAnswers::default(),
            is_closed: AtomicBool::new(false),
            _open: OpenConnection::count(),
        }))
    }
}

impl Shared {
    pub(crate) fn legacy_headers(&self) -> HeaderMap {
        lock(&self.legacy_headers).clone()
    }

    pub(crate) fn note_session(&self, answer: &HeaderMap) {
        if let Some(mut id) = answer.get(headers::SESSION_ID).cloned() {
            id.set_sensitive(true);
            lock(&self.legacy_headers).insert(headers::SESSION_ID, id);
        }
    }

    pub(crate) fn note_version(&self, initialized: &RawJson) {
        let members = initialized.members().unwrap_or_default();
        if let Some(Ok(version)) =
            members.get_str("protocolVersion").map(|name| HeaderValue::from_str(&name))
        {
            lock(&self.legacy_headers).insert(headers::PROTOCOL_VERSION, version);
        }
    }

    pub(crate) fn lose_session(&self) -> Error {
        self.is_closed.store(true, Ordering::Relaxed);
        Error::SessionLost
    }

    /// Whether the server refuses even a ping in this session. Many answer 400, and not 404, for a
    /// session that they do not know. Some answer 401, with no challenge.
    pub(crate) async fn refuses_session(&self) -> bool {
        let ping = Message::from(Request::new("session-check", Ping::NAME, Params::default()));
        let answer = self.unawaited.post(self.legacy_headers(), ping.encode());
        let Ok(Ok(answer)) = tokio::time::timeout(BRIEF, answer).await else { return false };
        let is_refused = answer.status() == StatusCode::NOT_FOUND || may_mean_lost_session(&answer);
        if is_refused {
            Quirk::LostSessionNot404.report("even a ping is refused");
        }
        is_refused
    }

    /// Switches to HTTP+SSE, if the server offers it at this URL.
    pub(crate) async fn try_old_sse(&self) -> Result<Option<&Arc<dyn Exchange>>, Error> {
        match old_sse::open_stream(&self.endpoint).await {
            Ok((events, target)) => {
                Ok(Some(self.switch_to(OldSse::new(&self.endpoint, events, &target)?)))
            }
            // A failed login says more than the refusal of the POST.
            Err(error @ Error::Other(_)) => Err(error),
            Err(error) => {
                tracing::debug!(%error, "No HTTP+SSE at this URL");
                Ok(None)
            }
        }
    }

    pub(crate) fn switch_to(&self, duplex: OldSse) -> &Arc<dyn Exchange> {
        self.old_sse.get_or_init(|| drive(duplex, self.endpoint.limits))
    }

    /// Posts a notification or a response. Any 2xx will do.
    pub(crate) async fn notify(&self, endpoint: &Endpoint, message: Message) -> Result<(), Error> {
        let headers = match &message {
            Message::Notification(sent)
                if sent.params.meta.get(meta::PROTOCOL_VERSION).is_some() =>
            {
                crate::call::modern_headers(sent.method(), &sent.params, &[])?
            }
            _ => self.legacy_headers(),
        };
        let has_session = headers.contains_key(headers::SESSION_ID);
        let post = async {
            let mut answer = endpoint.post(headers, message.encode()).await?;
            if answer.status().is_success() {
                return Ok(());
            }
            let body = endpoint.read(&mut answer).await.unwrap_or_default();
            let code = error_code(&answer_in(&body, endpoint.limits).await);
            if has_session && means_lost_session(answer.status(), code) {
                return Err(self.lose_session());
            }
            Err(refusal(&answer, &body))
        };
        let silent = || Error::Closed("the server did not acknowledge a notification".into());
        endpoint.pauses.timeout(NOTIFY_TIMEOUT, post).await.ok_or_else(silent)?
    }

    /// The request that ends the session, the first time that this is called.
    fn goodbye(self: &Arc<Self>) -> Option<impl Future<Output = Result<(), Error>> + use<>> {
        let shared = self.clone();
        let headers = self.legacy_headers();
        let is_due = !self.is_closed.swap(true, Ordering::Relaxed)
            && headers.contains_key(headers::SESSION_ID);
        is_due.then_some(async move {
            shared.unawaited.send(Method::DELETE, headers, None).await.map(drop)
        })
    }

    /// The next message of the GET stream, which is reopened for as long as that makes sense.
    async fn next_unsolicited(&self, events: &mut Events) -> Option<Message> {
        loop {
            match events.message().await {
                Ok(Some(Ok(Message::Response(response)))) => self.misplaced.deliver(response),
                Ok(Some(Ok(message))) => return Some(message),
                Ok(Some(Err(malformed))) => {
                    tracing::warn!(error = ?malformed.error.message, "Skipped an event from the server");
                }
                Ok(None) | Err(_) => loop {
                    if self.is_closed.load(Ordering::Relaxed) {
                        return None;
                    }
                    match events.resume(&self.unawaited, self.legacy_headers()).await {
                        Ok(()) if events.can_resume() => break,
                        Ok(()) => return Some(Notification::new(GAP, Params::default()).into()),
                        Err(Error::Status { status: 400 | 410, .. }) if events.forget_place() => {}
                        Err(error) if error.is_transient() => {}
                        // The provider may come back, or the next call may bring a login.
                        Err(Error::Other(_) | Error::Status { status: 401, .. })
                            if self.endpoint.authorization.is_some() =>
                        {
                            tokio::time::sleep(AWAITING_A_TOKEN).await;
                        }
                        Err(error) => {
                            if let Error::Status { status: 404, .. } = error {
                                self.lose_session();
                            }
                            return None;
                        }
                    }
                },
            }
        }
    }
}

/// Sends from a drop, where nothing can be awaited and no one can be told of a failure.
pub(crate) fn in_background(send: impl Future<Output = Result<(), Error>> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async { tokio::time::timeout(BRIEF, send).await });
    }
}

impl Exchange for HttpExchange {
    fn call(&self, request: Request, hints: Hints) -> Replies {
        match self.0.old_sse.get() {
            Some(old) => old.call(request, hints),
            None => crate::call::start(self.0.clone(), request, hints),
        }
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        match self.0.old_sse.get() {
            Some(old) => old.send(message),
            None => self.0.notify(&self.0.endpoint, message).boxed(),
        }
    }

    fn incoming(&self) -> BoxFuture<'_, Incoming> {
        if let Some(old) = self.0.old_sse.get() {
            return old.incoming();
        }
        Box::pin(async {
            let shared = self.0.clone();
            let headers = self.0.legacy_headers();
            if headers.is_empty() {
                // Only a legacy server has such a stream.
                return stream::empty().boxed();
            }
            let response = match events::open(&shared.unawaited, headers).await {
                Err(error) if !error.is_transient() => {
                    tracing::debug!(%error, "The server offers no GET stream");
                    return stream::empty().boxed();
                }
                opened => opened.ok(),
            };
            let events = Events::new(response, shared.endpoint.limits, false);
            shared.misplaced.open();
            let messages = stream::unfold((shared, events), |(shared, mut events)| async {
                let Some(message) = shared.next_unsolicited(&mut events).await else {
                    shared.misplaced.close();
                    return None;
                };
                Some((message, (shared, events)))
            });
            messages.boxed()
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(old) = self.0.old_sse.get() {
                old.close().await;
            }
            if let Some(goodbye) = self.0.goodbye() {
                let _ = tokio::time::timeout(BRIEF, goodbye).await;
            }
        })
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed.load(Ordering::Relaxed)
            || self.0.old_sse.get().is_some_and(|old| old.is_closed())
    }

    fn pauses(&self) -> Arc<Pauses> {
        self.0.endpoint.pauses.clone()
    }

    fn sends_headers(&self) -> bool {
        true
    }
}

impl Drop for HttpExchange {
    fn drop(&mut self) {
        if let Some(goodbye) = self.0.goodbye() {
            in_background(goodbye);
        }
    }
}
