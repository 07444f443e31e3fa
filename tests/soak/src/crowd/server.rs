//! The server that the two clients share. Each has a token.

use std::time::Duration;

use anyhow::Result;
use compere::auth::{Protection, StaticTokens};
use compere::http::{HttpService, Listener};
use compere::tasks::{AsTask, CurrentTask, Tasks};
use compere::{Ask, Call, HandlerError, Principal, Server, resource, tool};
use tokio::io::AsyncReadExt;

pub(super) const CAREFUL: &str = "the-careful-clients-token";
pub(super) const CARELESS: &str = "the-careless-clients-token";

#[tool(read_only)]
async fn fill(bytes: usize) -> String {
    // So that many calls are let in before the first has its answer.
    tokio::time::sleep(Duration::from_millis(50)).await;
    "x".repeat(bytes)
}

async fn confirm(ask: Ask) -> Result<(), HandlerError> {
    ask.confirm("sure", "Sure?").await
}

#[tool(resolver = confirm)]
async fn post(text: String) -> usize {
    text.len()
}

#[tool]
async fn import(text: String, #[extract] task: CurrentTask) -> Result<usize, HandlerError> {
    task.ask().confirm("sure", "Sure?").await?;
    Ok(text.len())
}

#[tool]
async fn export(bytes: usize) -> String {
    "x".repeat(bytes)
}

#[tool(read_only)]
async fn session(call: Call) -> String {
    format!("{:?}", call.session())
}

#[tool(read_only)]
async fn charged(call: Call) -> usize {
    call.server().budget().used()
}

#[resource("page://{name}")]
async fn page(name: String) -> String {
    name
}

/// Prints its address, and serves until its stdin closes.
pub(crate) async fn serve() -> Result<()> {
    let server = Server::builder("crowd", "1").extension(Tasks::new()).resource(page);
    let server = server.tool(fill).tool(post).tool(session).tool(charged);
    let server = server.tool(import().task_only()).tool(export().task_only()).build()?;
    let tokens = StaticTokens::new()
        .token(CAREFUL, Principal::new("careful"))
        .token(CARELESS, Principal::new("careless"));
    let listener = Listener::bind("127.0.0.1:0").await?;
    let service = HttpService::builder(server).public_url(&listener.url());
    let service = service.protect(Protection::builder(tokens)).build()?;
    println!("{}", listener.local_addr());
    listener.shutdown_on(async { drop(tokio::io::stdin().read_u8().await) }).serve(service).await;
    Ok(())
}
