//! Whose TLS provider and whose HTTP client a request is made with.

use compere::auth::Jwt;
use compere::client::{Error, HttpTransport};
use compere::{Call, Client, Server, Tool};
use serde_json::json;

use crate::discovery::naming;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

/// The mock speaks no TLS, so each handshake fails, but only after TLS has been set up.
#[tokio::test]
async fn https_neither_needs_nor_sets_the_default_tls_provider_of_the_process() {
    let provider = Provider::start().await;
    let https = provider.issuer.replace("http:", "https:");
    let direct = Client::connect(format!("{https}/mcp")).await;
    assert!(matches!(direct, Err(Error::Unreachable(_))), "{direct:?}");
    let (_server, url) = naming(&https, json!({})).await;
    documented("Cannot get an answer from …", failure(&url, &user()).await);
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

#[tokio::test]
async fn calls_go_through_the_users_own_http_client() {
    let agent = Tool::new("agent", |call: Call| async move {
        call.headers()["user-agent"].to_str().unwrap().to_owned()
    });
    let (provider, url) = behind_jwt(Server::builder("s", "1").tool(agent).build().unwrap()).await;
    for era in ERAS {
        let own = http_builder().user_agent("own").build().unwrap();
        let transport = HttpTransport::new(&url).with_client(own);
        let transport = transport.bearer(&provider.jwt(&url, json!({})));
        let builder = Client::builder("host", "1").protocol_versions(era);
        assert_eq!(text(&builder.connect(transport).await.unwrap(), "agent").await, "own");
    }
}

#[tokio::test]
async fn a_login_and_both_verifiers_use_the_users_own_http_settings() {
    let provider = Provider::start().await;
    let introspection = provider.introspection().configure_http(|http| http.user_agent("asker"));
    let url = serve(notes(), introspection).await;
    connect(&url, &user().configure_http(|http| http.user_agent("host"))).await.unwrap();
    let jwt = Jwt::new(&provider.issuer).configure_http(|http| http.user_agent("checker"));
    let url = serve(notes(), jwt).await;
    assert_eq!(present(&url, &provider.jwt(&url, json!({}))).await.status, 200);

    for (path, agent) in
        [("/register", "host"), ("/token", "host"), ("/introspect", "asker"), ("/keys", "checker")]
    {
        assert_eq!(provider.seen(path)[0]["user-agent"], agent, "{path}");
    }
}
