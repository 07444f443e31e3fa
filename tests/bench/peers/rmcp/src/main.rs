//! The benchmark server on rmcp. `--blocking-stdio` picks `stdio()` over the faster `stdio_pipes()`.

#[path = "../../common.rs"]
mod common;
#[path = "../../types.rs"]
mod types;

use std::sync::Arc;

use rmcp::handler::server::common::schema_for_type;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{ServerCapabilities, ServerConfig, SubscriptionFilter, Tool};
use rmcp::transport::io::{stdio, stdio_pipes};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use types::{Add, Echo, Search, Sum};

/// rmcp builds a handler for every stateless request, so the router is shared.
#[derive(Clone)]
struct Server {
    tools: Arc<ToolRouter<Self>>,
}

#[tool_router]
impl Server {
    #[tool(description = "Add two integers")]
    fn add(&self, Parameters(Add { a, b }): Parameters<Add>) -> Json<Sum> {
        Json(Sum { sum: a + b })
    }

    #[tool(description = "Return the text")]
    fn echo(&self, Parameters(Echo { text }): Parameters<Echo>) -> String {
        text
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.build())
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut tools = Server::tool_router();
    for name in common::extra_tools() {
        let tool = Tool::new(name, "Search the records", schema_for_type::<Search>());
        tools
            .add_route(ToolRoute::new(tool, |Parameters(search): Parameters<Search>| search.query));
    }
    let server = Server { tools: Arc::new(tools) };

    #[cfg(feature = "http")]
    if let Some(address) = common::option("--http") {
        use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
        use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
        // Inside a session rmcp answers with SSE whatever this says.
        let config = StreamableHttpServerConfig::default().with_json_response(true);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
        let app = axum::Router::new().route_service("/mcp", service);
        return Ok(common::serve(&address, app).await?);
    }

    let running = if std::env::args().any(|arg| arg == "--blocking-stdio") {
        server.serve(stdio()).await?
    } else {
        server.serve(stdio_pipes()).await?
    };
    running.waiting().await?;
    Ok(())
}
