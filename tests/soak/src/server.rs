//! The server under load. Its time-outs and tables are small, so that a short run fills them.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use compere::http::{HttpService, Listener};
use compere::transport::Lines;
use compere::{Args, Ask, HandlerError, JsonSchema, Log, Progress, Server, schemars};
use compere::{resource, tool};
use tokio::net::TcpListener;
use tokio::time::sleep;

/// What a tool panics with.
pub(crate) const MEANT: &str = "meant";
/// How long the server waits for a peer that has left, or does not read.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

#[derive(serde::Deserialize, JsonSchema)]
struct Marked {
    mark: String,
}

#[tool(read_only)]
async fn echo(mark: String) -> String {
    mark
}

#[tool]
async fn slow(mark: String, progress: Progress, log: Log) -> String {
    for step in 1..4 {
        progress.send(step.into(), None, Some(&mark));
        log.info("step");
        sleep(Duration::from_millis(10)).await;
    }
    mark
}

#[tool]
async fn endless(mark: String, progress: Progress) {
    progress.send(1.0, None, Some(&mark));
    std::future::pending().await
}

#[tool]
async fn flood(progress: Progress) {
    let message = "-".repeat(64 << 10);
    for step in 1..u32::MAX {
        progress.send(step.into(), None, Some(&message));
        sleep(Duration::from_millis(5)).await;
    }
}

#[tool]
async fn panics(Args(_): Args<Marked>) {
    std::panic::panic_any(MEANT)
}

async fn confirm(Args(Marked { mark }): Args<Marked>, ask: Ask) -> Result<(), HandlerError> {
    ask.confirm("sure", mark).await
}

#[tool(resolver = confirm)]
async fn asks(Args(Marked { mark }): Args<Marked>) -> String {
    mark
}

#[resource("mark://{mark}")]
async fn page(mark: String) -> String {
    mark
}

/// One server, at two addresses.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) http: SocketAddr,
    /// The stdio framing, over TCP.
    pub(crate) lines: SocketAddr,
}

impl Site {
    pub(crate) async fn start() -> Result<Self> {
        let server = Server::builder("soak", "1").memory_budget(32 << 20);
        let server = server.session_idle_timeout(2 * PATIENCE).round_timeout(2 * PATIENCE);
        let server = server.tool(echo).tool(slow).tool(endless).tool(flood).tool(panics).tool(asks);
        let server = server.resource(page).build()?;

        let service =
            HttpService::builder(server.clone()).detached_call_timeout(PATIENCE).build()?;
        let listener = Listener::bind("127.0.0.1:0").await?.write_timeout(PATIENCE);
        let sockets = TcpListener::bind("127.0.0.1:0").await?;
        let site = Self { server, http: listener.local_addr(), lines: sockets.local_addr()? };
        tokio::spawn(listener.shutdown_on(std::future::pending()).serve(service));
        let server = site.server.clone();
        tokio::spawn(async move {
            loop {
                let (reader, writer) = sockets.accept().await.unwrap().0.into_split();
                tokio::spawn(compere::transport::serve(server.clone(), Lines::new(reader, writer)));
            }
        });
        Ok(site)
    }

    /// Has the server drop all that it can do without, and gives the bytes that are still charged.
    pub(crate) async fn let_go(&self) -> Result<usize> {
        // Records that have expired go when the next is made.
        let client = crate::crowd::agreeing().connect(self.server.clone()).await?;
        client.call_tool("asks", serde_json::json!({ "mark": "" })).await?;
        client.close().await;
        sleep(Duration::from_millis(50)).await;
        let budget = self.server.budget();
        let _ = budget.charge_to(None).try_resize(budget.limit() / 8 * 7);
        Ok(budget.used())
    }
}
