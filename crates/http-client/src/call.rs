//! One call over Streamable HTTP: a POST, then JSON or a stream that may have to be resumed.

use std::sync::Arc;

use bytes::Bytes;
use compere_transport::tolerance::{Quirk, id_as_sent, is_made_up, read_frame};
use compere_transport::{Cause, Error, Frame, Hints, Replies};
use compere_types::headers::{self, encode_value};
use compere_types::jsonrpc::{Limits, Malformed, Message, Notification, Params, Request, Response};
use compere_types::methods::{self, Cancelled, Discover, Initialize, Method};
use compere_types::{CancelledParams, ErrorCode, RequestId, meta};
use futures_util::{StreamExt, stream};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};

use crate::endpoint::{is_event_stream, refusal};
use crate::events::Events;
use crate::exchange::Shared;
use crate::old_sse::OldSse;

/// How often in a row a broken stream may fail to reopen.
const MOST_FAILURES: u32 = 4;

struct Call {
    shared: Arc<Shared>,
    id: RequestId,
    is_modern: bool,
    is_handshake: bool,
    stage: Stage,
    /// Whether the server may be at work on this.
    is_in_flight: bool,
}

enum Stage {
    Unsent(Box<(Request, Hints)>),
    Streaming(Box<Events>),
    /// The server speaks only HTTP+SSE.
    Delegated(Replies),
    Ended,
}

pub(crate) fn start(shared: Arc<Shared>, request: Request, hints: Hints) -> Replies {
    let call = Call {
        shared,
        id: request.id.clone(),
        is_modern: hints
            .version
            .map_or(request.declared_version().is_some(), |version| version.is_modern()),
        is_handshake: request.method() == Initialize::NAME,
        stage: Stage::Unsent(Box::new((request, hints))),
        is_in_flight: false,
    };
    Box::pin(stream::unfold(call, |mut call| async { Some((call.next().await?, call)) }))
}

impl Call {
    async fn next(&mut self) -> Option<Result<Message, Error>> {
        let item = loop {
            match std::mem::replace(&mut self.stage, Stage::Ended) {
                Stage::Unsent(unsent) => match self.post(unsent.0, unsent.1).await {
                    Ok(None) => {}
                    Ok(Some(response)) => break Ok(response.into()),
                    Err(error) => break Err(error),
                },
                Stage::Streaming(events) => break self.read(events).await,
                Stage::Delegated(mut replies) => {
                    let item = replies.next().await;
                    self.stage = Stage::Delegated(replies);
                    return item;
                }
                Stage::Ended => return None,
            }
        };
        match &item {
            Ok(Message::Response(response)) => {
                self.is_in_flight = false;
                if let (true, Ok(result)) = (self.is_handshake, &response.outcome) {
                    self.shared.note_version(result);
                }
            }
            Err(
                Error::SessionLost | Error::Unreachable(_) | Error::Status { .. } | Error::Other(_),
            ) => self.is_in_flight = false,
            _ => {}
        }
        Some(item)
    }

