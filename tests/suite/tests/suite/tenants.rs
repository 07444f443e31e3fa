//! What one caller must not learn of another's: hidden items, subscriptions, changes and tools.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere::auth::ApiKeys;
use compere::http::HttpService;
use compere::server::backend::MemoryBackend;
use compere::server::{Fleet, Next, ServerBuilder, from_fn};
use compere::types::{CacheHint, CacheScope, Change, ErrorObject, Reference, SubscriptionFilter};
use compere::{
    Call, Client, HandlerError, Principal, Prompt, Resource, Server, Tenant, Tool, Toolset,
};
use compere_testing::{Caller, ProtocolVersion, TestApp, TestClient, connect, every_revision};
use serde_json::json;

use crate::support::*;

async fn as_user(server: &Server, name: &str, version: ProtocolVersion) -> TestClient {
    connect(Caller::of(server).principal(Principal::new(name)), version).await
}

fn is_ada(call: &Call) -> bool {
    call.principal().is_some_and(|caller| caller.id() == "ada")
}

fn office() -> ServerBuilder {
    let minute = Duration::from_secs(60);
    Server::builder("office", "1").dynamic().list_cache(CacheHint::public(minute))
}

fn secrets() -> Toolset {
    Toolset::new()
        .tool(Tool::new("salaries", || async { "Secret." }))
        .prompt(Prompt::new("review", || async { "Secret." }))
        .resource(Resource::new("hr://plan", "plan", || async { "Secret." }))
        .resource(Resource::new("hr://file/{id}", "file", || async { "Secret." }))
}

/// All that a client can find out about the items of [`secrets`].
async fn observed(client: &Client) -> String {
    let mut seen = vec![
        format!("{:?}", client.list_tools().await),
        format!("{:?}", client.list_prompts().await),
        format!("{:?}", client.list_resources().await),
        format!("{:?}", client.list_resource_templates().await),
        format!("{:?}", client.complete(Reference::prompt("review"), "a", "").await),
        format!("{:?}", client.complete(Reference::template("hr://file/{id}"), "id", "").await),
    ];
    for name in ["salaries", "salarie", "review", "reviews"] {
        seen.push(format!("{:?}", client.call_tool(name, ()).await));
        seen.push(format!("{:?}", client.get_prompt(name, ()).await));
    }
    for uri in ["hr://plan", "hr://file/1"] {
        seen.push(format!("{:?}", client.read_resource(uri).await));
        seen.push(format!("{:?}", client.listen(SubscriptionFilter::new().resource(uri)).await));
    }
    seen.join("\n")
}

#[tokio::test]
async fn a_hidden_item_cannot_be_told_from_an_absent_one() {
    every_revision(async |version| {
        let absent = observed(&*as_user(&office().build().unwrap(), "bob", version).await).await;
        for hidden in [secrets().visible_to(is_ada), secrets().scopes(["hr"]).hide_without_scopes()]
        {
            let server = office().toolset(hidden).build().unwrap();
            assert_eq!(observed(&*as_user(&server, "bob", version).await).await, absent);
        }
        let server = office().toolset(secrets().visible_to(is_ada)).build().unwrap();
        assert_has(observed(&*as_user(&server, "ada", version).await).await, "Secret.");
    })
    .await;
}

/// Whether `client` hears of a change to `uri` that the server tells everyone of.
async fn hears_of(server: &Server, client: &Client, uri: &str) -> bool {
    let Ok(mut changes) = client.listen(SubscriptionFilter::lists().resource(uri)).await else {
        return false;
    };
    server.resource_updated(uri);
    server.publish(Change::Tools);
    settles(changes.next()).await.unwrap().unwrap() != Change::Tools
}

