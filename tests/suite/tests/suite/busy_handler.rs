//! A handler that never yields, on a pipe that the runtime's own driver reads.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use compere::transport::{Lines, serve};
use compere::{Server, Tool};
use serde_json::{Value, json};

use crate::support::modern;

#[test]
fn an_async_tool_that_never_yields_does_not_hold_up_other_calls() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
    let meeting = Arc::new(Barrier::new(2));
    let inside = meeting.clone();
    let busy = move || {
        let inside = inside.clone();
        async move {
            inside.wait();
            inside.wait();
        }
    };
    let server = Server::builder("busy", "1")
        .tool(Tool::new("busy", busy).description("Keeps its worker"))
        .build()
        .unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    far.set_nonblocking(true).unwrap();
    near.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    runtime.spawn(async move {
        let (reader, writer) = tokio::net::UnixStream::from_std(far).unwrap().into_split();
        serve(server, Lines::new(reader, writer)).await
    });
    let send = |message: Value| (&near).write_all(format!("{message}\n").as_bytes()).unwrap();
    let mut lines = BufReader::new(&near).lines();

    for round in 0..5 {
        // Lets both workers fall asleep, which is when only one of them listens for input.
        std::thread::sleep(Duration::from_millis(50));
        send(modern("busy", "tools/call", json!({ "name": "busy" })));
        meeting.wait();
        send(modern(round, "tools/list", json!({})));
        let first = lines.next().unwrap();
        meeting.wait();
        let id = |line: String| serde_json::from_str::<Value>(&line).unwrap()["id"].take();
        assert_eq!(id(first.expect("the list waited for the busy tool")), round);
        assert_eq!(id(lines.next().unwrap().unwrap()), "busy");
    }
}
