//! The servers of a config, as one.

use compere::http::{Listener, service};
use compere::server::{Next, from_fn};
use compere::types::{Change, ProtocolVersion, SubscriptionFilter};
use compere::{Call, Client, Resource, Server, Tool};
use compere_host::{Config, Gateway, Remote, UpstreamState};
use compere_testing::connect;
use serde_json::json;

use crate::named;

async fn serve_at(address: &str, server: Server) -> String {
    let listener = Listener::bind(address).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve(service(server)));
    url
}

async fn serve(server: Server) -> String {
    serve_at("127.0.0.1:0", server).await
}

fn config(servers: &[(&str, &str)]) -> Config {
    let entries: Vec<_> =
        servers.iter().map(|(name, url)| format!("{name:?}: {}", json!({ "url": url }))).collect();
    Config::parse(&format!(r#"{{ "mcpServers": {{ {} }} }}"#, entries.join(","))).unwrap()
}

async fn start(servers: &[(&str, &str)]) -> (Gateway, Server) {
    let gateway = Gateway::new(|_| Remote::builder());
    gateway.update(&config(servers)).await;
    let server = gateway.mount(Server::builder("team", "1.0")).build().unwrap();
    (gateway, server)
}

async fn names(client: &Client) -> Vec<String> {
    client.list_tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn a_server_that_is_down_stops_no_other_and_comes_back_by_itself() {
    for version in [ProtocolVersion::LATEST_LEGACY, ProtocolVersion::LATEST] {
        let free = Listener::bind("127.0.0.1:0").await.unwrap().local_addr().to_string();
        let up = serve(named("a", &["t"])).await;
        let (gateway, server) = start(&[("late", &format!("http://{free}/mcp")), ("a", &up)]).await;
        let client = connect(server, version).await;
        assert_eq!(names(&client).await, ["a_t"]);
        assert!(gateway.states().into_values().eq([UpstreamState::Up, UpstreamState::Down]));

        let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
        serve_at(&free, named("late", &["t"])).await;
        while names(&client).await != ["late_t", "a_t"] {
            while changes.next().await.unwrap().unwrap() != Change::Tools {}
        }
        assert_eq!(client.call_tool("late_t", ()).await.unwrap().text(), "late/t");
    }
}

#[tokio::test]
async fn an_update_leaves_alone_a_server_whose_entry_is_the_same() {
    let whose = Tool::new("whose", |call: Call| async move { format!("{:?}", call.session()) });
    let kept = Server::builder("kept", "1.0").protocol_versions(ProtocolVersion::LATEST_LEGACY);
    let kept = serve(kept.tool(whose).build().unwrap()).await;
    let (old, new) = (serve(named("old", &["t"])).await, serve(named("new", &["t"])).await);
    let (gateway, server) = start(&[("kept", &kept), ("moved", &old), ("gone", &old)]).await;
    let client = Client::connect(server).await.unwrap();
    let text = async |name| client.call_tool(name, ()).await.unwrap().text();
    let session = text("kept_whose").await;

    gateway.update(&config(&[("moved", &new), ("kept", &kept)])).await;
    assert_eq!(names(&client).await, ["moved_t", "kept_whose"]);
    assert_eq!((text("moved_t").await, text("kept_whose").await), ("new/t".into(), session));
}

#[tokio::test]
async fn a_name_is_listed_only_for_the_server_that_its_calls_reach() {
    let (short, long) = (serve(named("a", &["b_c", "d"])).await, serve(named("a_b", &["c"])).await);
    let client = Client::connect(start(&[("a", &short), ("a_b", &long)]).await.1).await.unwrap();
    assert_eq!(names(&client).await, ["a_d", "a_b_c"]);
    assert_eq!(client.call_tool("a_b_c", ()).await.unwrap().text(), "a_b/c");
}

#[tokio::test]
async fn a_read_goes_first_to_the_server_that_has_listed_its_scheme() {
    let having = |uri: &str, text: &'static str| {
        let resource = Resource::new(uri, "r", move || async move { text });
        serve(Server::builder("s", "1.0").resource(resource).build().unwrap())
    };
    // Until its templates are listed, the first shows no sign of taking every URI.
    let (greedy, own) =
        (having("notes://{+any}", "greedy").await, having("notes://a", "own").await);
    let client = Client::connect(start(&[("g", &greedy), ("n", &own)]).await.1).await.unwrap();
    client.list_resources().await.unwrap();
    assert_eq!(client.read_resource("notes://a").await.unwrap().text(), "own");
    assert_eq!(client.read_resource("notes://b").await.unwrap().text(), "greedy");
}

#[tokio::test]
async fn a_server_that_stops_answering_is_left_out_of_lists_until_it_answers() {
    let (freeze, frozen) = tokio::sync::watch::channel(false);
    let hold = from_fn(move |call: Call, next: Next| {
        let mut frozen = frozen.clone();
        async move {
            drop(frozen.wait_for(|is_frozen| !is_frozen).await);
            next.run(call).await
        }
    });
    let fickle = Server::builder("f", "1.0").layer(hold).tool(Tool::new("t", || async {}));
    let (fickle, steady) = (serve(fickle.build().unwrap()).await, serve(named("a", &["t"])).await);
    let (gateway, server) = start(&[("f", &fickle), ("a", &steady)]).await;
    let client = Client::connect(server).await.unwrap();
    assert_eq!(names(&client).await, ["f_t", "a_t"]);
    for (state, listed) in [(UpstreamState::Stalled, 1), (UpstreamState::Up, 2)] {
        freeze.send_replace(state == UpstreamState::Stalled);
        while gateway.states()["f"] != state {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        assert_eq!(names(&client).await.len(), listed);
    }
}
