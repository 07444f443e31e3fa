//! How long a client waits before it opens a legacy server's GET stream again.
//!
//! The server is an authorizer that answers by itself. With no socket, the clock can be paused.

use std::sync::{Arc, Mutex};

use compere_http_client::reqwest::{Method, Response};
use compere_http_client::{Authorizer, HttpTransport, UnsignedRequest};
use compere_transport::{BoxFuture, Connect, Error, Hints};
use compere_types::jsonrpc::{Limits, Params, Request};
use futures_util::StreamExt;
use tokio::time::Instant;

/// The status and the whole body of the answer to a GET.
type Get = (u16, &'static str);

const EMPTY: Get = (200, "");
const HELLO: &str = r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-11-25"}}"#;

struct Scripted {
    gets: Vec<Get>,
    asked_at: Arc<Mutex<Vec<Instant>>>,
}

impl Authorizer for Scripted {
    fn send<'a>(&'a self, request: UnsignedRequest<'a>) -> BoxFuture<'a, Result<Response, Error>> {
        let (kind, (status, body)) = if *request.method() == Method::GET {
            let mut asked_at = self.asked_at.lock().unwrap();
            assert!(asked_at.len() <= self.gets.len(), "it asked again after a 405");
            let answer = self.gets.get(asked_at.len()).copied().unwrap_or((405, ""));
            asked_at.push(Instant::now());
            ("text/event-stream", answer)
        } else {
            ("application/json", (200, HELLO))
        };
        let head = http::Response::builder().status(status).header("content-type", kind);
        Box::pin(std::future::ready(Ok(Response::from(head.body(body).unwrap()))))
    }
}

/// The milliseconds that the client waits after each of `gets`. The GET after those gets a 405.
async fn waits_after(gets: &[Get]) -> Vec<u128> {
    let asked_at = Arc::new(Mutex::new(Vec::new()));
    let server = Scripted { gets: gets.to_vec(), asked_at: asked_at.clone() };
    let transport = HttpTransport::new("http://scripted.invalid/mcp").auth(server);
    let exchange = transport.connect(Limits::default()).await.unwrap();
    let hello = Request::new(0, "initialize", Params::default());
    exchange.call(hello, Hints::default()).next().await.unwrap().unwrap();
    let mut incoming = exchange.incoming().await;
    while incoming.next().await.is_some() {}
    let asked_at = asked_at.lock().unwrap();
    asked_at.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_wait_doubles_up_to_30_seconds_after_clean_closes_and_failures_alike() {
    for vain in [EMPTY, (200, ": bye\n\n"), (503, "")] {
        let mut gets = [vain; 40];
        gets[0] = EMPTY;
        let waits = waits_after(&gets).await;
        assert_eq!(waits[..6], [500, 1000, 2000, 4000, 8000, 16_000], "{vain:?}");
        assert_eq!(waits[6..], [30_000; 34], "{vain:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_makes_the_wait_short_again() {
    let message = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";
    assert_eq!(waits_after(&[EMPTY, EMPTY, (200, message), EMPTY]).await, [500, 1000, 500, 1000]);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_no_message_does_not_make_the_wait_short_again() {
    for body in ["event: ping\ndata: 1\n\n", "data: connected\n\n"] {
        assert_eq!(waits_after(&[(200, body); 4]).await, [500, 1000, 2000, 4000], "{body:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_retry_is_obeyed_on_later_connections_too_but_makes_no_busy_loop() {
    for (body, expected) in [
        ("retry: 3000\n\n", [3000, 3000, 3000, 4000]),
        ("retry: 45000\n\n", [45_000; 4]),
        ("retry: 0\n\n", [50, 1000, 2000, 4000]),
    ] {
        assert_eq!(waits_after(&[(200, body), EMPTY, EMPTY, EMPTY]).await, expected, "{body:?}");
    }
}
