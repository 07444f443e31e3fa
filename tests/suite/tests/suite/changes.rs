//! Changes while serving, and the streams that tell of them.

use compere::types::{Change, SubscriptionFilter};
use compere::{Prompt, Resource, Server, Tool};
use serde_json::json;

use crate::support::*;

fn dynamic() -> compere::server::ServerBuilder {
    Server::builder("live", "1").dynamic()
}

#[tokio::test]
async fn what_is_added_or_removed_while_serving_is_announced_and_takes_effect() {
    matrix(async |cell| {
        let server = dynamic().build().unwrap();
        let client = cell.connect(client(), &server).await;
        let mut listener = client.listen(SubscriptionFilter::lists()).await.unwrap();

        server.add_tool(Tool::new("new", || async { "tool" })).unwrap();
        server.add_prompt(Prompt::new("new", || async { "prompt" })).unwrap();
        server.add_resource(Resource::new("app://new", "new", || async { "resource" })).unwrap();
        assert_eq!(client.call_tool("new", ()).await.unwrap().text(), "tool");
        assert_eq!(client.get_prompt("new", ()).await.unwrap().text(), "prompt");
        assert_eq!(client.read_resource("app://new").await.unwrap().text(), "resource");

        assert!(!server.remove_prompt("other"));
        assert!(
            server.remove_tool("new")
                && server.remove_prompt("new")
                && server.remove_resource("app://new")
        );
        for change in [Change::Tools, Change::Prompts, Change::Resources].iter().cycle().take(6) {
            assert_eq!(&listener.next().await.unwrap().unwrap(), change);
        }
        assert_eq!(client.call_tool("new", ()).await.unwrap().text(), "Unknown tool: new");
    })
    .await;
}