    /// Gives the response, or else sets the stage at which it will come.
    async fn post(&mut self, request: Request, hints: Hints) -> Result<Option<Response>, Error> {
        let headers = if self.is_modern {
            modern_headers(request.method(), &request.params, &hints.headers)?
        } else {
            self.shared.legacy_headers()
        };
        let has_session = headers.contains_key(headers::SESSION_ID);
        let is_probe = request.method() == Discover::NAME;
        let may_fall_back = self.is_handshake && self.shared.allows_old_sse;
        let handshake = may_fall_back.then(|| request.clone());
        let endpoint = &self.shared.endpoint;
        self.is_in_flight = true;
        let misplaced = self.shared.misplaced.expect(&self.id);
        let mut answer = match endpoint.post(headers, Message::from(request).encode()).await {
            // A 401 has started a login that could not help, since it was about the session.
            Err(Error::Other(_))
                if has_session && Box::pin(self.shared.refuses_session()).await =>
            {
                return Err(self.shared.lose_session());
            }
            answer => answer?,
        };
        let status = answer.status();
        if status.is_success() && self.is_handshake {
            self.shared.note_session(answer.headers());
        }
        if status.is_success() && is_event_stream(&answer) {
            let mut events = Box::new(Events::new(Some(answer), endpoint.limits, true));
            let old_target =
                if is_probe || self.is_handshake { events.endpoint().await? } else { None };
            self.stage = match (old_target, handshake) {
                (None, _) => Stage::Streaming(events),
                (Some(_), None) => return Err(Error::bad_answer("it speaks only HTTP+SSE")),
                (Some(target), Some(request)) => {
                    Quirk::PostOpensOldStream.report("`initialize` got an `endpoint` event");
                    let old = self.shared.switch_to(OldSse::new(endpoint, *events, &target)?);
                    Stage::Delegated(old.call(request, hints))
                }
            };
            return Ok(None);
        }

        let body = match endpoint.read(&mut answer).await {
            Err(_) if status == StatusCode::NOT_FOUND => Bytes::new(),
            body => body?,
        };
        let parsed = answer_in(&body, endpoint.limits).await;
        if status == StatusCode::ACCEPTED
            && !matches!(parsed, Some(Ok(Message::Response(_))))
            && let Some(misplaced) = misplaced
        {
            let ended = |_| Error::Closed("the server took the call, and never answered it".into());
            return misplaced.await.map(Some).map_err(ended);
        }
        let code = error_code(&parsed);
        if has_session && means_lost_session(status, code) {
            return Err(self.shared.lose_session());
        }
        if let (Some(request), 400 | 404 | 405 | 500, false) =
            (handshake, status.as_u16(), code.is_some_and(ErrorCode::is_modern))
            && let Some(old) = self.shared.try_old_sse().await?
        {
            self.stage = Stage::Delegated(old.call(request, hints));
            return Ok(None);
        }
        if !is_probe && !self.is_handshake && self.suggests_other_era(status, code) {
            // The next call connects again, and so finds out.
            self.shared.lose_session();
        } else if may_mean_lost_session(&answer)
            && has_session
            && Box::pin(self.shared.refuses_session()).await
        {
            return Err(self.shared.lose_session());
        }
        match parsed {
            _ if is_probe && compere_transport::__private::status_hides_era(status.as_u16()) => {
                Err(refusal(&answer, &body))
            }
            // The exchange says whose answer this is. A refusal often has no id at all.
            Some(Ok(Message::Response(response)))
                if status.is_success() || response.outcome.is_err() =>
            {
                Ok(Some(Response { id: Some(self.id.clone()), ..response }))
            }
            Some(Err(malformed))
                if status.is_success() && (malformed.may_be_response || body.starts_with(b"[")) =>
            {
                Err(Error::bad_answer(malformed.error.message))
            }
            _ => Err(refusal(&answer, &body)),
        }
    }

    /// Whether a refusal is one that a server of this call's era has no cause to give.
    fn suggests_other_era(&self, status: StatusCode, code: Option<ErrorCode>) -> bool {
        matches!(status.as_u16(), 400 | 404 | 405)
            && match code {
                Some(ErrorCode::UNSUPPORTED_VERSION) => true,
                Some(code) if code.is_modern() => !self.is_modern,
                Some(ErrorCode::METHOD_NOT_FOUND | ErrorCode::INVALID_PARAMS) => false,
                _ => self.is_modern,
            }
    }

