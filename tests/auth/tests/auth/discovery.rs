//! From a challenge to a provider, with servers that are old, sloppy or dishonest.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use compere::auth::{Credentials, MemoryStore, OAuth};
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

/// A server that refuses every call, and whose metadata names `issuer`, with `changes`.
pub(crate) async fn naming(issuer: &str, changes: Value) -> (Provider, String) {
    let server = Provider::start().await;
    let url = format!("{}/mcp", server.issuer);
    server.answer("/mcp", 401, "");
    server.answer(
        METADATA,
        200,
        merged(json!({ "resource": url, "authorization_servers": [issuer] }), changes),
    );
    (server, url)
}

/// A server that refuses each call with `status` and the challenge made from its origin and the
/// number of earlier calls. Its metadata is at the root's well-known URL, and a page is anywhere
/// else. Gives its URL and the paths that were asked for.
pub(crate) async fn challenging(
    issuer: &str,
    status: StatusCode,
    challenge: fn(&str, usize) -> String,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let paths = Arc::new(Mutex::new(Vec::<String>::new()));
    let (asked, calls) = (paths.clone(), Arc::new(AtomicUsize::new(0)));
    let origin = spawn_app(|origin| {
        let metadata = json!({ "resource": origin, "authorization_servers": [issuer] });
        let origin = origin.to_owned();
        axum::Router::new().fallback(move |uri: Uri, _body: String| async move {
            asked.lock().unwrap().push(uri.path().to_owned());
            match uri.path() {
                "/mcp" => {
                    let challenge = challenge(&origin, calls.fetch_add(1, Ordering::SeqCst));
                    (status, [("www-authenticate", challenge)]).into_response()
                }
                "/.well-known/oauth-protected-resource" => metadata.to_string().into_response(),
                _ => "<html>Welcome</html>".into_response(),
            }
        })
    })
    .await;
    (format!("{origin}/mcp"), paths)
}

