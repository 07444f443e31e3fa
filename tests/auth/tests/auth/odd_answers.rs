//! A provider's answers that are not in OAuth's form.

use compere::auth::{Jwt, MemoryStore};
use serde_json::{Value, json};

use crate::log;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

#[tokio::test]
async fn a_refresh_that_gets_400_or_401_with_no_oauth_error_leads_to_a_new_login() {
    for (status, body) in [
        (400, r#"{"code":400,"msg":"No such token: <hidden>"}"#),
        (400, r#"{"error":{"code":190}}"#),
        (401, ""),
        (401, "Unauthorized"),
        (200, "error=bad_refresh_token"),
    ] {
        let (provider, url) = stage().await;
        let client = connect(&url, &user()).await.unwrap();
        log::start();
        provider.books().access.clear();
        provider.books().refresh_answer = Some((status, body));
        assert_eq!(text(&client, "whoami").await, "user-1");
        assert_eq!(provider.seen("/authorize").len(), 2, "{body}");
        assert_eq!(log::quirks(), ["provider_answer_odd"], "{body}");
    }
}

#[tokio::test]
async fn no_outage_ends_a_stored_login() {
    let (provider, url) = stage().await;
    let store = MemoryStore::new();
    connect(&url, &user().store(store.clone())).await.unwrap();
    provider.books().access.clear();
    for (status, body) in [
        (400, "\n<html>Bad Request</html>"),
        (401, "\u{feff}<!DOCTYPE html><title>Sign in to this network</title>"),
        (400, r#"{"error":"temporarily_unavailable"}"#),
        (403, "Blocked"),
        (404, ""),
        (429, ""),
        (501, r#"{"error":"Not Implemented"}"#),
        (503, r#"{"error":"invalid_grant"}"#),
        (200, "error=service_unavailable"),
        (200, "<a href=/?a&access_token=x>"),
        (200, "{}"),
    ] {
        provider.books().refresh_answer = Some((status, body));
        let error = failure(&url, &user().store(store.clone())).await;
        assert!(error.starts_with("Cannot get an answer"), "{status} {body}: {error}");
    }
    provider.books().refresh_answer = None;
    connect(&url, &user().store(store)).await.unwrap();
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn a_refusal_with_no_oauth_error_gives_its_status_and_its_words_but_no_secret() {
    let (provider, url) = stage().await;
    provider.books().redirect = json!({ "code": "the-code" });
    provider.answer("/token", 400, json!({ "msg": "the-code is spent" }));
    assert_eq!(
        failure(&url, &user()).await,
        "The identity provider refused the login: HTTP 400 (… is spent)"
    );
}

#[tokio::test]
async fn an_odd_field_of_a_registration_is_converted_or_left_out() {
    for (expiry, stored_expiry) in [
        (json!("0"), json!(0)),
        (json!(4_102_444_800.5), json!(4_102_444_800_u64)),
        (json!(-1), Value::Null),
        (json!("never"), Value::Null),
    ] {
        log::start();
        let (provider, url) = stage().await;
        let answer = json!({
            "client_id": 7, "client_secret": "own", "client_secret_expires_at": expiry,
            "token_endpoint_auth_method": ["none"], "redirect_uri": [],
        });
        provider.answer("/register", 201, answer);
        let store = MemoryStore::new();
        connect(&url, &user().store(store.clone())).await.unwrap();
        let client = &stored(&store).await["client"];
        assert_eq!([&client["client_id"], &client["client_secret"]], ["7", "own"]);
        assert_eq!(client["client_secret_expires_at"], stored_expiry);
        assert_eq!(log::quirks(), ["provider_answer_odd"]);
    }
}

#[tokio::test]
async fn an_odd_field_of_a_providers_metadata_costs_neither_a_client_nor_a_server() {
    let provider = Provider::start().await;
    provider.books().metadata = json!({
        "scopes_supported": "read offline_access",
        "code_challenge_methods_supported": "S256",
        "grant_types_supported": ["authorization_code", null],
        "revocation_endpoint": false,
        "client_id_metadata_document_supported": {},
    });
    let url = serve(notes(), Jwt::new(&provider.issuer)).await;
    assert_eq!(present(&url, &provider.jwt(&url, json!({}))).await.status, 200);

    let url = serve(notes(), provider.introspection()).await;
    connect(&url, &user().scopes(["read"])).await.unwrap();
    assert_eq!(provider.seen("/authorize")[0]["scope"], "offline_access read");
    assert_eq!(provider.seen("/register")[0]["grant_types"], json!(["authorization_code"]));
}

#[tokio::test]
async fn an_odd_field_never_turns_off_a_check() {
    let (provider, url) = stage().await;
    provider.books().metadata = json!({ "code_challenge_methods_supported": { "plain": true } });
    let error = failure(&url, &user().dangerously_assume_pkce()).await;
    assert!(error.contains("does not offer PKCE"), "{error}");

    provider.books().redirect = json!({ "iss": null });
    for (value, is_checked) in [("true", true), ("always", true), ("False", false)] {
        provider.books().metadata =
            json!({ "authorization_response_iss_parameter_supported": value });
        assert_eq!(connect(&url, &user()).await.is_err(), is_checked, "{value}");
    }
}

#[tokio::test]
async fn tokens_may_come_as_a_form_or_with_odd_fields() {
    for body in [
        "access_token=a%2Bb&refresh_token=again&scope=read+write&expires_in=600\n",
        r#"{"access_token":"a+b","refresh_token":"again","scope":["read","write"],"expires_in":6e2,"token_type":{}}"#,
        "\u{feff}{\"access_token\":\"a+b\",\"refresh_token\":\"again\",\"scope\":\"read write\",\"expires_in\":600}",
    ] {
        log::start();
        let provider = Provider::start().await;
        let url = serve(notes(), provider.introspection()).await;
        provider.books().access.insert("a+b".into(), provider.claims(&url, json!({})));
        provider.answer("/token", 200, body);
        let store = MemoryStore::new();
        connect(&url, &user().store(store.clone())).await.unwrap();
        let record = stored(&store).await;
        let date = |name: &str| record["tokens"][name].as_u64().unwrap();
        assert_eq!(date("expires_at") - date("issued_at"), 600, "{body}");
        assert_eq!(record["tokens"]["refresh_token"], "again");
        assert_eq!(record["scopes"], json!(["read", "write"]));
        assert_eq!(log::quirks(), ["provider_answer_odd"], "{body}");
        assert!(!log::written().contains("a+b"));
    }
}

#[tokio::test]
async fn a_success_that_lacks_its_one_needed_field_names_it() {
    let (provider, url) = stage().await;
    provider.answer("/token", 200, "access_token=one&access_token=two");
    assert!(failure(&url, &user()).await.ends_with("HTTP 200, with no OAuth answer"));

    for (path, field) in [("/token", "access_token"), ("/register", "client_id")] {
        provider.answer(path, 200, json!({ "ok": true, "user": { field: "nested" } }));
        let error = failure(&url, &user()).await;
        documented(
            "Cannot get an answer from …: it reports success, but … could not be read",
            &error,
        );
        assert!(error.contains(&format!("`{field}`")) && !error.contains("nested"), "{error}");
    }
}
