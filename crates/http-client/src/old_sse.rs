//! The HTTP+SSE transport of 2024-11-05, which is a duplex: one stream in, and POSTs out.

use std::sync::Arc;
use std::time::Duration;

use compere_transport::__private::Queue;
use compere_transport::{Duplex, Error, Frame};
use compere_types::ErrorObject;
use compere_types::jsonrpc::{Outline, Response};
use reqwest::header::HeaderMap;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::endpoint::Endpoint;
use crate::events::{self, Events};

/// How long a stream may take to name its endpoint.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a message waits for the POSTs before it, to keep its order. Some servers answer a POST
/// only when its call ends, and that call may need the next message.
const TURN: Duration = Duration::from_millis(250);

pub(crate) struct OldSse {
    events: Mutex<Events>,
    posts: Endpoint,
    /// Answers made here, for requests that the server refused to take.
    refusals: Arc<Queue<Frame>>,
    open_posts: Mutex<JoinSet<Result<(), Error>>>,
}

/// Opens the event stream, and gives it with the URL that it names to post to.
pub(crate) async fn open_stream(endpoint: &Endpoint) -> Result<(Events, String), Error> {
    let open = async {
        let response = events::open(endpoint, HeaderMap::new()).await?;
        let mut events = Events::new(Some(response), endpoint.limits, false);
        while let Some(event) = events.event().await? {
            if let Some(target) = event.endpoint() {
                return Ok((events, target));
            }
        }
        Err(bad("names no endpoint"))
    };
    endpoint.pauses.timeout(PATIENCE, open).await.ok_or_else(|| bad("names no endpoint in time"))?
}

impl OldSse {
    /// On a stream of `events` that has named `target` as the URL to post to.
    pub(crate) fn new(endpoint: &Endpoint, events: Events, target: &str) -> Result<Self, Error> {
        // The user's headers must not follow an endpoint to another origin.
        let url = endpoint.url.join(target.trim()).ok();
        let url = url.filter(|url| url.origin() == endpoint.url.origin());
        let posts =
            Endpoint { url: url.ok_or_else(|| bad("names another origin"))?, ..endpoint.clone() };
        Ok(Self {
            events: Mutex::new(events),
            posts,
            refusals: Arc::default(),
            open_posts: Mutex::default(),
        })
    }
}

fn bad(reason: &str) -> Error {
    Error::bad_answer(format!("the event stream {reason}"))
}

async fn post(posts: Endpoint, refusals: Arc<Queue<Frame>>, message: String) -> Result<(), Error> {
    let answer = posts.post(HeaderMap::new(), message.clone()).await?;
    match posts.expect_success(answer).await {
        // The server did not like this message, so only its own call fails.
        Err(error @ Error::Status { status: 400 | 413 | 429 | 503, .. }) => {
            let refused = Outline::of(message.as_bytes())
                .refuse(ErrorObject::invalid_request(error.to_string()));
            if let Some(response) = refused.into_response() {
                refusals.push(Frame::Whole(Response::encode(&response).into()));
            }
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

impl Duplex for OldSse {
    async fn send(&self, messages: &[String]) -> Result<(), Error> {
        let mut open = self.open_posts.lock().await;
        for message in messages {
            open.spawn(post(self.posts.clone(), self.refusals.clone(), message.clone()));
            while let Ok(Some(ended)) = tokio::time::timeout(TURN, open.join_next()).await {
                ended.map_err(|error| Error::Closed(error.to_string().into()))??;
            }
        }
        Ok(())
    }

    async fn receive(&self, _: usize) -> Result<Option<Frame>, Error> {
        let mut events = self.events.lock().await;
        loop {
            tokio::select! {
                refusal = self.refusals.pop() => return Ok(refusal),
                event = events.event() => match event? {
                    Some(event) if !event.is_message() => {}
                    event => return Ok(event.map(|event| event.data)),
                },
            }
        }
    }

    async fn close(&self) {
        // Dropping this closes the stream, which ends the session.
    }
}
