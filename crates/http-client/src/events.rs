//! An event stream over one connection or, by resumption, several in turn.

use std::collections::VecDeque;
use std::time::Duration;

use compere_transport::Error;
use compere_transport::tolerance::{Quirk, read_frame};
use compere_types::headers::LAST_EVENT_ID;
use compere_types::jsonrpc::{Limits, Malformed, Message};
use reqwest::Response;
use reqwest::header::{HeaderMap, HeaderValue};

use crate::endpoint::{Endpoint, broken, is_event_stream};
use crate::sse::{Event, Parser};

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A server's `retry: 0` must not make a busy loop.
const SHORTEST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(crate) struct Events {
    /// `None` if the first try at opening it failed.
    response: Option<Response>,
    parser: Parser,
    limits: Limits,
    messages: VecDeque<Result<Message, Malformed>>,
    /// Whether an event past the limit ends the stream at once, as it may when one call owns it.
    is_impatient: bool,
    /// Reconnections since the stream last gave anything new.
    fruitless: u32,
    /// The id that was last resumed from.
    resumed_from: Option<Vec<u8>>,
}

impl Events {
    pub(crate) fn new(response: Option<Response>, limits: Limits, is_impatient: bool) -> Self {
        let parser = Parser::new(limits.max_message_size);
        let messages = VecDeque::new();
        Self { response, parser, limits, messages, is_impatient, fruitless: 0, resumed_from: None }
    }

    /// The next event on this connection, or `None` at its clean end.
    pub(crate) async fn event(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.parser.pop() {
                return Ok(Some(event));
            }
            if self.is_impatient && self.parser.is_overlong() {
                return Err(Error::bad_answer(self.limits.too_large().message));
            }
            let Some(response) = &mut self.response else { return Ok(None) };
            match response.chunk().await.map_err(broken)? {
                Some(chunk) => self.parser.feed(&chunk),
                None => return Ok(None),
            }
        }
    }

    /// The next message on this connection, or `None` at its clean end.
    pub(crate) async fn message(&mut self) -> Result<Option<Result<Message, Malformed>>, Error> {
        while self.messages.is_empty() {
            let Some(event) = self.event().await? else {
                return Ok(self.unended_answer().await.map(Ok));
            };
            if event.is_message() {
                self.messages.extend(read_frame(event.data, self.limits).await.into_messages());
            }
        }
        if self.messages.iter().any(Result::is_ok) {
            self.fruitless = 0;
        }
        Ok(self.messages.pop_front())
    }

    /// The answer in an event that lacks its empty line. JSON that parses cannot have been cut short.
    async fn unended_answer(&mut self) -> Option<Message> {
        let data = self.parser.take_unended().filter(|_| self.is_impatient)?;
        let mut messages = read_frame(data, self.limits).await.into_messages().flatten();
        let answer = messages.find(|message| matches!(message, Message::Response(_)))?;
        Quirk::AnswerMisplaced.report("in an event that was never ended");
        Some(answer)
    }

    /// The URL in the `endpoint` event with which an HTTP+SSE stream starts, or `None` if a message or
    /// the end comes first. That message is kept. Events of other kinds, such as pings, are skipped.
    pub(crate) async fn endpoint(&mut self) -> Result<Option<String>, Error> {
        while let Some(event) = self.event().await? {
            if event.is_message() {
                self.messages.extend(read_frame(event.data, self.limits).await.into_messages());
                break;
            }
            if let Some(target) = event.endpoint() {
                // The stream now belongs to all the calls, so one long message must not end it.
                self.is_impatient = false;
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    pub(crate) fn can_resume(&self) -> bool {
        self.parser.last_id.is_some()
    }

    /// Makes the next try start a new stream. Says whether it would have gone on with the old.
    pub(crate) fn forget_place(&mut self) -> bool {
        self.resumed_from = None;
        self.parser.last_id.take().is_some()
    }

    /// Waits as the server said, but longer after each vain try, and asks for the rest of the stream.
    pub(crate) async fn resume(
        &mut self,
        endpoint: &Endpoint,
        mut headers: HeaderMap,
    ) -> Result<(), Error> {
        // A server that polls may send nothing but a new id.
        if std::mem::replace(&mut self.resumed_from, self.parser.last_id.clone())
            != self.resumed_from
        {
            self.fruitless = 0;
        }
        let backoff = (FIRST_DELAY * 2_u32.pow(self.fruitless.min(8))).min(LONGEST_BACKOFF);
        let least = if self.fruitless == 0 { SHORTEST_DELAY } else { backoff };
        tokio::time::sleep(self.parser.retry.unwrap_or(backoff).max(least)).await;
        self.fruitless += 1;
        if let Some(id) =
            self.parser.last_id.as_deref().and_then(|id| HeaderValue::from_bytes(id).ok())
        {
            headers.insert(LAST_EVENT_ID, id);
        }
        self.response = Some(open(endpoint, headers).await?);
        self.parser.reconnect();
        Ok(())
    }

    /// Reads to the end in the background, so that the connection goes back to the pool.
    pub(crate) fn release(self) {
        let Some(mut response) = self.response else { return };
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move {
            while let Ok(Some(_)) = response.chunk().await {}
        }));
    }
}

/// Opens an event stream with a GET.
pub(crate) async fn open(endpoint: &Endpoint, headers: HeaderMap) -> Result<Response, Error> {
    let response = endpoint.expect_success(endpoint.get(headers).await?).await?;
    if is_event_stream(&response) {
        Ok(response)
    } else {
        Err(Error::bad_answer("a GET was answered with something other than an event stream"))
    }
}
