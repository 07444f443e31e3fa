//! The benchmark server on tower-mcp.

#[path = "../../common.rs"]
mod common;
#[path = "../../types.rs"]
mod types;

use tower_mcp::{BoxError, CallToolResult, McpRouter, StdioTransport, ToolBuilder};
use types::{Add, Echo, Search, Sum};

async fn add(Add { a, b }: Add) -> tower_mcp::Result<CallToolResult> {
    CallToolResult::from_serialize(&Sum { sum: a + b })
}

async fn echo(Echo { text }: Echo) -> tower_mcp::Result<CallToolResult> {
    Ok(CallToolResult::text(text))
}

async fn search(search: Search) -> tower_mcp::Result<CallToolResult> {
    Ok(CallToolResult::text(search.query))
}

fn router() -> McpRouter {
    let add = ToolBuilder::new("add")
        .description("Add two integers")
        .output_schema_for::<Sum>()
        .handler(add);
    let echo = ToolBuilder::new("echo").description("Return the text").handler(echo);
    let mut router =
        McpRouter::new().server_info("bench", "0").tool(add.build()).tool(echo.build());
    for name in common::extra_tools() {
        let tool = ToolBuilder::new(name).description("Search the records").handler(search);
        router = router.tool(tool.build());
    }
    router
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    #[cfg(feature = "http")]
    if let Some(address) = common::option("--http") {
        use tower_mcp::{HttpTransport, SubscriptionLimits};
        let transport = HttpTransport::new(router())
            // Naming the server in every result is optional, and costs time.
            .stamp_server_info(false)
            // The default, 256, is fewer streams than `listen-memory` opens.
            .subscription_limits(SubscriptionLimits::default().max_active(10_000));
        return Ok(common::serve(&address, transport.into_router_at("/mcp")).await?);
    }

    // Not `SyncStdioTransport`: it runs one request at a time and sends no notifications.
    Ok(StdioTransport::new(router()).run().await?)
}
