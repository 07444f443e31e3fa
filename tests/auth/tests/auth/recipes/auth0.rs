//! Auth0, with an API whose identifier is the server's URL, and with RBAC on.

use compere::auth::{Jwt, OAuth, Protection};
use serde_json::json;

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, MACHINE};

fn auth0() -> Description {
    Description {
        issuer_path: "/",
        metadata_paths: &[
            ("/.well-known/oauth-authorization-server", "/"),
            ("/.well-known/openid-configuration", "/"),
        ],
        metadata: json!({
            "authorization_endpoint": "/authorize",
            "token_endpoint": "/oauth/token",
            "revocation_endpoint": "/oauth/revoke",
            "registration_endpoint": "/oidc/register",
            "jwks_uri": "/.well-known/jwks.json",
            "scopes_supported": ["openid", "profile", "offline_access", "email"],
            "code_challenge_methods_supported": ["S256", "plain"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post", "private_key_jwt"],
        }),
        answer_to_registration: Some((
            400,
            json!({ "error": "Bad Request", "message": "dynamic client registration is disabled" }),
        )),
        takes_any_loopback: false,
        gives_every_client_a_secret: false,
        header_type: Some("JWT"),
        access_token: |grant| token_for(grant, grant.field("audience")),
        gives_refresh_token: Grant::asks_for_offline_access,
        rotates_refresh_tokens: true,
        answer_to_revoking_access_token: None,
    }
}

/// A tenant with the Resource Parameter Compatibility Profile, and the token profile of RFC 9068.
fn standard_auth0() -> Description {
    Description {
        header_type: Some("at+jwt"),
        access_token: |grant| match grant.field("audience") {
            "" if !grant.is_for_machine() => token_for(grant, grant.field("resource")),
            audience => token_for(grant, audience),
        },
        ..auth0()
    }
}

fn token_for(grant: &Grant, audience: &str) -> Result<Token, Refusal> {
    if audience.is_empty() && !grant.is_for_machine() {
        // Such a token is only for the provider's own `/userinfo`.
        return Ok(Token::Opaque(json!({})));
    }
    if audience != grant.api {
        return Err(Refusal("access_denied", "The audience parameter names no API."));
    }
    Ok(Token::Jwt(json!({
        "aud": [audience, "https://tenant.auth0.example/userinfo"],
        "sub": grant.subject(),
        "azp": grant.client,
        "scope": grant.field("scope"),
        "permissions": ["read", "write"],
    })))
}

async fn deploy(description: Description) -> Deployment {
    Deployment::start(description, |mock, _| {
        Protection::builder(Jwt::new(&mock.issuer)).scopes(["read"])
    })
    .await
}

fn with_audience(site: &Deployment, oauth: OAuth) -> OAuth {
    oauth.parameter("audience", &site.url)
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = deploy(auth0()).await;
    site.log_in_refresh_and_log_out(with_audience(&site, site.user())).await;
}

#[tokio::test]
async fn a_user_steps_up_even_to_a_permission_that_they_hold() {
    let site = deploy(auth0()).await;
    site.step_up(with_audience(&site, site.user())).await;
}

#[tokio::test]
async fn a_machine_logs_in() {
    let site = deploy(auth0()).await;
    assert_eq!(site.caller(&with_audience(&site, site.machine())).await, MACHINE);
}

#[tokio::test]
async fn id_tokens_and_tokens_for_another_server_are_refused() {
    let site = deploy(auth0()).await;
    let other = site.token_for_another_server(with_audience(&site, site.user()), DESKTOP).await;
    site.assert_refused(&other, 401, "wrong audience").await;
    let id_token = site.jwt(json!({ "aud": DESKTOP, "sub": "ada" }));
    site.assert_refused(&id_token, 401, "wrong audience").await;
}

#[tokio::test]
async fn the_client_needs_each_of_its_settings() {
    let site = deploy(auth0()).await;
    site.assert_fails(site.user(), "it is not a JWT. Check that the provider issues tokens for")
        .await;
    site.assert_fails(site.machine(), "audience parameter").await;
    site.assert_needs_client_id_and_redirect_uri(|oauth| with_audience(&site, oauth)).await;
}

#[tokio::test]
async fn with_the_compatibility_profile_a_user_needs_no_audience() {
    let site = deploy(standard_auth0()).await;
    site.log_in_refresh_and_log_out(site.user()).await;
}

#[tokio::test]
async fn the_server_needs_the_last_slash_of_the_issuer() {
    let site =
        Deployment::start(auth0(), |mock, _| Protection::builder(Jwt::new(&mock.origin))).await;
    site.assert_fails(with_audience(&site, site.user()), "it is from another issuer").await;
}
