//! What stops a server from starting, and what it warns of.

use compere::http::{HttpService, Listener};
use compere::server::{Directory, Extension, Fleet};
use compere::types::Versions;
use compere::{Args, Form, HandlerError, JsonSchema, Prompt, Resolved, Resource, Server, State, Tool, schemars};
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Trip {
    stops: Vec<String>,
}

fn claiming(id: &str, method: &str) -> Extension {
    Extension::new(id).raw_method(method, Versions::ALL, |_| async { Ok(Default::default()) })
}

pub(super) async fn reproduce() -> Vec<String> {
    let logs = Logs::start();
    let tool = |name| Tool::new(name, || async {});
    let (prompt, resource) = (|| Prompt::new("review", || async { "" }), |uri| Resource::new(uri, "r", || async { "" }));
    let faulty = demo(&Gate::default())
        .tool(tool("forecast"))
        .resource(resource("weather://{city}"))
        .prompt(prompt())
        .prompt(prompt())
        .state(1_u8)
        .state(2_u8)
        .tool(Tool::new("count", |_: State<u64>| async {}))
        .tool(Tool::new("sum", |_: Args<Vec<u8>>| async {}))
        .tool(tool("query").input_schema(json!({ "type": "object", "required": "sql" })))
        .tool(Tool::new("buy", |_: Resolved<u32>| async {}))
        .tool(tool("plan").resolver(|_: Form<Trip>| async { Ok::<_, HandlerError>(()) }))
        .resource(resource("notes://{id"))
        .resource(Resource::new("trips://{id}", "r", |Args(trip): Args<Trip>| async move { trip.stops.concat() }))
        .resource(Directory::new("docs://", "no-such-folder"))
        .fleet(Fleet::with_keys(["hunter2"]))
        .extension(claiming("com.example/a", "com.example/flush"))
        .extension(claiming("com.example/b", "com.example/flush"))
        .extension(claiming("com.example/c", "tools/list").requires("com.example/d"))
        .extension(Extension::new("com.example/a"))
        .extension(Extension::new("cache"));
    let mut texts = faulty.build().unwrap_err().faults().to_vec();
    let unguarded = shop(&Runs::default()).fleet(Fleet::with_keys([[7; 32]]));
    texts.extend_from_slice(unguarded.build().unwrap_err().faults());

    let dotted = Server::builder("s", "1").tool(tool("files.read")).build().unwrap();
    texts.push(message_of(&logs.take()).into());
    texts.push(HttpService::builder(dotted).allow_host("https://mcp.example.com").build().unwrap_err().to_string());
    let taken = Listener::bind("127.0.0.1:0").await.unwrap();
    texts.push(Listener::bind(taken.local_addr()).await.unwrap_err().to_string());
    let twice = child("serve-twice").stdin(std::process::Stdio::null()).output().unwrap();
    texts.push(String::from_utf8_lossy(&twice.stderr).trim().trim_start_matches("Error: ").into());
    texts
}
