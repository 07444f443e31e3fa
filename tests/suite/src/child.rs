//! A stdio server that behaves, or misbehaves, as its first argument says.

use std::io::{BufRead, Read, Write};
use std::process::{Command, exit};
use std::time::Duration;

use compere::{Client, Json, Server, ToolError, tool};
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
fn chatter_in_a_child() -> Result<bool, ToolError> {
    Ok(Command::new(std::env::current_exe()?).arg("chatter").status()?.success())
}

#[tool]
async fn arguments() -> Json<Vec<String>> {
    Json(std::env::args().skip(1).collect())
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

/// Returns when the test that listens at `address` ends.
fn hold(address: &str) -> std::io::Result<()> {
    std::net::TcpStream::connect(address)?.read_to_end(&mut Vec::new()).map(drop)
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
    let words: Vec<_> = std::env::args().skip(1).collect();
    let tools = [chatter, chatter_in_a_child, arguments, dawdle, slow, die, pid, variables, launch];
    let server =
        tools.into_iter().fold(Server::builder("child", "1"), |all, one| all.tool(one)).build()?;
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["exit-on-probe"] => old_server(|| exit(1))?,
        ["ignore-probe"] => old_server(|| {})?,
        ["crash"] => return Err("API_KEY is not set".into()),
        ["chatter"] => drop(chatter_fn()),
        ["hold", address] => hold(address)?,
        ["stubborn", address] => {
            #[cfg(unix)]
            let _ignored =
                tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
            hold(address)?;
        }
        ["host", launch_arguments] => {
            let mut command = Command::new(std::env::current_exe()?);
            let client = Client::connect(command.arg("linger")).await?;
            client.call_tool("launch", launch_arguments.parse::<Value>()?).await?;
            tokio::time::sleep(Duration::from_secs(120)).await;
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
