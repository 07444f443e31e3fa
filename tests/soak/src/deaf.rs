//! Peers that start a flood of output and never read it.

use std::time::Duration;

use anyhow::{Context, Result};
use compere::types::{ProtocolVersion, meta};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::count;
use crate::server::Site;

pub(crate) async fn visit(site: &Site) -> Result<()> {
    let version = ProtocolVersion::LATEST.as_str();
    let meta = json!({ meta::PROTOCOL_VERSION: version, meta::CLIENT_CAPABILITIES: {}, "progressToken": 1 });
    let params = json!({ "name": "flood", "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let call = format!("{call}\n");

    // A pipe has one peer, which the server waits for as long as it stays.
    let mut pipe = TcpStream::connect(site.lines).await?;
    pipe.write_all(call.as_bytes()).await?;

    let mut http = TcpStream::connect(site.http).await?;
    let request = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {version}\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: flood\r\nContent-Length: {}\r\n\r\n{call}",
        call.len()
    );
    http.write_all(request.as_bytes()).await?;
    // Writing is the one way to see the server hang up without reading.
    let dropped = async {
        while http.write_all(b"\r\n").await.is_ok() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    let patience = Duration::from_secs(25);
    timeout(patience, dropped).await.context("the server kept a peer that never reads")?;
    count("pairs of peers that never read");
    Ok(())
}
