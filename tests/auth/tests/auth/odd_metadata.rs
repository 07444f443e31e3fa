//! Protected resource metadata that is missing, incomplete or cannot be read.

use compere::auth::{Credentials, OAuth};
use serde_json::{Value, json};

use crate::discovery::naming;
use crate::log;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

const BY_PATH: &str = "/.well-known/oauth-protected-resource/mcp";
const AT_ROOT: &str = "/.well-known/oauth-protected-resource";
const PROVIDER: &str = "/.well-known/oauth-authorization-server";

/// A server that refuses every call and names `place` in its challenge. It is a provider too.
async fn pointing_at(place: &str) -> (Provider, String) {
    let server = Provider::start().await;
    let header = format!(r#"Bearer resource_metadata="{}{place}""#, server.issuer);
    server.books().challenge = Some(header);
    server.answer("/mcp", 401, "");
    let url = format!("{}/mcp", server.issuer);
    (server, url)
}

/// What a login to `url` asks of `provider`.
async fn login_at(provider: &Provider, url: &str, oauth: &OAuth) -> Value {
    let error = failure(url, oauth).await;
    assert!(error.starts_with("The server refused a new token"), "{error}");
    provider.seen("/authorize").pop().expect("the login is at this provider")
}

#[tokio::test]
async fn of_several_resources_only_the_closest_that_covers_the_url_is_asked_for() {
    log::start();
    let provider = Provider::start().await;
    let (server, url) = naming(&provider.issuer, json!({})).await;
    let publish = |resource: Value| {
        let metadata = json!({ "resource": resource, "authorization_servers": [provider.issuer] });
        server.answer(BY_PATH, 200, metadata);
    };
    publish(json!(["https://other.example/mcp", url, server.issuer, format!("{url}/deeper")]));
    assert_eq!(login_at(&provider, &url, &user()).await["resource"], url);
    assert_eq!(log::quirks(), ["resource_metadata_odd"]);

    publish(json!(["https://other.example/mcp", format!("{url}/deeper")]));
    assert!(failure(&url, &user()).await.contains("for another resource"));
    assert_eq!(server.seen(PROVIDER).len(), 0);
}

#[tokio::test]
async fn a_list_in_the_metadata_may_be_one_string() {
    let provider = Provider::start().await;
    let changes = json!({
        "authorization_servers": provider.issuer,
        "scopes_supported": "read, write",
        "dpop_bound_access_tokens_required": "false",
    });
    let (_server, url) = naming(&provider.issuer, changes).await;
    let asked = login_at(&provider, &url, &user()).await;
    assert_eq!((&asked["scope"], &asked["dpop_jkt"]), (&json!("read write"), &Value::Null));
}

#[tokio::test]
async fn a_challenge_that_names_no_metadata_leads_to_the_servers_own_origin() {
    for place in [PROVIDER, AT_ROOT, "/missing"] {
        log::start();
        let (server, url) = pointing_at(place).await;
        assert_eq!(login_at(&server, &url, &user()).await["resource"], url);
        assert_eq!(log::quirks(), ["resource_metadata_odd"], "{place}");
    }
}

#[tokio::test]
async fn metadata_with_no_provider_keeps_its_resource_and_scopes_at_the_origin() {
    let (server, url) = pointing_at(BY_PATH).await;
    server.answer(BY_PATH, 200, json!({ "resource": server.issuer, "scopes_supported": ["read"] }));
    server.answer(AT_ROOT, 500, "");
    let asked = login_at(&server, &url, &user()).await;
    assert_eq!((&asked["resource"], &asked["scope"]), (&json!(server.issuer), &json!("read")));
}

#[tokio::test]
async fn a_well_known_path_and_the_users_issuer_come_before_the_origin() {
    let provider = Provider::start().await;
    let (server, url) = pointing_at("/named").await;
    server.answer("/named", 200, json!({ "resource": url }));
    login_at(&provider, &url, &user().issuer(&provider.issuer)).await;

    log::start();
    let complete = json!({ "resource": url, "authorization_servers": [provider.issuer] });
    server.answer(AT_ROOT, 200, complete);
    login_at(&provider, &url, &user()).await;
    assert_eq!(log::quirks(), ["resource_metadata_odd"]);
    assert_eq!(server.seen(PROVIDER).len(), 0);
}

#[tokio::test]
async fn the_origin_is_not_used_while_the_metadata_is_down_or_if_it_names_another_issuer() {
    let (server, url) = pointing_at("/named").await;
    server.answer("/named", 503, "");
    assert!(failure(&url, &user()).await.ends_with("HTTP 503"));

    server.answer("/named", 404, "");
    server.books().metadata = json!({ "issuer": "https://other.example" });
    assert!(failure(&url, &user()).await.contains("but there is none"));
    assert_eq!(server.seen("/register").len(), 0);
}

#[tokio::test]
async fn credentials_do_not_go_to_the_origin_when_the_metadata_disappears() {
    let provider = Provider::start().await;
    let (server, url) = pointing_at(BY_PATH).await;
    let complete = json!({ "resource": url, "authorization_servers": [provider.issuer] });
    server.answer(BY_PATH, 200, complete);
    let oauth = OAuth::client_credentials(Credentials::secret("job", "secret"));
    failure(&url, &oauth).await;
    server.answer(BY_PATH, 404, "");
    assert!(failure(&url, &oauth).await.contains("identity provider has changed"));
    assert_eq!(server.seen("/token").len(), 0);
}

#[tokio::test]
async fn with_no_provider_at_the_origin_the_error_says_what_is_wrong_and_no_endpoint_is_guessed() {
    let (server, url) = pointing_at("/named").await;
    server.answer(PROVIDER, 404, "");
    let error_for = async |body: &str| {
        server.answer("/named", 200, body);
        failure(&url, &user()).await
    };
    assert!(error_for("<html>Welcome</html>").await.contains("but there is none"));
    documented(
        "OAuth discovery failed: the server's metadata names no identity provider",
        error_for(&json!({ "resource": url }).to_string()).await,
    );
    for (body, why) in [
        (r#"{"resource": "#, "it is not valid JSON"),
        (r#"{"resource": {}}"#, "it has no URL in `resource`"),
        (r#"{"issuer": "https://login.example"}"#, "it has no URL in `resource`"),
    ] {
        let error = error_for(body).await;
        documented("OAuth discovery failed: the … metadata at … cannot be read…", &error);
        assert!(error.ends_with(why), "{error}");
    }
    assert_eq!(server.seen("/register").len(), 0);
}

#[tokio::test]
async fn a_providers_metadata_that_cannot_be_read_is_not_said_to_be_absent() {
    let provider = Provider::start().await;
    let (_server, url) = naming(&provider.issuer, json!({})).await;
    provider.books().metadata = json!({ "issuer": null });
    assert!(failure(&url, &user()).await.ends_with("cannot be read: it has no URL in `issuer`"));
    provider.answer(PROVIDER, 200, r#"{"issuer": "#);
    assert!(failure(&url, &user()).await.ends_with("cannot be read: it is not valid JSON"));
}

#[tokio::test]
async fn a_json_greeting_at_every_well_known_path_is_no_metadata() {
    log::start();
    let server = Provider::start().await;
    server.answer("/mcp", 401, "");
    for place in [BY_PATH, AT_ROOT, PROVIDER] {
        server.answer(place, 200, json!({ "status": "ok" }));
    }
    login_at(&server, &format!("{}/mcp", server.issuer), &user()).await;
    assert_eq!(log::quirks(), [""; 0]);
}
