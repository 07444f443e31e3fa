//! Okta, with a custom authorization server whose audience is the server's URL.

use compere::auth::{Credentials, Jwt, OAuth, Protection};
use serde_json::json;

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, MACHINE};
use crate::provider::Key;

fn okta() -> Description {
    Description {
        issuer_path: "/oauth2/notes",
        metadata_paths: &[
            ("/.well-known/oauth-authorization-server/oauth2/notes", "/oauth2/notes"),
            ("/oauth2/notes/.well-known/openid-configuration", "/oauth2/notes"),
        ],
        metadata: json!({
            "authorization_endpoint": "/oauth2/notes/v1/authorize",
            "token_endpoint": "/oauth2/notes/v1/token",
            "revocation_endpoint": "/oauth2/notes/v1/revoke",
            "registration_endpoint": "/oauth2/v1/clients",
            "jwks_uri": "/oauth2/notes/v1/keys",
            "scopes_supported": ["openid", "profile", "email", "address", "phone", "offline_access"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported":
                ["client_secret_basic", "client_secret_post", "client_secret_jwt", "private_key_jwt", "none"],
        }),
        // Registration takes an administrator's API token.
        answer_to_registration: Some((403, json!({ "errorCode": "E0000005" }))),
        takes_any_loopback: false,
        gives_every_client_a_secret: false,
        header_type: None,
        access_token,
        gives_refresh_token: Grant::asks_for_offline_access,
        rotates_refresh_tokens: false,
        answer_to_revoking_access_token: None,
    }
}

fn access_token(grant: &Grant) -> Result<Token, Refusal> {
    let scopes = grant.scopes();
    let is_known = |scope: &&str| ["read", "write", "offline_access"].contains(scope);
    if scopes.is_empty() || !scopes.iter().all(is_known) {
        return Err(Refusal("invalid_scope", "Ask for scopes that this authorization server has."));
    }
    Ok(Token::Jwt(
        json!({ "ver": 1, "aud": grant.api, "sub": grant.subject(), "cid": grant.client, "scp": scopes }),
    ))
}

async fn deploy() -> Deployment {
    Deployment::start(okta(), |mock, _| {
        Protection::builder(Jwt::new(&mock.issuer)).scopes(["read"])
    })
    .await
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = deploy().await;
    site.log_in_refresh_and_log_out(site.user()).await;
}

#[tokio::test]
async fn a_user_steps_up() {
    let site = deploy().await;
    site.step_up(site.user()).await;
}

#[tokio::test]
async fn a_machine_logs_in_with_a_secret() {
    let site = deploy().await;
    assert_eq!(site.caller(&site.machine()).await, MACHINE);
}

#[tokio::test]
async fn a_machine_with_a_key_addresses_its_assertion_to_each_endpoint() {
    let site = deploy().await;
    let key = Credentials::private_key(MACHINE, Key::new("own").pem(), "ES256").unwrap();
    site.assert_fails(OAuth::client_credentials(key.clone()), "assertion's audience").await;

    let key = key.assertion_audience(site.mock.endpoint("token_endpoint"));
    let oauth = OAuth::client_credentials(key).issuer(&site.mock.issuer);
    assert_eq!(site.caller(&oauth).await, MACHINE);
    oauth.log_out(&site.url).await.unwrap();
    assert_eq!(site.mock.books().revoked.len(), 1);
}

#[tokio::test]
async fn id_tokens_and_tokens_for_another_server_are_refused() {
    let site = deploy().await;
    let other = site.token_for_another_server(site.user(), DESKTOP).await;
    site.assert_refused(&other, 401, "wrong audience").await;
    let id_token = site.jwt(json!({ "ver": 1, "aud": DESKTOP, "sub": "ada", "at_hash": "digest" }));
    site.assert_refused(&id_token, 401, "it is not an access token").await;
}

#[tokio::test]
async fn the_client_needs_an_id_and_a_redirect_uri() {
    deploy().await.assert_needs_client_id_and_redirect_uri(|oauth| oauth).await;
}

#[tokio::test]
async fn the_server_needs_to_name_a_scope() {
    let site =
        Deployment::start(okta(), |mock, _| Protection::builder(Jwt::new(&mock.issuer))).await;
    site.assert_fails(site.user(), "invalid_scope").await;
}