    async fn read(&mut self, mut events: Box<Events>) -> Result<Message, Error> {
        loop {
            let cause = match events.message().await {
                Ok(Some(Ok(Message::Response(response)))) => {
                    if response.id.as_ref().is_none_or(|id| {
                        *id == self.id
                            || id_as_sent(id).as_ref() == Some(&self.id)
                            || response.outcome.is_err() && is_made_up(id)
                    }) {
                        events.release();
                        return Ok(response.into());
                    }
                    continue;
                }
                Ok(Some(Ok(message))) => {
                    self.stage = Stage::Streaming(events);
                    return Ok(message);
                }
                Ok(Some(Err(malformed))) if malformed.may_be_response => {
                    return Err(Error::bad_answer(malformed.error.message));
                }
                Ok(Some(Err(malformed))) => {
                    tracing::warn!(error = ?malformed.error.message, "Skipped an event from the server");
                    continue;
                }
                Ok(None) => Error::Closed("the server ended the stream without an answer".into()),
                Err(error) => error,
            };
            if self.is_modern || !events.can_resume() || !cause.is_transient() {
                return Err(cause);
            }
            let mut failures = 0;
            while let Err(error) =
                events.resume(&self.shared.endpoint, self.shared.legacy_headers()).await
            {
                failures += 1;
                if failures >= MOST_FAILURES || !error.is_transient() {
                    // Never `SessionLost`: the call may have run, so it must not be sent again.
                    let description =
                        format!("the stream broke, and could not be resumed: {error}");
                    return Err(Error::Closed(Cause::new(description, error).into()));
                }
            }
        }
    }
}

impl Drop for Call {
    /// Closing the connection cancels a modern call. A legacy one goes on until it is told.
    fn drop(&mut self) {
        self.shared.misplaced.forget(&self.id);
        if self.is_in_flight && !self.is_modern && !self.is_handshake {
            let cancel = Notification::of::<Cancelled>(&CancelledParams::new(self.id.clone()));
            let shared = self.shared.clone();
            crate::exchange::in_background(async move {
                shared.notify(&shared.unawaited, cancel.into()).await
            });
        }
    }
}

/// The response in `body`, or else its last message.
pub(crate) async fn answer_in(body: &Bytes, limits: Limits) -> Option<Result<Message, Malformed>> {
    let messages = read_frame(Frame::Whole(body.clone()), limits).await.into_messages();
    messages.max_by_key(|read| matches!(read, Ok(Message::Response(_))))
}

pub(crate) fn error_code(answer: &Option<Result<Message, Malformed>>) -> Option<ErrorCode> {
    match answer {
        Some(Ok(Message::Response(Response { outcome: Err(error), .. }))) => Some(error.code),
        _ => None,
    }
}

/// Some servers answer 404 for a method that they lack, in a session that is alive.
pub(crate) fn means_lost_session(status: StatusCode, code: Option<ErrorCode>) -> bool {
    status == StatusCode::NOT_FOUND && code != Some(ErrorCode::METHOD_NOT_FOUND)
}

pub(crate) fn may_mean_lost_session(answer: &reqwest::Response) -> bool {
    match answer.status() {
        StatusCode::BAD_REQUEST => true,
        StatusCode::UNAUTHORIZED => !answer.headers().contains_key(WWW_AUTHENTICATE),
        _ => false,
    }
}

pub(crate) fn modern_headers(
    method: &str,
    params: &Params,
    others: &[(String, String)],
) -> Result<HeaderMap, Error> {
    let mut map = HeaderMap::with_capacity(8);
    let mut put = |name: HeaderName, text: &str| {
        map.insert(name, HeaderValue::from_str(&encode_value(text)).expect("it is visible ASCII"));
    };
    put(
        HeaderName::from_static(headers::PROTOCOL_VERSION),
        &params.meta.get_str(meta::PROTOCOL_VERSION).unwrap_or_default(),
    );
    put(HeaderName::from_static(headers::METHOD), method);
    if let Some(name) = methods::name_param(method).and_then(|key| params.fields.get_str(key)) {
        put(HeaderName::from_static(headers::NAME), &name);
    }
    for (name, value) in others {
        put(
            name.try_into().map_err(|_| Error::setup(format!("{name:?} is not a header name")))?,
            value,
        );
    }
    Ok(map)
}
