//! Caps the allocations of a plain call, so that a slide in speed shows without timing anything.
//!
//! If a change needs more, raise the cap in the same commit and say what the allocation buys.

use std::future::poll_fn;

use compere::http::HttpService;
use http_body_util::BodyExt;
use tower_service::Service;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add","arguments":{"a":20,"b":22},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#;
const MOST_ALLOCATIONS: u64 = 30;
const MOST_BYTES: u64 = 10 << 10;

fn request() -> http::Request<String> {
    http::Request::post("/mcp")
        .header("host", "127.0.0.1")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "add")
        .body(CALL.to_owned())
        .unwrap()
}

#[test]
fn a_plain_call_makes_few_allocations() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _inside = runtime.enter();
    let server = compere_bench::server(0).build().unwrap();
    let mut service = HttpService::builder(server).build().unwrap();
    let mut call = |request| {
        runtime.block_on(async {
            poll_fn(|context| Service::<http::Request<String>>::poll_ready(&mut service, context))
                .await
                .unwrap();
            service.call(request).await.unwrap().into_body().collect().await.unwrap().to_bytes()
        })
    };
    call(request());

    let (second, mut answer) = (request(), None);
    let counted = allocation_counter::measure(|| answer = Some(call(second)));

    let answer = String::from_utf8(answer.unwrap().into()).unwrap();
    assert!(answer.contains(r#""structuredContent":{"sum":42}"#), "{answer}");
    assert!(counted.count_total > 0, "the counter saw nothing");
    // With serde_json's `arbitrary_precision`, each number that is read or copied is a string.
    let for_numbers = if size_of::<serde_json::Number>() == size_of::<String>() { 5 } else { 0 };
    assert!(counted.count_total <= MOST_ALLOCATIONS + for_numbers, "{counted:?}");
    assert!(counted.bytes_total <= MOST_BYTES, "{counted:?}");
}