#[tokio::test]
async fn a_servers_metadata_is_sought_where_its_challenge_says_then_by_its_path_then_at_its_root() {
    let provider = Provider::start().await;
    let (url, paths) = challenging(&provider.issuer, StatusCode::UNAUTHORIZED, |origin, _| {
        format!(r#"Bearer resource_metadata="{origin}/named""#)
    })
    .await;
    failure(&url, &OAuth::client_credentials(Credentials::secret("app", "secret"))).await;
    let paths = paths.lock().unwrap();
    assert_eq!(paths[..4], ["/mcp", "/named", METADATA, "/.well-known/oauth-protected-resource"]);
    assert_eq!(provider.seen("/token")[0]["resource"], url.trim_end_matches("/mcp"));
}

#[tokio::test]
async fn well_known_urls_are_tried_in_order_past_pages_and_failures() {
    let provider = Provider::start().await;
    let issuer = format!("{}/tenant", provider.issuer);
    let (_server, url) = naming(&issuer, json!({})).await;
    let places = [
        "/.well-known/oauth-authorization-server/tenant",
        "/.well-known/openid-configuration/tenant",
        "/tenant/.well-known/openid-configuration",
    ];
    provider.answer(places[0], 200, "<html>Welcome</html>");
    provider.answer(places[1], 500, "");
    provider.answer(
        places[2],
        200,
        json!({ "issuer": issuer, "token_endpoint": format!("{}/token", provider.issuer) }),
    );
    failure(&url, &OAuth::client_credentials(Credentials::secret("app", "secret"))).await;
    assert_eq!(provider.paths(), [&places[..], &["/token"]].concat());

    provider.books().canned.clear();
    documented(
        "OAuth discovery failed: … has no metadata at any well-known URL…",
        failure(&url, &user()).await,
    );
}

#[tokio::test]
async fn metadata_for_another_resource_is_refused() {
    let provider = Provider::start().await;
    let (server, url) = naming(&provider.issuer, json!({})).await;
    for resource in
        ["https://other.example/mcp".into(), url.replace("/mcp", "/mc"), format!("{url}/deeper")]
    {
        server.answer(
            METADATA,
            200,
            json!({ "resource": resource, "authorization_servers": [provider.issuer] }),
        );
        documented(
            "OAuth discovery failed: the server's metadata is for another resource…",
            failure(&url, &user()).await,
        );
    }
    assert_eq!(provider.paths().len(), 0);
}

#[tokio::test]
async fn metadata_that_an_app_forgot_to_route_is_named() {
    let provider = Provider::start().await;
    let origin = spawn_app(|origin| {
        let builder =
            compere::http::HttpService::builder(notes()).public_url(&format!("{origin}/mcp"));
        axum::Router::new()
            .nest_service("/mcp", builder.protect(provider.introspection()).build().unwrap())
    });
    let error = failure(&format!("{}/mcp", origin.await), &user()).await;
    documented(
        "OAuth discovery failed: the server says that its metadata is at …, but there is none…",
        error,
    );
}

#[tokio::test]
async fn an_issuer_must_match_exactly_unless_the_user_pins_it() {
    let provider = Provider::start().await;
    let (_server, url) = naming(&format!("{}/", provider.issuer), json!({})).await;
    documented(
        "OAuth discovery failed: the metadata of … names another issuer…",
        failure(&url, &user()).await,
    );
    assert_eq!(provider.seen("/token").len(), 0);
    failure(&url, &user().issuer(&provider.issuer)).await;
    assert_eq!(provider.seen("/token").len(), 1);
}

#[tokio::test]
async fn credentials_never_follow_a_server_to_another_provider() {
    let (first, second) = (Provider::start().await, Provider::start().await);
    let (server, url) = naming(&first.issuer, json!({})).await;
    let store = MemoryStore::new();
    let machine = || OAuth::client_credentials(Credentials::secret("app", "secret"));
    let person = user();
    failure(&url, &machine().store(store.clone())).await;
    failure(&url, &person).await;

    server.answer(
        METADATA,
        200,
        json!({ "resource": url, "authorization_servers": [second.issuer] }),
    );
    for oauth in [machine().store(store.clone()), machine().issuer(&first.issuer)] {
        documented("The server's identity provider has changed…", failure(&url, &oauth).await);
    }
    assert_eq!(second.seen("/token").len(), 0);

    // A client that registered itself starts afresh.
    failure(&url, &person).await;
    assert_eq!(second.seen("/register").len(), 1);
    assert_eq!(second.seen("/token")[0]["grant_type"], "authorization_code");
    failure(&url, &machine().store(store).issuer(&second.issuer)).await;
    assert_eq!(second.seen("/token")[1]["grant_type"], "client_credentials");
}

#[tokio::test]
async fn a_server_with_no_metadata_is_its_own_provider_unless_it_is_only_down() {
    let server = Provider::start().await;
    let url = format!("{}/mcp", server.issuer);
    server.answer("/mcp", 401, "");
    server.answer(METADATA, 503, "");
    assert!(failure(&url, &user()).await.ends_with("HTTP 503"));
    assert_eq!(server.seen("/authorize").len(), 0);

    server.answer(METADATA, 404, "");
    server.answer("/.well-known/oauth-authorization-server", 404, "");
    failure(&url, &user()).await;
    assert_eq!(server.seen("/token")[0]["resource"], url);
}

#[tokio::test]
async fn a_403_that_names_no_scope_starts_no_login() {
    let (server, url) = naming("https://login.invalid", json!({})).await;
    server.answer("/mcp", 403, "Go away");
    assert!(failure(&url, &user()).await.contains("HTTP 403: Go away"));
    assert!(server.paths().iter().all(|path| path == "/mcp"));
}

#[tokio::test]
async fn metadata_that_is_huge_or_redirects_for_ever_is_given_up_on() {
    let provider = Provider::start().await;
    let (_server, url) = naming(&provider.issuer, json!({})).await;
    let place = "/.well-known/oauth-authorization-server";
    provider.answer(place, 302, place);
    assert!(failure(&url, &user()).await.contains("has no metadata"));
    assert_eq!(provider.seen(place).len(), 4);
    provider.answer(place, 200, " ".repeat(2 << 20));
    assert!(failure(&url, &user()).await.ends_with("larger than 1 MiB"));
}
