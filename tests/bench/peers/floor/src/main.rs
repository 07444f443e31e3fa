//! The floor: it reads each request, parses no JSON, and answers with constant bytes of a real
//! answer's size. Over HTTP it is one axum route, over stdio a blocking loop.

#[path = "../../common.rs"]
mod common;

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, header::CONTENT_TYPE};
use axum::response::Response;
use futures_util::{StreamExt, stream};

const ADD: &str = r#"{"jsonrpc":"2.0","id":1000000,"result":{"resultType":"complete","content":[{"type":"text","text":"{\"sum\":42}"}],"structuredContent":{"sum":42},"isError":false}}"#;
const SEARCH: &str = r#"{"$schema":"https://json-schema.org/draft/2020-12/schema","properties":{"limit":{"description":"Most results to return","format":"int64","type":"integer"},"offset":{"description":"Results to skip","format":"int64","type":"integer"},"query":{"description":"Text to search for","type":"string"},"tags":{"description":"Tags to filter by","items":{"type":"string"},"type":"array"},"verbose":{"description":"Include details","type":"boolean"}},"required":["query","limit","offset","verbose","tags"],"title":"Search","type":"object"}"#;
const ACKNOWLEDGED: &str =
    "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/subscriptions/acknowledged\"}\n\n";
/// One line of the text that the harness sends to `echo`, as JSON.
const LINE: &str = r"The quick brown fox jumps over the lazy dog, again and again...\n";

fn result(members: &str) -> &'static str {
    format!(r#"{{"jsonrpc":"2.0","id":1000000,"result":{{"resultType":"complete",{members}}}}}"#)
        .leak()
}

#[tokio::main]
async fn http(address: &str) -> io::Result<()> {
    let tools: Vec<_> = ["add".into(), "echo".into()]
        .into_iter()
        .chain(common::extra_tools())
        .map(|name| {
            format!(
                r#"{{"name":"{name}","description":"Search the records","inputSchema":{SEARCH}}}"#
            )
        })
        .collect();
    let list = result(&format!(r#""tools":[{}]"#, tools.join(",")));
    // Built on first use, to keep it out of the idle memory.
    static ECHO: std::sync::LazyLock<&str> = std::sync::LazyLock::new(|| {
        result(&format!(r#""content":[{{"type":"text","text":"{}"}}]"#, LINE.repeat(1 << 14)))
    });

    let answer = move |request: Request| async move {
        let (head, body) = request.into_parts();
        let mut chunks = body.into_data_stream();
        while let Some(Ok(_)) = chunks.next().await {}
        let header = |name| head.headers.get(name).map(HeaderValue::as_bytes);
        let (media_type, body) = match (header("mcp-method"), header("mcp-name")) {
            (Some(b"subscriptions/listen"), _) => {
                let first = Ok::<_, Infallible>(Bytes::from(ACKNOWLEDGED));
                (
                    "text/event-stream",
                    Body::from_stream(stream::iter([first]).chain(stream::pending())),
                )
            }
            (Some(b"tools/list"), _) => ("application/json", list.into()),
            (_, Some(b"echo")) => ("application/json", (*ECHO).into()),
            _ => ("application/json", ADD.into()),
        };
        let mut response = Response::new(body);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response
    };
    common::serve(address, axum::Router::new().route("/mcp", axum::routing::post(answer))).await
}

fn stdio() -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        line.clear();
        writeln!(output, "{ADD}")?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    output.flush()
}

fn main() -> io::Result<()> {
    common::option("--http").map_or_else(stdio, |address| http(&address))
}
