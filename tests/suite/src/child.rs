//! A stdio server that behaves, or misbehaves, as its first argument says.

use std::io::{BufRead, Read, Write};
use std::process::{Command, exit};
use std::time::Duration;

use compere::{Server, ToolError, tool};
use serde_json::{Value, json};

#[tool]
fn chatter() -> Result<String, ToolError> {
    println!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"stray":true}}}}"#);
    // Far more than a pipe holds.
    eprintln!("{}", "noise\n".repeat(40_000));
    let mut input = String::new();
    std::io::stdin().read_to_string(&mut input)?;
    Ok(format!("stdin had {} bytes", input.len()))
}

#[tool]
async fn dawdle() -> &'static str {
    tokio::time::sleep(Duration::from_millis(100)).await;
    "done"
}

#[tool]
async fn slow() -> &'static str {
    tokio::time::sleep(Duration::from_secs(1)).await;
    "done"
}

#[tool]
async fn die() {
    eprintln!("out of cheese");
    exit(3);
}

#[tool]
async fn pid() -> u32 {
    std::process::id()
}

#[tool]
async fn variables() -> String {
    std::env::vars_os().map(|(key, _)| format!("{}\n", key.display())).collect()
}

/// Starts a process that holds a connection to `address` for as long as it lives.
#[tool]
async fn launch(address: String) -> Result<u32, ToolError> {
    Ok(Command::new(std::env::current_exe()?).args(["hold", &address]).spawn()?.id())
}

/// A server from before `server/discover`, which meets that with `on_probe`.
fn old_server(on_probe: fn()) -> std::io::Result<()> {
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if request["method"] == "server/discover" {
            on_probe();
        } else if request.get("id").is_some() {
            let info = json!({ "name": "old", "version": "1" });
            let result =
                json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info });
            println!("Handling a request...");
            println!("{}", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let tools = [chatter, dawdle, slow, die, pid, variables, launch];
    let server =
        tools.into_iter().fold(Server::builder("child", "1"), |all, one| all.tool(one)).build()?;
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["exit-on-probe"] => old_server(|| exit(1))?,
        ["ignore-probe"] => old_server(|| {})?,
        ["crash"] => return Err("API_KEY is not set".into()),
        ["hold", address] => {
            // It ends with the test that listens, if nothing ends it sooner.
            std::net::TcpStream::connect(address)?.read_to_end(&mut Vec::new())?;
        }
        ["linger"] => {
            compere::stdio::serve(server).await?;
            tokio::time::sleep(Duration::from_secs(120)).await;
        }
        ["serve-twice"] => {
            compere::stdio::serve(server.clone()).await?;
            compere::stdio::serve(server).await?;
        }
        ["http"] => {
            let listener = compere::http::Listener::bind("127.0.0.1:0").await?;
            writeln!(std::io::stdout(), "{}", listener.url())?;
            listener.serve(compere::http::service(server)).await;
        }
        _ => compere::stdio::serve(server).await?,
    }
    Ok(())
}
