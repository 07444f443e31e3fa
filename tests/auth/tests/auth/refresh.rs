//! Staying logged in.

use std::time::Duration;

use compere::Client;
use compere::auth::{Credentials, FileStore, MemoryStore, OAuth};
use compere::client::HttpTransport;
use compere::types::{Change, SubscriptionFilter};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::log;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

fn refreshes(provider: &Provider) -> Vec<Value> {
    provider
        .seen("/token")
        .into_iter()
        .filter(|sent| sent["grant_type"] == "refresh_token")
        .collect()
}

#[tokio::test]
async fn many_calls_of_clients_that_share_only_a_file_make_one_refresh() {
    let ((provider, url), folder) = (stage().await, tempfile::tempdir().unwrap());
    let mut clients = Vec::new();
    for _ in 0..3 {
        let oauth = user().store(FileStore::new(folder.path().join("tokens.json")));
        clients.push(connect(&url, &oauth).await.unwrap());
    }
    for round in 1..=3 {
        provider.books().access.clear();
        let names =
            join_all(clients.iter().cycle().take(12).map(|client| text(client, "whoami"))).await;
        assert_eq!(names, ["user-1"; 12]);
        assert_eq!(refreshes(&provider).len(), round);
    }
    assert_eq!(provider.seen("/authorize").len(), 1);
    assert_eq!(
        (&refreshes(&provider)[0]["resource"], &refreshes(&provider)[0]["scope"]),
        (&json!(url), &json!(null))
    );
}

#[tokio::test]
async fn a_token_near_its_end_is_renewed_before_the_server_sees_it() {
    let (provider, url) = stage().await;
    provider.books().issued = json!({ "expires_in": "0.5" });
    let client = connect(&url, &user().scope_on_refresh()).await.unwrap();
    provider.books().issued = json!({});
    provider.books().access.clear();
    assert_eq!(text(&client, "whoami").await, "user-1");
    let [refresh] = refreshes(&provider).try_into().unwrap();
    assert_eq!(refresh["scope"], "read");
    let seen = provider.seen("/introspect");
    assert!(seen[1..].iter().all(|later| later["token"] != seen[0]["token"]));
}

#[tokio::test]
async fn a_provider_that_chokes_on_resource_is_never_sent_it_once_that_is_asked_for() {
    let provider = Provider::start().await;
    let (_server, url) = crate::discovery::naming(&provider.issuer, json!({})).await;
    let oauth = user().dangerously_omit_resource();
    // This server refuses every token, so the second try starts with a refresh.
    for _ in 0..2 {
        failure(&url, &oauth).await;
    }
    assert!(!refreshes(&provider).is_empty());
    for sent in provider.seen("/authorize").iter().chain(&provider.seen("/token")) {
        assert_eq!(sent.get("resource"), None, "{sent}");
    }
}

#[tokio::test]
async fn a_refresh_token_that_is_not_replaced_is_kept() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user()).await.unwrap();
    provider.books().issued = json!({ "refresh_token": null });
    for _ in 0..2 {
        provider.books().access.clear();
        text(&client, "whoami").await;
    }
    assert_eq!((refreshes(&provider).len(), provider.seen("/authorize").len()), (2, 1));
}

#[tokio::test]
async fn an_outage_keeps_the_login_and_a_refusal_starts_another_with_its_scopes() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user()).await.unwrap();
    text(&client, "write").await;
    provider.books().access.clear();
    provider.answer("/token", 503, "");
    documented("Cannot get an answer from …", client.call_tool("whoami", ()).await.unwrap_err());
    provider.books().canned.clear();
    text(&client, "whoami").await;
    assert_eq!(provider.seen("/authorize").len(), 2);

    provider.books().access.clear();
    provider.books().grants.clear();
    text(&client, "whoami").await;
    assert_eq!(provider.seen("/authorize")[2]["scope"], "read write");
}

#[tokio::test]
async fn a_call_that_is_dropped_during_a_refresh_loses_no_rotated_token() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user()).await.unwrap();
    provider.books().access.clear();
    let brake = provider.brake.write().await;
    tokio::select! {
        () = provider.token_requested.notified() => drop(brake),
        _ = text(&client, "whoami") => panic!("it needs a refresh"),
    }
    assert_eq!(text(&client, "whoami").await, "user-1");
    assert_eq!((refreshes(&provider).len(), provider.seen("/authorize").len()), (1, 1));
}

#[tokio::test]
async fn logging_out_forgets_the_login_and_each_server_has_its_own() {
    let (provider, url) = stage().await;
    let other = serve(notes(), provider.introspection()).await;
    let store = MemoryStore::new();
    let oauth = user().store(store.clone());
    for url in [&url, &other, &url] {
        connect(url, &oauth).await.unwrap();
    }
    assert_eq!((provider.seen("/authorize").len(), provider.seen("/introspect").len()), (2, 3));
    oauth.log_out(&url).await.unwrap();
    connect(&url, &user().store(store)).await.unwrap();
    assert_eq!(provider.seen("/authorize").len(), 3);
}

#[tokio::test]
async fn a_legacy_stream_comes_back_with_a_new_token_even_after_an_outage() {
    let (provider, server) = (Provider::start().await, notes());
    let url = serve(server.clone(), provider.introspection()).await;
    let builder = Client::builder("host", "1").protocol_versions(ERAS[0]);
    let client = builder.connect(HttpTransport::new(&url).auth(user())).await.unwrap();
    let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
    provider.books().access.clear();
    provider.answer("/token", 503, "");
    let refreshing = provider.token_requested.notified();
    skip(Duration::from_secs(3601)).await;
    refreshing.await;
    // This queues behind the stream's own try, so by its end that has failed too.
    assert!(client.call_tool("whoami", ()).await.is_err());

    provider.books().canned.clear();
    server.publish(Change::Tools);
    skip(Duration::from_secs(31)).await;
    assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn no_secret_reaches_a_log_an_error_or_debug_output_though_the_provider_repeats_it() {
    log::start();
    let (provider, url) = stage().await;
    let store = MemoryStore::new();
    let oauth: OAuth =
        user().credentials(Credentials::secret("app", "client-secret-1")).store(store.clone());
    let transport = HttpTransport::new(format!("{url}?key=query-secret-1")).auth(oauth.clone());
    let client = Client::connect(transport.clone()).await.unwrap();
    let refresh_token = provider.books().grants.keys().next().cloned().unwrap();
    provider.books().access.clear();
    let said = format!("client-secret-1 may not use {refresh_token}");
    provider.answer("/token", 400, json!({ "error": "invalid_grant", "error_description": said }));
    provider.books().redirect = json!({ "error": "access_denied" });
    let error = client.call_tool("whoami", ()).await.unwrap_err();

    let log = log::written();
    assert!(log.contains("… may not use …"));
    let all = format!("{log} {error:?} {oauth:?} {store:?} {transport:?} {client:?}");
    assert_eq!(all.lines().find(|line| line.contains("-secret-")), None);
}
