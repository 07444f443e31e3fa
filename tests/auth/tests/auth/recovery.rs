//! A provider or a store that fails or changes under a client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use compere::auth::{
    BoxError, Credentials, IdentityProvider, Jwt, Login, MemoryStore, OAuth, Protection, Record,
    StoreLock, TokenStore,
};
use compere::server::BoxFuture;
use serde_json::json;

use crate::provider::Provider;
use crate::support::*;

struct Unreliable(MemoryStore, Arc<AtomicBool>);

impl TokenStore for Unreliable {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>> {
        self.0.load(key)
    }

    fn save<'a>(
        &'a self,
        key: &'a str,
        record: Option<&'a Record>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        match self.1.swap(false, Ordering::SeqCst) {
            true => Box::pin(async { Err("the disk is full".into()) }),
            false => self.0.save(key, record),
        }
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<StoreLock, BoxError>> {
        self.0.lock(key)
    }
}

#[tokio::test]
async fn one_failed_write_does_not_lose_a_rotated_refresh_token() {
    let ((provider, url), fails) = (stage().await, Arc::new(AtomicBool::new(false)));
    let oauth = user().store(Unreliable(MemoryStore::new(), fails.clone()));
    let client = connect(&url, &oauth).await.unwrap();
    fails.store(true, Ordering::SeqCst);
    provider.books().access.clear();
    assert!(client.ping().await.unwrap_err().to_string().contains("the disk is full"));
    provider.books().access.clear();
    assert_eq!(text(&client, "whoami").await, "user-1");
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn a_token_endpoint_that_has_failed_is_looked_up_again() {
    let (provider, url) = stage().await;
    provider.books().issued = json!({ "expires_in": "0.5" });
    let client = connect(&url, &user()).await.unwrap();
    provider.answer("/token", 404, "");
    provider.books().access.clear();
    client.ping().await.unwrap_err();
    provider.books().metadata = json!({ "token_endpoint": format!("{}/moved", provider.issuer) });
    client.ping().await.unwrap_err();
    assert_eq!(provider.seen("/moved").len(), 1);
}

#[tokio::test]
async fn credentials_that_are_used_with_two_servers_go_to_one_provider() {
    let ((_, first), (other, second)) = (stage().await, stage().await);
    let oauth = OAuth::client_credentials(Credentials::secret("job", "secret"));
    connect(&first, &oauth).await.unwrap();
    assert!(failure(&second, &oauth).await.contains(&other.issuer));
    assert!(other.seen("/token").is_empty());
}

#[tokio::test]
async fn a_step_up_keeps_the_scopes_that_were_given_unasked() {
    let provider = Provider::start().await;
    let url = serve(notes(), provider.introspection()).await;
    provider.books().issued = json!({ "scope": "read" });
    assert_eq!(text(&connect(&url, &user()).await.unwrap(), "write").await, "Written.");
    assert_eq!(provider.seen("/authorize")[1]["scope"], "read write");
}

#[tokio::test]
async fn a_login_does_not_come_back_over_plain_http() {
    let (provider, url) = stage().await;
    let oauth = OAuth::login("Host", Login::custom("http://host.example/back", consent));
    assert!(failure(&url, &oauth).await.contains("would expose the login"));
    assert!(provider.seen("/register").is_empty());
}

#[tokio::test]
async fn a_company_may_be_given_a_refresh_token_in_place_of_an_id_token() {
    let ((_, url), company) = (stage().await, Provider::start().await);
    let signed_in = || async { Ok("from-saml".to_owned()) };
    let sso = IdentityProvider::new(&company.issuer, Credentials::public("host"), signed_in);
    let oauth = OAuth::enterprise(Credentials::secret("job", "secret"), sso.by_refresh_token());
    connect(&url, &oauth).await.unwrap();
    let kind = "urn:ietf:params:oauth:token-type:refresh_token";
    assert_eq!(company.seen("/token")[0]["subject_token_type"], kind);
}

#[test]
fn a_server_cannot_demand_offline_access() {
    let protection = Protection::builder(Jwt::new("https://login.example.com"));
    let protection = protection.public_url("https://mcp.example.com").scopes(["offline_access"]);
    assert!(protection.build().unwrap_err().to_string().contains("`offline_access`"));
}
