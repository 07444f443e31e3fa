//! The benchmark client on rmcp. It takes `--url URL` or `--child PATH`, calls `add` as many times
//! as each line of stdin says, and then prints a line.

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, Peer, RoleClient};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde_json::Map;

type Error = Box<dyn std::error::Error + Send + Sync>;

async fn add(client: Peer<RoleClient>, calls: usize) -> Result<(), Error> {
    for _ in 0..calls {
        let arguments = Map::from_iter([("a".into(), 20.into()), ("b".into(), 22.into())]);
        let result =
            client.call_tool(CallToolRequestParams::new("add").with_arguments(arguments)).await?;
        let text = result.content.first().and_then(|block| block.as_text());
        if text.is_none_or(|block| block.text != r#"{"sum":42}"#) {
            return Err(format!("wrong answer: {result:?}").into());
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let client = match arguments.as_slice() {
        [option, url] if option == "--url" => {
            let transport = StreamableHttpClientTransport::from_uri(url.as_str());
            ().serve_with_lifecycle(transport, lifecycle).await?
        }
        [option, program] if option == "--child" => {
            let transport = TokioChildProcess::new(tokio::process::Command::new(program))?;
            ().serve_with_lifecycle(transport, lifecycle).await?
        }
        _ => return Err("usage: --url URL | --child PATH".into()),
    };
    client.list_all_tools().await?;
    for line in std::io::stdin().lines() {
        tokio::spawn(add(client.peer().clone(), line?.parse()?)).await??;
        println!("done");
    }
    Ok(())
}
