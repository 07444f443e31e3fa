//! The limits on time, a second to each side, on the paused clock.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use compere::Tool;
use compere::http::{Listener, service};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{advance, sleep, timeout};

use crate::caps::paused;
use crate::support::*;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn a_call_has_120_seconds_without_progress_and_an_hour_in_all() {
    const IDLE: &str = "after 120s. To wait longer, raise `timeout`";
    const TOTAL: &str = "after 3600s. To wait longer, raise `total_timeout`";

    paused(async || {
        for version in [LEGACY, MODERN] {
            for (reports, gap, expected) in [
                (1, 119, "Ok("),
                (1, 121, IDLE),
                (61, 59, "Ok("),  // 3,599 s
                (277, 13, TOTAL), // 3,601 s
                (u32::MAX, 119, TOTAL),
            ] {
                let (wire, client) = Wire::from(client(), version).await;
                let script = tokio::spawn(async move {
                    let asked = wire.receive().await;
                    for step in 0..reports {
                        sleep(seconds(gap)).await;
                        let report = json!({ "progressToken": asked["id"], "progress": step });
                        wire.send(notification("progress", report)).await;
                    }
                    wire.send(result_for(&asked, json!({ "contents": [] }))).await;
                    while wire.line().await.is_some() {}
                });
                assert_has(format!("{:?}", client.read_resource("app://x").await), expected);
                script.abort();
            }
        }
    });
}

#[test]
fn a_session_may_be_idle_for_just_under_24_hours_each_time() {
    paused(async || {
        let session = Web::start(demo(&Gate::default())).session(LEGACY).await;
        for (idle, status) in [(86_399, 200), (86_399, 200), (86_400, 404)] {
            advance(seconds(idle)).await;
            assert_eq!(session.post(request(1, "ping", json!({}))).await.status, status);
        }
    });
}

#[test]
fn a_body_may_stall_for_just_under_30_seconds_each_time() {
    paused(async || {
        let web = Web::start(demo(&Gate::default()));
        for (gap, status, expected) in [(29, 200, "serverInfo"), (31, 408, "body_timeout")] {
            let parts = stream::iter([initialize(LEGACY).to_string(), " ".to_owned()]);
            let slow = parts.then(move |part| async move {
                sleep(seconds(gap)).await;
                io::Result::Ok(part)
            });
            let mut answer = web.send("POST", Body::from_stream(slow)).await;
            assert_eq!(answer.status, status);
            assert_has(answer.message().await, expected);
        }
    });
}

#[test]
fn headers_may_take_just_under_30_seconds() {
    async fn begin(address: SocketAddr) -> TcpStream {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(b"GET /ready HTTP/1.1\r\nhost: localhost\r\n").await.unwrap();
        socket
    }

    async fn finish(mut socket: TcpStream) {
        socket.write_all(b"connection: close\r\n\r\n").await.unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        assert_has(answer, "HTTP/1.1 200");
    }

    paused(async || {
        // While a blocking task runs, the paused clock does not jump ahead of the sockets.
        let (_hold, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let listener = Listener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr();
        let service = service(demo(&Gate::default()).build().unwrap());
        tokio::spawn(listener.shutdown_on(std::future::pending()).serve(service));

        let (in_time, mut late) = (begin(address).await, begin(address).await);
        // Connections are accepted in order, so after this the time of those two is running.
        finish(begin(address).await).await;
        advance(seconds(29)).await;
        finish(in_time).await;
        late.write_all(b"x-more: does not buy time\r\n").await.unwrap();
        advance(seconds(2)).await;
        assert_eq!(late.read(&mut [0]).await.unwrap_or(0), 0);
    });
}

#[test]
fn an_answer_becomes_a_stream_once_it_has_taken_15_seconds() {
    paused(async || {
        for (time, is_stream) in [(14, false), (16, true)] {
            let slow = Tool::new("slow", move || sleep(seconds(time)));
            let web = Web::start(demo(&Gate::default()).tool(slow));
            let call = modern(1, "tools/call", json!({ "name": "slow" }));
            let mut answer = web.post_modern(call).await;
            assert_eq!(answer.is_stream(), is_stream);
            assert!(answer.message().await["result"].is_object());
        }
    });
}

#[test]
fn a_quiet_stream_gets_a_comment_every_15_seconds_and_no_sooner() {
    paused(async || {
        let web = Web::start(demo(&Gate::default()));
        let listen = modern(1, "subscriptions/listen", json!({ "notifications": {} }));
        let mut stream = web.post_modern(listen).await;
        assert_has(stream.message().await, "acknowledged");
        for _ in 0..3 {
            assert!(timeout(seconds(14), stream.chunk()).await.is_err());
            assert_eq!(timeout(seconds(2), stream.chunk()).await.unwrap().unwrap(), ":\n\n");
        }
    });
}