#[tokio::test]
async fn one_publish_reaches_both_eras_and_only_those_who_asked() {
    matrix(async |cell| {
        let server = dynamic().build().unwrap();
        let other_era = if cell.version.is_modern() { LEGACY } else { MODERN };
        let other = client().protocol_versions(other_era).connect(server.clone()).await.unwrap();
        let mut listeners = Vec::new();
        for client in [cell.connect(client(), &server).await, other] {
            listeners.push(
                client.listen(SubscriptionFilter::new().resource("app://wanted")).await.unwrap(),
            );
        }
        server.publish(Change::Tools);
        server.resource_updated("app://other");
        server.resource_updated("app://wanted");
        for mut listener in listeners {
            assert_eq!(
                listener.next().await.unwrap().unwrap(),
                Change::Resource("app://wanted".into())
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_listener_learns_what_is_honoured_and_outlives_another_of_the_same_resource() {
    matrix(async |cell| {
        let server = demo(&Gate::default()).build().unwrap();
        let client = cell.connect(client(), &server).await;
        let filter = SubscriptionFilter::lists().resource("weather://Cairo");
        let dropped = client.listen(filter.clone()).await.unwrap();
        let mut kept = client.listen(filter).await.unwrap();
        assert!(kept.accepted().wants(&Change::Tools) && !kept.accepted().wants(&Change::Prompts));
        drop(dropped);
        client.ping().await.unwrap();
        server.resource_updated("weather://Cairo");
        assert_eq!(kept.next().await.unwrap().unwrap(), Change::Resource("weather://Cairo".into()));

        client.close().await;
        assert_has(kept.next().await.unwrap().unwrap_err(), "closed");
    })
    .await;
}

#[tokio::test]
async fn a_tool_that_was_replaced_is_held_to_its_new_schema() {
    matrix(async |cell| {
        let tool = |key: &'static str| {
            let tool = Tool::new("t", move || async move { compere::Json(json!({ key: 1 })) });
            tool.output_schema(json!({ "type": "object", "required": [key] }))
        };
        let server = dynamic().tool(tool("old")).build().unwrap();
        let client = cell.connect(client(), &server).await;
        client.call_tool("t", ()).await.unwrap();
        server.remove_tool("t");
        server.add_tool(tool("new")).unwrap();
        assert_eq!(client.call_tool("t", ()).await.unwrap().text(), r#"{"new":1}"#);
    })
    .await;
}

#[tokio::test]
async fn a_modern_stream_is_acknowledged_tagged_and_ended_with_a_result() {
    let server = dynamic().build().unwrap();
    let wire = Wire::to(&server);
    let tag = json!({ "io.modelcontextprotocol/subscriptionId": "s" });
    let wanted = json!({ "notifications": { "toolsListChanged": true } });
    let acknowledged = json!({ "notifications": wanted["notifications"], "_meta": tag });
    assert_eq!(
        wire.ask(modern("s", "subscriptions/listen", wanted)).await,
        notification("subscriptions/acknowledged", acknowledged)
    );

    server.publish(Change::Tools);
    server.end_streams();
    assert_eq!(wire.receive().await, notification("tools/list_changed", json!({ "_meta": tag })));
    let ended = wire.receive().await;
    assert_eq!((&ended["id"], &ended["result"]["resultType"]), (&json!("s"), &json!("complete")));
}

#[tokio::test]
async fn a_legacy_client_hears_no_more_once_it_unsubscribes() {
    let server = dynamic().build().unwrap();
    let wire = Wire::to(&server);
    wire.ask(initialize(LEGACY)).await;
    for (method, uri) in
        [("subscribe", "app://a"), ("subscribe", "app://b"), ("unsubscribe", "app://a")]
    {
        assert_eq!(
            wire.ask(request(1, &format!("resources/{method}"), json!({ "uri": uri }))).await["result"],
            json!({})
        );
    }
    server.resource_updated("app://a");
    server.resource_updated("app://b");
    assert_eq!(
        wire.receive().await,
        notification("resources/updated", json!({ "uri": "app://b" }))
    );
}

#[tokio::test]
async fn a_stream_past_the_limit_is_refused_until_another_ends() {
    let web = Web::start(dynamic().max_listen_streams(1).max_subscriptions(1));
    let listen = |uris| {
        web.post_modern(modern(
            1,
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": uris } }),
        ))
    };
    assert_has(listen(json!(["a:1", "a:2"])).await.error_text().await, "max_subscriptions");
    let first = listen(json!(["a:1"])).await;
    assert_has(listen(json!([])).await.error_text().await, "max_listen_streams");
    drop(first);
    assert_has(listen(json!([])).await.message().await, "acknowledged");
}

#[tokio::test]
async fn a_slow_reader_is_closed_and_holds_up_no_one() {
    let server = dynamic().max_subscriptions(2000).build().unwrap();
    let client = client().connect(server.clone()).await.unwrap();
    let uris = Vec::from_iter((0..2000).map(|n| format!("app://{n}")));
    let mut slow = client
        .listen(SubscriptionFilter::new().resource_subscriptions(uris.clone()))
        .await
        .unwrap();
    let mut other = client.listen(SubscriptionFilter::new().resource("app://1999")).await.unwrap();
    uris.iter().for_each(|uri| server.resource_updated(uri));

    assert!(other.next().await.unwrap().is_ok());
    let mut heard = 0;
    while settles(slow.next()).await.is_some() {
        heard += 1;
    }
    assert_eq!(heard, 1024);
}

#[tokio::test]
async fn a_legacy_pipe_goes_on_hearing_of_changes_after_the_server_has_ended_its_streams() {
    let server = demo(&Gate::default()).build().unwrap();
    let wire = Wire::to(&server);
    wire.ask(initialize(LEGACY)).await;
    server.end_streams();
    let mut missed =
        [wire.receive().await, wire.receive().await].map(|it| it["method"].to_string());
    missed.sort();
    assert_has(missed.concat(), r#"resources/list_changed""notifications/tools/list_changed"#);
    // Prompts were not offered in the handshake.
    server.publish(Change::Prompts);
    server.publish(Change::Tools);
    assert_eq!(wire.receive().await["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_listen_request_cannot_have_a_long_id() {
    let wire = Wire::start(demo(&Gate::default()));
    let listen =
        |length| modern("x".repeat(length), "subscriptions/listen", json!({ "notifications": {} }));
    assert_eq!(wire.ask(listen(1025)).await["error"]["code"], -32600);
    assert_eq!(wire.ask(listen(1024)).await["method"], "notifications/subscriptions/acknowledged");
}
