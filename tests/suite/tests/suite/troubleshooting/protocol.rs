//! Protocol errors that any transport can carry.

use compere::server::{Extension, Next, from_fn};
use compere::types::jsonrpc::Params;
use compere::types::{Principal, Versions};
use compere::{Call, HandlerError, Prompt, Resource, Tool};
use serde_json::json;

use super::failure;
use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let cache = Extension::new("com.example/cache")
        .raw_method("com.example/flush", Versions::ALL, |_| async { Ok(Default::default()) });
    let broken = from_fn(|_: Call, _: Next| async { panic!("boom") });
    let server = demo(&Gate::default())
        .extension(cache)
        .tool(Tool::new("mine", |_: Principal| async {}))
        .resource(Resource::new("app://layered", "r", || async { "" }).layer(broken))
        .resource(Resource::new("app://config", "r", || async { Err::<String, _>(std::fmt::Error) }))
        .prompt(Prompt::new("review", || async { Err::<String, _>(HandlerError::new("No diff.")) }))
        .build()
        .unwrap();
    let client = client().connect(server.clone()).await.unwrap();
    let mut texts = vec![
        failure(client.request_raw("ping", Params::default()).await),
        failure(client.request_raw("com.example/flush", Params::default()).await),
        failure(client.read_resource("other://x").await),
        failure(client.read_resource("app://config").await),
        failure(client.read_resource("app://layered").await),
        failure(client.get_prompt("review", ()).await),
        failure(client.get_prompt("reveiw", ()).await),
        failure(client.call_tool("mine", ()).await),
        failure(client.list_tools_page(Some("x")).await),
    ];

    let wire = Wire::to(&server);
    for line in [
        "hello".into(),
        json!({ "id": 1, "method": "ping" }).to_string(),
        json!([request(1, "ping", json!({}))]).to_string(),
        request(1, "tools/list", json!({})).to_string(),
        modern(1, "tools/list", json!({})).to_string().replace("2026-07-28", "2099-01-01"),
    ] {
        texts.push(wire.ask(line).await["error"]["message"].as_str().unwrap().into());
    }
    texts
}
