//! When a client registers again, since a provider may have forgotten it.

use compere::auth::MemoryStore;
use serde_json::json;

use crate::discovery::{challenging, naming};
use crate::provider::Provider;
use crate::support::*;

/// Whether the last login used the client id of the first.
fn kept_its_id(provider: &Provider) -> bool {
    let logins = provider.seen("/authorize");
    assert!(logins.len() > 1, "there was no second login");
    logins[0]["client_id"] == logins[logins.len() - 1]["client_id"]
}

#[tokio::test]
async fn a_login_after_a_refused_refresh_registers_again_or_else_tries_the_old_id() {
    for registration_status in [None, Some(403), Some(429)] {
        let (provider, url) = stage().await;
        let oauth = web_app();
        let client = connect(&url, &oauth).await.unwrap();
        provider.books().access.clear();
        provider.books().grants.clear();
        if let Some(status) = registration_status {
            provider.answer("/register", status, "");
        }
        assert_eq!(text(&client, "whoami").await, "user-1");
        assert_eq!(kept_its_id(&provider), registration_status.is_some());
    }
}

#[tokio::test]
async fn with_no_refresh_token_a_client_registers_again_unless_its_token_has_just_run_out() {
    for (expired_seconds_ago, keeps_id) in [(None, false), (Some(10), true), (Some(7200), false)] {
        let (provider, url) = stage().await;
        provider.books().issued = json!({ "refresh_token": null });
        let store = MemoryStore::new();
        connect(&url, &web_app().store(store.clone())).await.unwrap();
        if let Some(seconds) = expired_seconds_ago {
            expire(&store, seconds).await;
        }
        provider.books().access.clear();
        connect(&url, &web_app().store(store)).await.unwrap();
        assert_eq!(kept_its_id(&provider), keeps_id, "{expired_seconds_ago:?}");
    }
}

#[tokio::test]
async fn a_client_that_has_just_been_refreshed_keeps_its_id() {
    let provider = Provider::start().await;
    let (_server, url) = naming(&provider.issuer, json!({})).await;
    let store = MemoryStore::new();
    // This server refuses every token, so the second try is a refresh and then a login.
    for _ in 0..2 {
        failure(&url, &web_app().store(store.clone())).await;
    }
    assert!(kept_its_id(&provider));
}

#[tokio::test]
async fn a_step_up_within_the_registered_scopes_keeps_the_id() {
    let provider = Provider::start().await;
    provider.books().issued = json!({ "refresh_token": null });
    let (url, _) = challenging(&provider.issuer, http::StatusCode::FORBIDDEN, |_, _| {
        r#"Bearer error="insufficient_scope", scope="write""#.into()
    })
    .await;
    let store = MemoryStore::new();
    for _ in 0..2 {
        failure(&url, &web_app().store(store.clone())).await;
    }
    assert!(kept_its_id(&provider));
}
