//! A server behind OAuth, and a client that logs in to it. Bring an identity provider that issues
//! JWTs for the server's URL, with the scopes `notes:read` and `notes:write`.
//!
//! ```text
//! protected serve ISSUER ADDR           serves http://ADDR/mcp
//! protected note URL TOKEN_FILE [TEXT]  adds a note if there is one, and lists them
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};

use compere::auth::{FileStore, Jwt, OAuth, Protection};
use compere::client::HttpTransport;
use compere::http::{HttpService, Listener};
use compere::{Client, Principal, Server, State, tool};
use serde_json::json;

type Notes = Arc<Mutex<HashMap<Principal, Vec<String>>>>;

/// The caller's own notes, one on each line.
#[tool(read_only)]
async fn list_notes(caller: Principal, State(notes): State<Notes>) -> String {
    let notes = notes.lock().unwrap();
    notes.get(&caller).map_or("No notes yet.".into(), |own| own.join("\n"))
}

/// Adds a note.
#[tool(scopes = ["notes:write"])]
async fn add_note(text: String, caller: Principal, State(notes): State<Notes>) -> &'static str {
    notes.lock().unwrap().entry(caller).or_default().push(text);
    "Noted."
}

async fn serve(issuer: &str, address: &str) -> Result<(), Box<dyn Error>> {
    let server = Server::builder("notes", "1.0").state(Notes::default());
    let server = server.tool(list_notes).tool(add_note).build()?;
    let listener = Listener::bind(address).await?;
    let service = HttpService::builder(server)
        .public_url(&listener.url())
        .protect(Protection::builder(Jwt::new(issuer)).scopes(["notes:read"]))
        .build()?;
    println!("Serving at {}", listener.url());
    listener.serve(service).await;
    Ok(())
}

/// The browser opens on the first run, and once more when a note is first added.
async fn note(url: &str, token_file: &str, text: Option<&str>) -> Result<(), Box<dyn Error>> {
    let oauth = OAuth::browser("Notes example").store(FileStore::new(token_file));
    let client = Client::connect(HttpTransport::new(url).auth(oauth)).await?;
    if let Some(text) = text {
        client.call_tool("add_note", json!({ "text": text })).await?;
    }
    println!("{}", client.call_tool("list_notes", json!({})).await?.text());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match *arguments.iter().map(String::as_str).collect::<Vec<_>>() {
        ["serve", issuer, address] => serve(issuer, address).await,
        ["note", url, token_file] => note(url, token_file, None).await,
        ["note", url, token_file, text] => note(url, token_file, Some(text)).await,
        _ => {
            Err("usage: protected serve ISSUER ADDR | protected note URL TOKEN_FILE [TEXT]".into())
        }
    }
}