#[tokio::test]
async fn whatever_refuses_a_read_refuses_a_subscription() {
    let guard = |uri: &'static str| {
        from_fn(move |call: Call, next: Next| async move {
            if call.name().as_deref() == Some(uri) && !is_ada(&call) {
                return Err(ErrorObject::invalid_request("Not yours."));
            }
            next.run(call).await
        })
    };
    let open = |uri| Resource::new(uri, "open", || async { "Text." });
    let missing = |call: Call| async move { is_ada(&call).then_some("Text.") };
    let refusing = |call: Call| async move {
        is_ada(&call).then_some("Text.").ok_or(HandlerError::new("No."))
    };
    let server = office()
        .layer(guard("by://server-layer"))
        .resource(open("by://server-layer"))
        .resource(open("by://own-layer").layer(guard("by://own-layer")))
        .resource(open("by://predicate").visible_to(is_ada))
        .resource(Resource::new("by://absence", "a", missing))
        .resource(Resource::new("by://error", "e", refusing))
        .build()
        .unwrap();
    every_revision(async |version| {
        for way in ["server-layer", "own-layer", "predicate", "absence", "error"] {
            for (user, hears) in [("ada", true), ("bob", false)] {
                let client = as_user(&server, user, version).await;
                assert_eq!(
                    hears_of(&server, &client, &format!("by://{way}")).await,
                    hears,
                    "{user} by {way}"
                );
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_change_for_one_tenant_reaches_all_its_users_on_any_replica_and_nobody_else() {
    let fleet = Fleet::with_keys([[7; 32]]).backend(MemoryBackend::default());
    let replica = || {
        let tenant_of = |caller: &Principal| Some(caller.id().split_once('@')?.1.to_owned());
        office().tenant_of(tenant_of).fleet(fleet.clone()).build().unwrap()
    };
    let (near, far) = (replica(), replica());
    let login = ApiKeys::new(|key| async { Ok::<_, String>(Some(Principal::new(key))) });
    let app = TestApp::serve(HttpService::builder(far).protect(login).build().unwrap()).await;
    for version in [MODERN, LEGACY] {
        let mut listeners = Vec::new();
        for (user, first) in [
            ("ada@acme", Change::Prompts),
            ("bob@acme", Change::Prompts),
            ("eve@globex", Change::Tools),
            ("nobody", Change::Tools),
        ] {
            let client = connect(app.mcp("/mcp").bearer(user), version).await;
            listeners.push((
                client.listen(SubscriptionFilter::lists()).await.unwrap(),
                first,
                client,
            ));
        }
        near.tenant("acme").publish(Change::Prompts);
        near.publish(Change::Tools);
        for (mut changes, first, _client) in listeners {
            assert_eq!(settles(changes.next()).await.unwrap().unwrap(), first);
        }
    }
}

#[tokio::test]
async fn tenants_have_tools_of_one_name_that_only_they_can_see() {
    let report = |text: &'static str| {
        Tool::new(
            "report",
            move |tenant: Tenant| async move { format!("{text} {}", tenant.name()) },
        )
    };
    let server = office().page_size(1).tool(Tool::new("help", || async {})).build().unwrap();
    server.tenant("acme").add_tool(report("Sales of")).unwrap();
    server.tenant("globex").add_tool(report("Costs of")).unwrap();
    assert_has(server.tenant("acme").add_tool(report("Again")).unwrap_err(), "already exists");
    assert_has(server.add_tool(report("For all")).unwrap_err(), "already exists");
    assert_has(
        server.tenant("acme").add_tool(Tool::new("help", || async {})).unwrap_err(),
        "already exists",
    );

    for (user, count, text) in [
        ("acme", 2, "Sales of acme"),
        ("globex", 2, "Costs of globex"),
        ("other", 1, "Unknown tool: report"),
    ] {
        let client = as_user(&server, user, MODERN).await;
        assert_eq!(client.list_tools().await.unwrap().len(), count);
        assert_eq!(
            client.list_tools_page(None).await.unwrap().cache_scope,
            Some(CacheScope::Private)
        );
        assert_eq!(client.call_tool("report", ()).await.unwrap().text(), text);
    }
    assert!(
        server.tenant("acme").remove_tool("report") && !server.tenant("acme").remove_tool("help")
    );
    assert_eq!(as_user(&server, "globex", MODERN).await.list_tools().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_legacy_user_who_has_moved_hears_only_the_new_tenant_on_the_next_stream() {
    let server =
        office().tenant_of(|user| Some(user.claim("org")?.as_str()?.into())).build().unwrap();
    let org = Arc::new(Mutex::new("acme"));
    let current = org.clone();
    let keys = ApiKeys::new(move |key| {
        let user = Principal::new(key).with_claim("org", *current.lock().unwrap());
        async { Ok::<_, String>(Some(user)) }
    });
    let session =
        Web::of_service(HttpService::builder(server.clone()).protect(keys).build().unwrap());
    let session = session.header("authorization", "Bearer al").session(LEGACY).await;
    drop(session.get().await);

    *org.lock().unwrap() = "globex";
    let mut stream = session.get().await;
    // It starts by saying that every list may have changed.
    for _ in 0..3 {
        stream.message().await;
    }
    server.tenant("acme").publish(Change::Prompts);
    server.tenant("globex").publish(Change::Tools);
    assert_eq!(stream.message().await["method"], "notifications/tools/list_changed");
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_when_its_api_key_is_deleted_or_changed_but_not_in_an_outage() {
    let ada = Principal::new("ada");
    for (later, ends) in [
        (Ok(Some(ada.clone())), false),
        (Err("the database is down"), false),
        (Ok(None), true),
        (Ok(Some(ada.clone().with_claim("org", "globex"))), true),
    ] {
        let owner = Arc::new(Mutex::new(Ok(Some(ada.clone()))));
        let current = owner.clone();
        let keys = ApiKeys::new(move |_| std::future::ready(current.lock().unwrap().clone()));
        let web = Web::with(office(), |plain| plain.protect(keys));
        let listen = modern(
            1,
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        );
        let mut stream = web.header("authorization", "Bearer key").post_modern(listen).await;
        stream.message().await;

        *owner.lock().unwrap() = later;
        let to_the_end = async { while stream.chunk().await.is_some() {} };
        assert_eq!(tokio::time::timeout(Duration::from_secs(11), to_the_end).await.is_ok(), ends);
    }
}
