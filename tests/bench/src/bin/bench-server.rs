//! Serves on stdio, or with `--http ADDR`. `--tools N` adds tools to list, and `--publish NAME` a
//! tool that tells every listener of a change.

use compere::types::Change;
use compere::{Server, Tool};
use compere_bench::{option, server};

async fn publish(server: Server) {
    server.publish(Change::Tools);
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut builder = server(option("--tools").map_or(Ok(0), |count| count.parse())?);
    if let Some(name) = option("--publish") {
        builder = builder.tool(Tool::new(name, publish).description("Publish a change"));
    }
    let server = builder.build()?;
    #[cfg(feature = "http")]
    if let Some(address) = option("--http") {
        return Ok(compere::http::serve(server, address).await?);
    }
    Ok(compere::stdio::serve(server).await?)
}
