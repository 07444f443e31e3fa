//! Amazon Cognito, with a resource server whose identifier is the server's URL.

use compere::auth::{Jwt, OAuth, Protection, ProtectionBuilder};
use serde_json::json;

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, MACHINE};

fn cognito() -> Description {
    Description {
        issuer_path: "/eu-west-1_pool",
        metadata_paths: &[("/eu-west-1_pool/.well-known/openid-configuration", "/eu-west-1_pool")],
        metadata: json!({
            "authorization_endpoint": "/oauth2/authorize",
            "token_endpoint": "/oauth2/token",
            "revocation_endpoint": "/oauth2/revoke",
            "jwks_uri": "/eu-west-1_pool/.well-known/jwks.json",
            "scopes_supported": ["openid", "email", "phone", "profile"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
        }),
        answer_to_registration: None,
        takes_any_loopback: false,
        gives_every_client_a_secret: false,
        header_type: None,
        access_token,
        gives_refresh_token: |_| true,
        rotates_refresh_tokens: false,
        answer_to_revoking_access_token: Some(Refusal("unsupported_token_type", "")),
    }
}

fn access_token(grant: &Grant) -> Result<Token, Refusal> {
    let prefix = format!("{}/", grant.api);
    if !grant.scopes().iter().all(|scope| scope.starts_with(&prefix)) {
        return Err(Refusal("invalid_scope", "A custom scope starts with its resource server."));
    }
    let mut claims = json!({
        "token_use": "access", "client_id": grant.client, "sub": grant.subject(), "scope": grant.field("scope"),
    });
    // Only a user's token can be bound to a resource.
    if !grant.is_for_machine() && grant.field("resource") == grant.api {
        claims["aud"] = grant.api.clone().into();
    }
    Ok(Token::Jwt(claims))
}

fn protection(jwt: Jwt) -> ProtectionBuilder {
    Protection::builder(jwt).audience(DESKTOP).audience(MACHINE).scopes(["read"])
}

async fn deploy() -> Deployment {
    Deployment::start(cognito(), |mock, url| {
        protection(Jwt::new(&mock.issuer).audience_claim("client_id"))
            .scope_prefix(format!("{url}/"))
    })
    .await
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = deploy().await;
    site.log_in_refresh_and_log_out(site.user().dangerously_assume_pkce()).await;
}

#[tokio::test]
async fn a_user_steps_up() {
    let site = deploy().await;
    site.step_up(site.user().dangerously_assume_pkce()).await;
}

#[tokio::test]
async fn a_machine_logs_in() {
    let site = deploy().await;
    assert_eq!(site.caller(&site.machine()).await, MACHINE);
}

#[tokio::test]
async fn id_tokens_and_tokens_for_another_server_are_refused() {
    let site = deploy().await;
    let user = || site.user().dangerously_assume_pkce();
    let other_client = site.token_for_another_server(user(), "another-app").await;
    site.assert_refused(&other_client, 401, "wrong audience").await;
    // For a client of both servers, it is the scope's prefix that tells the tokens apart.
    let same_client = site.token_for_another_server(user(), DESKTOP).await;
    site.assert_refused(&same_client, 403, "Insufficient scope").await;
    let id_token = site.jwt(json!({ "token_use": "id", "aud": DESKTOP, "sub": "ada" }));
    site.assert_refused(&id_token, 401, "it is not an access token").await;
}

#[tokio::test]
async fn the_client_needs_each_of_its_settings() {
    let site = deploy().await;
    site.assert_fails(site.user(), "`dangerously_assume_pkce`").await;
    site.assert_needs_client_id_and_redirect_uri(OAuth::dangerously_assume_pkce).await;
}

#[tokio::test]
async fn the_server_needs_its_audience_claim_and_its_scope_prefix() {
    let site = Deployment::start(cognito(), |mock, url| {
        protection(Jwt::new(&mock.issuer)).scope_prefix(format!("{url}/"))
    })
    .await;
    site.assert_fails(site.machine(), "wrong audience").await;

    let site = Deployment::start(cognito(), |mock, _| {
        protection(Jwt::new(&mock.issuer).audience_claim("client_id"))
    })
    .await;
    site.assert_fails(site.machine(), "invalid_scope").await;
}
