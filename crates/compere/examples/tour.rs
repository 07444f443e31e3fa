//! Starts a server on loopback, uses it as a modern and as a legacy client, and prints what happens.

use compere::http::Listener;
use compere::types::{ElicitResult, ProtocolVersion, SubscriptionFilter};
use compere::{Ask, Client, Progress, Server, ToolError, resource, tool};
use serde_json::json;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Today's forecast for one city.
#[tool(read_only)]
async fn forecast(city: String, progress: Progress) -> Result<&'static str, ToolError> {
    progress.report(1, 2);
    match city.as_str() {
        "London" => Ok("Rain."),
        _ => Err(ToolError::new(format!("No forecast for '{city}'."))),
    }
}

async fn confirm(ask: Ask) -> Result<(), ToolError> {
    ask.confirm("sure", "Order an umbrella for £12?").await
}

/// Orders an umbrella, once the user has confirmed.
#[tool(resolver = confirm)]
async fn order_umbrella(server: Server) -> &'static str {
    server.resource_updated("shop://status");
    "Ordered."
}

/// Where the order is.
#[resource("shop://status")]
async fn status() -> &'static str {
    "On its way."
}

async fn visit(url: &str, version: ProtocolVersion) -> Outcome {
    let client = Client::builder("tour", "1.0")
        .protocol_versions(version)
        .on_elicitation(|question| async move {
            println!("    the server asks: {} Yes.", question.message);
            Ok(ElicitResult::accept(json!({ "confirm": true })))
        })
        .connect(url)
        .await?;
    let era = if version.is_modern() { "modern" } else { "legacy" };
    println!("\nA {era} client, at revision {}", client.protocol_version());
    let tools: Vec<_> = client.list_tools().await?.into_iter().map(|tool| tool.name).collect();
    println!("  tools: {}", tools.join(", "));

    for arguments in
        [json!({ "city": "London" }), json!({ "city": "Atlantis" }), json!({ "citty": "Cairo" })]
    {
        println!("  forecast {arguments}");
        let result = client.call_tool("forecast", arguments).on_progress(|update| {
            println!("    progress: {} of {}", update.progress, update.total.unwrap_or_default());
        });
        println!("    {}", result.await?.text());
    }

    let mut changes = client.listen(SubscriptionFilter::new().resource("shop://status")).await?;
    println!("  order_umbrella");
    println!("    {}", client.call_tool("order_umbrella", ()).await?.text());
    if let Some(change) = changes.next().await.transpose()? {
        println!("  changed: {change:?}");
        println!("    {}", client.read_resource("shop://status").await?.text());
    }
    client.close().await;
    Ok(())
}

#[tokio::main]
async fn main() -> Outcome {
    let server = Server::builder("tour", "1.0")
        .tool(forecast)
        .tool(order_umbrella)
        .resource(status)
        .build()?;
    let listener = Listener::bind("127.0.0.1:0").await?.shutdown_on(std::future::pending());
    let url = listener.url();
    println!("One server, at {url}");
    tokio::spawn(listener.serve(compere::http::service(server)));

    visit(&url, ProtocolVersion::V2026_07_28).await?;
    visit(&url, ProtocolVersion::V2025_11_25).await
}
