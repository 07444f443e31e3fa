use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use compere::types::{CacheHint, SubscriptionFilter};
use compere::{Ask, Client, Json, Resource, Server, Tool, ToolError};
use compere_host::Cache;

const MINUTE: Duration = Duration::from_secs(60);

/// Each read of any resource gives the next number.
fn counter(hint: CacheHint) -> Server {
    let count = Arc::new(AtomicUsize::new(0));
    let read = move || std::future::ready(count.fetch_add(1, Ordering::Relaxed).to_string());
    let ask = |ask: Ask| async move { Ok::<_, ToolError>(ask.roots("roots").await?.len()) };
    let mut server = Server::builder("counter", "1.0").dynamic().list_cache(hint);
    for uri in ["n:a", "n:b", "n:c"] {
        server = server.resource(Resource::new(uri, uri, read.clone()).cache(hint));
    }
    server.resource(Resource::new("n:ask", "ask", read).resolver(ask).cache(hint)).build().unwrap()
}

async fn client(cache: &Cache, name: &str, server: &Server) -> Client {
    let builder = Client::builder("host", "1.0").on_roots(|| async { Ok(Vec::new()) });
    cache.attach(name, builder).connect(server.clone()).await.unwrap()
}

async fn read(client: &Client, uri: &str) -> String {
    client.read_resource(uri).await.unwrap().text()
}

#[tokio::test(start_paused = true)]
async fn a_result_is_kept_until_its_time_is_up() {
    let client = client(&Cache::new(), "s", &counter(CacheHint::private(MINUTE))).await;
    assert_eq!([read(&client, "n:a").await, read(&client, "n:b").await], ["0", "1"]);
    tokio::time::advance(MINUTE - Duration::from_millis(1)).await;
    assert_eq!(read(&client, "n:a").await, "0");
    tokio::time::advance(Duration::from_millis(1)).await;
    assert_eq!(read(&client, "n:a").await, "2");
}

#[tokio::test]
async fn nothing_is_kept_without_a_ttl_or_after_a_question() {
    for (hint, uri) in [(CacheHint::default(), "n:a"), (CacheHint::public(MINUTE), "n:ask")] {
        let client = client(&Cache::new(), "s", &counter(hint)).await;
        assert_eq!([read(&client, uri).await, read(&client, uri).await], ["0", "1"]);
    }
}

#[tokio::test]
async fn only_public_results_of_the_same_server_are_shared() {
    let (public, private) = (CacheHint::public(MINUTE), CacheHint::private(MINUTE));
    for (hint, name, expected) in [(public, "s", "0"), (private, "s", "1"), (public, "t", "1")] {
        let (cache, server) = (Cache::new(), counter(hint));
        assert_eq!(read(&client(&cache, "s", &server).await, "n:a").await, "0");
        assert_eq!(read(&client(&cache, name, &server).await, "n:a").await, expected);
    }
}

#[tokio::test]
async fn a_change_clears_what_it_names() {
    let (cache, server) = (Cache::new(), counter(CacheHint::private(MINUTE)));
    let client = client(&cache, "s", &server).await;
    let mut changes = client.listen(SubscriptionFilter::lists().resource("n:a")).await.unwrap();
    // The subscription has made the first read.
    assert_eq!([read(&client, "n:a").await, read(&client, "n:b").await], ["1", "2"]);
    assert!(client.list_tools().await.unwrap().is_empty());

    server.resource_updated("n:a");
    changes.next().await.unwrap().unwrap();
    assert_eq!([read(&client, "n:a").await, read(&client, "n:b").await], ["3", "2"]);

    server.add_tool(Tool::new("new", || async { "" })).unwrap();
    assert!(client.list_tools().await.unwrap().is_empty(), "the change has not been read yet");
    changes.next().await.unwrap().unwrap();
    assert_eq!(client.list_tools().await.unwrap().len(), 1);

    cache.clear();
    assert_eq!(read(&client, "n:b").await, "4");
}

#[tokio::test]
async fn a_full_cache_drops_what_was_used_longest_ago() {
    let room_for_two = Cache::with_max_size(1200);
    let client = client(&room_for_two, "s", &counter(CacheHint::private(MINUTE))).await;
    let mut seen = Vec::new();
    for uri in ["n:a", "n:b", "n:a", "n:c", "n:a", "n:b"] {
        seen.push(read(&client, uri).await);
    }
    assert_eq!(seen, ["0", "1", "0", "2", "0", "3"]);
}

#[tokio::test(start_paused = true)]
async fn a_kept_result_tells_the_time_that_is_left() {
    let client = client(&Cache::new(), "s", &counter(CacheHint::private(MINUTE))).await;
    for left in [60_000, 45_000] {
        assert_eq!(client.read_resource("n:a").await.unwrap().ttl_ms, Some(left));
        tokio::time::advance(MINUTE / 4).await;
    }
}

#[tokio::test]
async fn output_that_breaks_a_kept_schema_is_judged_by_a_fresh_list() {
    let server = counter(CacheHint::private(MINUTE));
    let client = client(&Cache::new(), "s", &server).await;
    server.add_tool(Tool::new("t", || async { Json(1) })).unwrap();
    client.call_tool("t", ()).await.unwrap();
    server.remove_tool("t");
    server.add_tool(Tool::new("t", || async { Json(true) })).unwrap();
    assert_eq!(client.call_tool("t", ()).await.unwrap().text(), "true");
}
