//! The client that does a little of everything, and does it properly.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use compere::Client;
use compere::client::{ClientBuilder, HttpTransport};
use compere::tasks::TasksClient;
use compere::types::{ElicitResult, ProtocolVersion, SubscriptionFilter};
use serde_json::{Value, json};

use super::server::CAREFUL;

pub(super) struct Careful {
    address: SocketAddr,
    modern: Client,
    /// It stays in the session that it began with, which is called `session`.
    legacy: Client,
    session: String,
}

/// A client that says yes to every question.
pub(crate) fn agreeing() -> ClientBuilder {
    Client::builder("careful", "1")
        .on_elicitation(|_| async { Ok(ElicitResult::accept(json!({ "confirm": true }))) })
}

impl Careful {
    pub(super) async fn connect(address: SocketAddr) -> Result<Self> {
        let modern = connect(address, ProtocolVersion::LATEST).await?;
        let legacy = connect(address, ProtocolVersion::V2025_11_25).await?;
        let session = call(&legacy, "session", json!({})).await?;
        Ok(Self { address, modern, legacy, session })
    }

    /// Gives the bytes that the server had charged to its budget.
    pub(super) async fn visit(&self) -> Result<usize> {
        let newcomer = connect(self.address, ProtocolVersion::V2025_11_25).await?;
        let text = json!({ "text": "x".repeat(100_000) });
        for client in [&self.modern, &self.legacy, &newcomer] {
            ensure!(call(client, "post", text.clone()).await? == "100000");
            ensure!(call(client, "fill", json!({ "bytes": 100_000 })).await?.len() == 100_000);
            client.listen(SubscriptionFilter::new().resource("page://one")).await?;
        }
        newcomer.close().await;
        ensure!(call(&self.modern, "import", text).await? == "100000");
        ensure!(call(&self.legacy, "session", json!({})).await? == self.session, "it was evicted");
        Ok(call(&self.modern, "charged", json!({})).await?.parse()?)
    }
}

async fn connect(address: SocketAddr, version: ProtocolVersion) -> Result<Client> {
    let transport = HttpTransport::new(format!("http://{address}/mcp")).bearer(CAREFUL);
    let client = agreeing().protocol_versions(version).extension(TasksClient::new());
    Ok(client.total_timeout(Duration::from_secs(30)).connect(transport).await?)
}

async fn call(client: &Client, tool: &'static str, arguments: Value) -> Result<String> {
    Ok(client.call_tool(tool, arguments).await.context(tool)?.into_result()?.text())
}
