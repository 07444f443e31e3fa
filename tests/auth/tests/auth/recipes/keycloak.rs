//! Keycloak, with an Audience mapper for the server's URL on each of the server's client scopes.

use compere::Principal;
use compere::auth::{Jwt, Protection};
use serde_json::{Value, json};

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, MACHINE};
use crate::support::{connect, text};

fn keycloak() -> Description {
    Description {
        issuer_path: "/realms/acme",
        metadata_paths: &[("/realms/acme/.well-known/openid-configuration", "/realms/acme")],
        metadata: json!({
            "authorization_endpoint": "/realms/acme/protocol/openid-connect/auth",
            "token_endpoint": "/realms/acme/protocol/openid-connect/token",
            "revocation_endpoint": "/realms/acme/protocol/openid-connect/revoke",
            "registration_endpoint": "/realms/acme/clients-registrations/openid-connect",
            "jwks_uri": "/realms/acme/protocol/openid-connect/certs",
            "scopes_supported": ["openid", "profile", "email", "offline_access", "read", "write"],
            "code_challenge_methods_supported": ["plain", "S256"],
            "token_endpoint_auth_methods_supported": ["private_key_jwt", "client_secret_basic", "client_secret_post"],
            "authorization_response_iss_parameter_supported": true,
        }),
        // The policy "Trusted Hosts" starts with no host.
        answer_to_registration: Some((403, json!({ "error": "insufficient_scope" }))),
        takes_any_loopback: false,
        gives_every_client_a_secret: false,
        header_type: Some("JWT"),
        access_token: |grant| {
            let is_mapped = grant.scopes().iter().any(|scope| ["read", "write"].contains(scope));
            token_for(
                grant,
                if is_mapped { json!([grant.api, "account"]) } else { json!("account") },
            )
        },
        gives_refresh_token: |_| true,
        rotates_refresh_tokens: true,
        answer_to_revoking_access_token: None,
    }
}

/// The `resource` parameter has no effect.
fn token_for(grant: &Grant, audience: Value) -> Result<Token, Refusal> {
    if !grant.scopes().iter().all(|scope| ["read", "write", "offline_access"].contains(scope)) {
        return Err(Refusal("invalid_scope", "The client has no such client scope."));
    }
    Ok(Token::Jwt(json!({
        "typ": "Bearer",
        "aud": audience,
        "sub": grant.subject(),
        "azp": grant.client,
        "scope": format!("{} profile email", grant.field("scope")),
        "realm_access": { "roles": ["offline_access", "editor"] },
    })))
}

async fn deploy(description: Description) -> Deployment {
    Deployment::start(description, |mock, _| {
        Protection::builder(Jwt::new(&mock.issuer)).scopes(["read"])
    })
    .await
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = deploy(keycloak()).await;
    site.log_in_refresh_and_log_out(site.user()).await;
}

#[tokio::test]
async fn a_user_steps_up() {
    let site = deploy(keycloak()).await;
    site.step_up(site.user()).await;
}

#[tokio::test]
async fn a_machine_logs_in() {
    let site = deploy(keycloak()).await;
    assert_eq!(site.caller(&site.machine()).await, MACHINE);
}

#[tokio::test]
async fn id_tokens_and_tokens_for_another_server_are_refused() {
    let site = deploy(keycloak()).await;
    let other = site.token_for_another_server(site.user(), DESKTOP).await;
    site.assert_refused(&other, 401, "wrong audience").await;
    // The mapper can put the audience in ID tokens too.
    let id_token = site.jwt(json!({ "typ": "ID", "aud": [DESKTOP, site.url], "sub": "ada" }));
    site.assert_refused(&id_token, 401, "it is not an access token").await;
}

#[tokio::test]
async fn the_client_needs_an_id_and_a_redirect_uri() {
    deploy(keycloak()).await.assert_needs_client_id_and_redirect_uri(|oauth| oauth).await;
}

#[tokio::test]
async fn the_audience_needs_the_mapper_and_a_scope_that_has_it() {
    let advice = "(wrong audience). Check that the provider issues tokens for the server's URL";
    let no_mapper =
        Description { access_token: |grant| token_for(grant, json!("account")), ..keycloak() };
    let site = deploy(no_mapper).await;
    site.assert_fails(site.user(), advice).await;

    let site =
        Deployment::start(keycloak(), |mock, _| Protection::builder(Jwt::new(&mock.issuer))).await;
    site.assert_fails(site.user(), advice).await;
}

#[tokio::test]
async fn a_realm_role_can_give_a_scope() {
    let realm_roles = |caller: &Principal| {
        let roles = caller.claim("realm_access").map(|access| access["roles"].clone());
        serde_json::from_value(roles.unwrap_or_default()).unwrap_or_default()
    };
    let site = Deployment::start(keycloak(), |mock, _| {
        let protection = Protection::builder(Jwt::new(&mock.issuer)).scopes(["read"]);
        protection.map_scopes(realm_roles).scope_implies("editor", ["write"])
    })
    .await;
    let client = connect(&site.url, &site.user()).await.unwrap();
    assert_eq!(text(&client, "write").await, "Written.");
    assert_eq!(site.grant_types(), ["authorization_code"]);
}
