//! Challenges that break the header's grammar, or come with the wrong status.

use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use compere::auth::{Credentials, MemoryStore, OAuth};
use compere::http::HttpService;
use http::StatusCode;
use serde_json::{Value, json};

use crate::discovery::challenging;
use crate::log;
use crate::provider::Provider;
use crate::support::*;

/// A server that refuses with `status` and `header`, in which `URL` stands for the place of its metadata.
/// That is at no well-known path. The header can be changed later.
async fn refusing(provider: &Provider, status: StatusCode, header: Arc<Mutex<String>>) -> String {
    let origin = spawn_app(|origin| {
        let url = format!("{origin}/mcp");
        let place = format!("{origin}/hidden?tenant=1");
        let metadata = json!({ "resource": url, "authorization_servers": [provider.issuer] });
        let builder = HttpService::builder(notes()).public_url(&url);
        let service = builder.protect(provider.introspection()).build().unwrap();
        let reword = move |response: Response| {
            let header = header.lock().unwrap().replace("URL", &place);
            async move {
                match response.status() {
                    StatusCode::UNAUTHORIZED => {
                        (status, [("www-authenticate", header)]).into_response()
                    }
                    _ => response,
                }
            }
        };
        axum::Router::new()
            .nest_service("/mcp", service)
            .layer(axum::middleware::map_response(reword))
            .route("/hidden", get(metadata.to_string()))
    });
    format!("{}/mcp", origin.await)
}

/// The scope that a client asks for when it is challenged with `header`.
async fn scope_after(header: &str) -> Value {
    let provider = Provider::start().await;
    let header_text = Arc::new(Mutex::new(header.to_owned()));
    let url = refusing(&provider, StatusCode::UNAUTHORIZED, header_text).await;
    let oauth = OAuth::client_credentials(Credentials::secret("job", "secret"));
    connect(&url, &oauth).await.unwrap_or_else(|error| panic!("{header}: {error}"));
    provider.seen("/token")[0]["scope"].take()
}

#[tokio::test]
async fn a_malformed_challenge_still_gives_its_metadata_and_its_scopes() {
    for header in [
        r#"Bearer resource_metadata=URL, scope="a:b c""#,
        r#"Bearer resource_metadata=URL scope=a:b c error=invalid_token"#,
        r#"Bearer error="invalid_token" resource_metadata="URL" scope="a:b c""#,
        r#"Bearer, resource_metadata="URL", scope="a:b c""#,
        r#"Bearer resource_metadata='URL', scope='a:b c'"#,
        r#"Bearer error_description='It isn't there', resource_metadata='URL', scope='a:b c'"#,
        r#"Bearer error_description=No Bearer token, resource_metadata="URL", scope="a:b c""#,
        r#"Bearer error_description="No "x" here", resource_metadata="URL", scope="a:b c""#,
        r#"Bearer realm="x"; resource_metadata=URL; scope="a:b c";"#,
        r#"Bearer realm= resource_metadata = "URL" scope="a:b c""#,
        r#"Basic realm="x" Bearer resource_metadata="URL", scope="a:b c""#,
        r#"Bearer resource_metadata="/hidden", scope="a:b c""#,
    ] {
        log::start();
        assert_eq!(scope_after(header).await, "a:b c", "{header}");
        assert_eq!(log::quirks(), ["challenge_malformed"], "{header}");
    }
    assert_eq!(scope_after(r#"Bearer resource_metadata="URL", scope='read'"#).await, "read");
}

#[tokio::test]
async fn a_well_formed_challenge_is_no_quirk() {
    log::start();
    let header =
        r#"Basic realm=x, bearer Scope = read, error_description="a='b'", resource_metadata="URL""#;
    assert_eq!(scope_after(header).await, "read");
    assert_eq!(log::quirks(), [""; 0]);
}

#[tokio::test]
async fn no_scope_is_taken_from_quoted_text_another_scheme_or_a_value_that_is_cut_short() {
    for header in [
        r#"Bearer resource_metadata=URL error_description="try \" scope=admin""#,
        r#"Bearer resource_metadata=URL error_description='try, scope=admin'"#,
        r#"Bearer resource_metadata=URL, Other scope="admin""#,
        r#"Other scope=admin:all, Bearer resource_metadata=URL"#,
        r#"Bearer resource_metadata=URL, scope="admin"#,
    ] {
        assert_eq!(scope_after(header).await, Value::Null, "{header}");
    }
}

#[tokio::test]
async fn a_malformed_challenge_can_ask_for_a_step_up() {
    let provider = Provider::start().await;
    let (url, _) = challenging(&provider.issuer, StatusCode::FORBIDDEN, |_, _| {
        "Bearer error='insufficient_scope' scope=files:write".into()
    })
    .await;
    assert!(failure(&url, &user()).await.contains("still lacks the scope 'files:write'"));
}

#[tokio::test]
async fn a_403_that_asks_for_a_token_starts_a_login_and_ends_a_live_token_only_if_it_says_so() {
    log::start();
    let provider = Provider::start().await;
    let header = Arc::new(Mutex::new(r#"Bearer resource_metadata="URL""#.to_owned()));
    let url = refusing(&provider, StatusCode::FORBIDDEN, header.clone()).await;
    let client = connect(&url, &user()).await.unwrap();
    assert_eq!(log::quirks(), ["challenge_malformed"]);

    provider.books().access.clear();
    assert!(client.call_tool("whoami", ()).await.unwrap_err().to_string().contains("HTTP 403"));
    assert_eq!(provider.seen("/token").len(), 1);

    header.lock().unwrap().push_str(r#", error="invalid_token""#);
    assert_eq!(text(&client, "whoami").await, "user-1");
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn a_403_for_a_stored_token_that_has_expired_starts_a_refresh() {
    let provider = Provider::start().await;
    let header = Arc::new(Mutex::new(r#"Bearer resource_metadata="URL""#.to_owned()));
    let url = refusing(&provider, StatusCode::FORBIDDEN, header).await;
    let store = MemoryStore::new();
    connect(&url, &user().store(store.clone())).await.unwrap();
    expire(&store, 10).await;
    provider.books().access.clear();
    connect(&url, &user().store(store)).await.unwrap();
    assert_eq!(provider.seen("/token")[1]["grant_type"], "refresh_token");
}

#[tokio::test]
async fn a_403_with_another_scheme_starts_no_login() {
    let provider = Provider::start().await;
    let (url, _) =
        challenging(&provider.issuer, StatusCode::FORBIDDEN, |_, _| "Basic realm=x".into()).await;
    assert!(failure(&url, &user()).await.contains("HTTP 403"));
    assert_eq!(provider.paths(), [""; 0]);
}
