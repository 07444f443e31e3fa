//! A server and a client on rmcp: `server weather [--http ADDR]`, or `client MODE TARGET...`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::*;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpClientTransport, StreamableHttpService, TokioChildProcess};
use rmcp::{RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

#[derive(Clone)]
struct Weather;

#[tool_router]
impl Weather {
    #[tool(description = "The forecast")]
    fn forecast(&self, Parameters(Place { city }): Parameters<Place>) -> Result<String, String> {
        if city == "London" {
            Ok("Rain.".into())
        } else {
            Err(format!("No forecast for '{city}'."))
        }
    }
}

#[tool_handler]
impl ServerHandler for Weather {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let text = format!("{}: Sun.", request.uri.trim_start_matches("weather://"));
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri)]).into())
    }
}

async fn visit(mode: &str, target: &str, arguments: &[&str]) -> Result<()> {
    let lifecycle = match mode {
        "legacy" => ClientLifecycleMode::Initialize,
        _ => ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        },
    };
    let client = if target.starts_with("http://") {
        ().serve_with_lifecycle(StreamableHttpClientTransport::from_uri(target), lifecycle).await?
    } else {
        let mut command = tokio::process::Command::new(target);
        command.args(arguments);
        ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    };
    client.list_all_tools().await?;
    let forecast = async |city| {
        let params =
            serde_json::from_value(json!({ "name": "forecast", "arguments": { "city": city } }))?;
        anyhow::Ok(json!(client.call_tool(params).await?))
    };
    let (london, unknown) = (forecast("London").await?, forecast("Atlantis").await?);
    let cairo =
        json!(client.read_resource(ReadResourceRequestParams::new("weather://Cairo")).await?);
    let seen = json!({
        "version": client.peer_info().context("no handshake")?.protocol_version,
        "london": london["content"][0]["text"],
        "atlantis": unknown["isError"] == true && unknown.to_string().contains("No forecast for 'Atlantis'."),
        "cairo": cairo["contents"][0]["text"],
    });
    println!("{seen}");
    client.cancel().await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["client", mode, target, rest @ ..] => visit(mode, target, rest).await?,
        ["server", _] => drop(Weather.serve(rmcp::transport::stdio()).await?.waiting().await?),
        ["server", _, "--http", address] => {
            let sessions = Arc::new(LocalSessionManager::default());
            let service = StreamableHttpService::new(|| Ok(Weather), sessions, Default::default());
            let listener = tokio::net::TcpListener::bind(address).await?;
            axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await?;
        }
        _ => bail!("usage: server weather [--http ADDR] | client MODE TARGET..."),
    }
    Ok(())
}
