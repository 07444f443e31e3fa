//! An extension with one method of its own. It speaks stdio, or with `--http ADDR` serves `/mcp`.

use compere::Server;
use compere::server::Extension;
use compere::types::methods::Method;
use compere::types::{ProtocolVersion, Versions};
use serde::{Deserialize, Serialize};

const TITLES: [&str; 3] = ["Bleak House", "The House of Mirth", "Middlemarch"];

/// Both sides use this one declaration: a client calls `client.request::<Search>(..)`.
enum Search {}

impl Method for Search {
    const NAME: &'static str = "com.example/catalog.search";
    const VERSIONS: Versions = Versions::only(ProtocolVersion::V2026_07_28);
    type Params = Query;
    type Result = Found;
}

#[derive(Serialize, Deserialize)]
struct Query {
    query: String,
}

#[derive(Serialize, Deserialize)]
struct Found {
    items: Vec<String>,
}

/// Only a client that declares `com.example/catalog` gets an answer.
fn catalog() -> Extension {
    Extension::new("com.example/catalog").method::<Search, _>(|Query { query }, _call| async move {
        let query = query.to_lowercase();
        let matching = TITLES.into_iter().filter(|title| title.to_lowercase().contains(&query));
        Ok(Found { items: matching.map(String::from).collect() })
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder("catalog", "1.0").extension(catalog()).build()?;
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => compere::stdio::serve(server).await?,
        [flag, address] if flag == "--http" => compere::http::serve(server, address).await?,
        _ => return Err("usage: catalog [--http ADDR]".into()),
    }
    Ok(())
}
