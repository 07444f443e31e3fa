//! A protected server's metadata, its challenges, and CORS.

use axum::Router;
use axum::routing::get;
use compere::Principal;
use compere::auth::{Jwt, Protection};
use compere::http::HttpService;
use http::Method;
use serde_json::json;

use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

const PAGE: &str = "https://app.example.com";

pub(crate) fn metadata_url(url: &str) -> String {
    url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
}

#[tokio::test]
async fn a_caller_with_no_token_is_led_to_metadata_that_anyone_may_read() {
    let (provider, url) = stage().await;
    let metadata = metadata_url(&url);
    let in_query = http().post(format!("{url}?access_token=x"));
    let basic = http().post(&url).basic_auth("a", Some("b"));
    for request in
        [initialize(&url, "2025-11-25"), http().get(&url), http().delete(&url), in_query, basic]
    {
        let answer = Answer::to(request).await;
        assert_eq!(answer.status, 401);
        assert_eq!(
            answer.header("www-authenticate"),
            format!(r#"Bearer scope="read", resource_metadata="{metadata}""#)
        );
        documented(
            "Unauthorized: log in, and send the token as `Authorization: Bearer`",
            answer.message(),
        );
    }
    let answer = Answer::to(http().get(&metadata).header("origin", PAGE)).await;
    assert_eq!(answer.header("access-control-allow-origin"), "*");
    let expected = json!({
        "resource": url, "authorization_servers": [provider.issuer],
        "scopes_supported": ["read"], "bearer_methods_supported": ["header"],
    });
    assert_eq!(answer.body, expected);
    assert_eq!(Answer::to(initialize(&metadata, "2025-11-25")).await.status, 405);
}

#[tokio::test]
async fn two_authorization_headers_are_a_bad_request() {
    let (provider, url) = behind_jwt(notes()).await;
    let token = provider.jwt(&url, json!({}));
    let answer =
        Answer::to(initialize(&url, "2025-11-25").bearer_auth(&token).bearer_auth(&token)).await;
    assert_eq!(answer.status, 400);
    documented("Bad Authorization header: send one, in ASCII", answer.message());
}

#[tokio::test]
async fn every_request_needs_the_servers_scopes_which_broader_ones_imply() {
    let provider = Provider::start().await;
    let protection = Protection::builder(Jwt::new(&provider.issuer)).scopes(["read"]);
    let protection =
        protection.scope_implies("write", ["read", "admin"]).scope_implies("admin", ["write"]);
    let url = serve(notes(), protection).await;
    let answer = present(&url, &provider.jwt(&url, json!({ "scope": "other" }))).await;
    let challenge = answer.header("www-authenticate");
    assert_eq!(answer.status, 403);
    assert!(
        challenge.contains(r#"error="insufficient_scope""#)
            && challenge.contains(r#" scope="read""#)
    );
    assert_eq!(present(&url, &provider.jwt(&url, json!({ "scope": "admin" }))).await.status, 200);
}

#[tokio::test]
async fn only_a_named_origin_gets_cors_and_its_preflight_needs_no_token() {
    let provider = Provider::start().await;
    let builder = HttpService::builder(notes()).allow_origin(PAGE);
    let url = serve_with(builder.protect(Jwt::new(&provider.issuer))).await;
    let preflight = |origin| {
        let request = http().request(Method::OPTIONS, &url).header("origin", origin);
        let request = request.header("access-control-request-method", "POST");
        Answer::to(request.header("access-control-request-headers", "authorization,mcp-param-city"))
    };
    let allowed = preflight(PAGE).await;
    assert_eq!((allowed.status, allowed.header("access-control-allow-origin")), (200, PAGE));
    assert_eq!(allowed.header("access-control-allow-headers"), "authorization,mcp-param-city");
    for origin in ["https://other.example", "http://localhost:3000"] {
        assert_eq!(preflight(origin).await.header("access-control-allow-origin"), "");
    }
    let challenge = Answer::to(initialize(&url, "2025-11-25").header("origin", PAGE)).await;
    assert_eq!((challenge.status, challenge.header("access-control-allow-origin")), (401, PAGE));
    let exposed = challenge.header("access-control-expose-headers");
    assert!(exposed.contains("www-authenticate") && exposed.contains("mcp-session-id"));
}

#[tokio::test]
async fn a_client_logs_in_to_a_service_that_is_mounted_in_an_app() {
    let provider = Provider::start().await;
    let origin = spawn_app(|origin| {
        let builder = HttpService::builder(notes()).public_url(&format!("{origin}/v1/tools"));
        let service = builder.protect(provider.introspection()).build().unwrap();
        let app = Router::new().route_service(service.metadata_path().unwrap(), service.clone());
        app.nest_service("/v1/tools", service)
    });
    let client = connect(&format!("{}/v1/tools", origin.await), &user()).await.unwrap();
    assert_eq!(text(&client, "write").await, "Written.");
}

#[tokio::test]
async fn the_layer_protects_a_whole_app() {
    let provider = Provider::start().await;
    let origin = spawn_app(|origin| {
        let protection = Protection::builder(provider.introspection()).public_url(origin);
        let me = |axum::Extension(caller): axum::Extension<Principal>| async move {
            caller.subject().to_owned()
        };
        let app = Router::new()
            .route("/me", get(me))
            .nest_service("/mcp", compere::http::service(notes()));
        app.layer(protection.build().unwrap())
    })
    .await;
    let client = connect(&format!("{origin}/mcp"), &user()).await.unwrap();
    assert_eq!(text(&client, "write").await, "Written.");
    assert_eq!(provider.seen("/token")[0]["resource"], origin);

    let (me, token) =
        (|| http().get(format!("{origin}/me")), provider.books().access.keys().next().cloned());
    assert_eq!(Answer::to(me()).await.status, 401);
    assert_eq!(
        me().bearer_auth(token.unwrap()).send().await.unwrap().text().await.unwrap(),
        "user-1"
    );
}
