//! Calls `add` as many times as each line of stdin says, and then prints a line.
//!
//! The server is at `--url URL`, or is the program `--child PATH`. With neither, 32 clients share
//! one server in this process.

use compere::Client;
use compere_bench::{option, server};
use serde_json::json;
use tokio::task::JoinSet;

type Error = Box<dyn std::error::Error + Send + Sync>;

async fn add(client: Client, calls: usize) -> Result<(), Error> {
    for _ in 0..calls {
        let result = client.call_tool("add", json!({ "a": 20, "b": 22 })).await?;
        if result.text() != r#"{"sum":42}"# {
            return Err(format!("wrong answer: {result:?}").into());
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let builder = || Client::builder("bench", "0");
    let mut clients = Vec::new();
    if let Some(url) = option("--url") {
        clients.push(builder().connect(&url).await?);
    } else if let Some(program) = option("--child") {
        clients.push(builder().connect(std::process::Command::new(program)).await?);
    } else {
        let server = server(0).build()?;
        for _ in 0..32 {
            clients.push(builder().connect(server.clone()).await?);
        }
    }
    // As a host does. From here on, the client checks each result against the tool's schema.
    for client in &clients {
        client.list_tools().await?;
    }
    for line in std::io::stdin().lines() {
        let calls = line?.parse::<usize>()? / clients.len();
        let tasks: JoinSet<_> = clients.iter().map(|client| add(client.clone(), calls)).collect();
        tasks.join_all().await.into_iter().collect::<Result<(), _>>()?;
        println!("done");
    }
    Ok(())
}
