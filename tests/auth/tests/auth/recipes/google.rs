//! Google, with a client of the type "Desktop app".

use compere::auth::{Credentials, Introspection, Jwt, OAuth, Protection, ProtectionBuilder};
use serde_json::json;

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, Mock, SECRET};
use crate::support::{merged, now, present, user};

fn google() -> Description {
    Description {
        issuer_path: "",
        metadata_paths: &[
            ("/.well-known/oauth-authorization-server", ""),
            ("/.well-known/openid-configuration", ""),
        ],
        metadata: json!({
            "authorization_endpoint": "/o/oauth2/v2/auth",
            "token_endpoint": "/token",
            "revocation_endpoint": "/revoke",
            "jwks_uri": "/oauth2/v3/certs",
            "scopes_supported": ["openid", "email", "profile"],
            "code_challenge_methods_supported": ["plain", "S256"],
            "token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"],
        }),
        answer_to_registration: None,
        takes_any_loopback: true,
        gives_every_client_a_secret: true,
        header_type: Some("JWT"),
        access_token,
        gives_refresh_token: |_| true,
        rotates_refresh_tokens: false,
        answer_to_revoking_access_token: Some(Refusal("invalid_token", "Token expired or revoked")),
    }
}

fn access_token(grant: &Grant) -> Result<Token, Refusal> {
    if grant.is_for_machine() {
        return Err(Refusal("unsupported_grant_type", "There is no such grant."));
    }
    let scopes = grant.scopes();
    let is_googles =
        |scope: &&str| *scope == "openid" || scope.starts_with("https://www.googleapis.com/auth/");
    if scopes.is_empty() || !scopes.iter().all(is_googles) {
        return Err(Refusal("invalid_scope", "Ask for one or more of Google's scopes."));
    }
    let client = &grant.client;
    Ok(Token::Opaque(
        json!({ "aud": client, "azp": client, "sub": "ada", "scope": scopes.join(" ") }),
    ))
}

fn tokeninfo(mock: &Mock) -> Introspection {
    Introspection::tokeninfo(&mock.issuer, format!("{}/tokeninfo", mock.origin))
}

fn protection(mock: &Mock, _url: &str) -> ProtectionBuilder {
    Protection::builder(tokeninfo(mock)).audience(DESKTOP).scopes(["openid"])
}

fn desktop_app(site: &Deployment) -> OAuth {
    user().credentials(Credentials::secret(DESKTOP, SECRET)).issuer(&site.mock.issuer)
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = Deployment::start(google(), protection).await;
    site.log_in_refresh_and_log_out(desktop_app(&site)).await;
}

#[tokio::test]
async fn a_web_application_gets_a_refresh_token_only_by_a_parameter() {
    let web = || Description {
        takes_any_loopback: false,
        gives_refresh_token: |login| login.field("access_type") == "offline",
        ..google()
    };
    let web_app = |site: &Deployment| site.user().credentials(Credentials::secret(DESKTOP, SECRET));
    let site = Deployment::start(web(), protection).await;
    site.caller(&web_app(&site)).await;
    assert!(site.mock.books().refresh_tokens.is_empty());

    let site = Deployment::start(web(), protection).await;
    site.log_in_refresh_and_log_out(web_app(&site).parameter("access_type", "offline")).await;
}

#[tokio::test]
async fn id_tokens_and_tokens_of_another_app_are_refused() {
    let site = Deployment::start(google(), protection).await;
    let other = site.token_for_another_server(desktop_app(&site), "another-app").await;
    site.assert_refused(&other, 401, "wrong audience").await;
    // A service account chooses the audience of its ID tokens, and they have no `at_hash`.
    for audience in [DESKTOP, &site.url] {
        let id_token = site.jwt(json!({ "aud": audience, "sub": "a-stranger" }));
        site.assert_refused(&id_token, 401, "it is not an access token").await;
    }
}

#[tokio::test]
async fn an_unknown_or_expired_token_is_refused() {
    let site = Deployment::start(google(), protection).await;
    site.assert_refused("unknown", 401, "it is not active").await;
    for (expiry, reason) in [(json!(now() - 1), "it has expired"), (json!("soon"), "not a time")] {
        let claims = json!({ "aud": DESKTOP, "sub": "ada", "scope": "openid" });
        let token = site.mock.encode(Token::Opaque(merged(claims, json!({ "exp": expiry }))));
        site.assert_refused(&token, 401, reason).await;
    }
}

#[tokio::test]
async fn a_wrong_tokeninfo_url_is_an_outage_and_ends_no_login() {
    let site = Deployment::start(google(), |mock, _| {
        Protection::builder(Introspection::tokeninfo(
            &mock.issuer,
            format!("{}/nowhere", mock.origin),
        ))
    })
    .await;
    assert_eq!(present(&site.url, "any").await.status, 503);
}

#[tokio::test]
async fn the_client_needs_an_id_and_a_secret() {
    let site = Deployment::start(google(), protection).await;
    site.assert_fails(user(), "pass its id to `credentials`").await;
    site.assert_fails(user().credentials(Credentials::public(DESKTOP)), "invalid_client").await;
}

#[tokio::test]
async fn the_server_needs_tokeninfo_its_audience_and_a_scope_of_googles() {
    let jwt = |mock: &Mock, _: &str| Protection::builder(Jwt::new(&mock.issuer)).scopes(["openid"]);
    let site = Deployment::start(google(), jwt).await;
    site.assert_fails(desktop_app(&site), "it is not a JWT").await;

    let site = Deployment::start(google(), |mock, _| {
        Protection::builder(tokeninfo(mock)).scopes(["openid"])
    })
    .await;
    site.assert_fails(desktop_app(&site), "wrong audience").await;

    let site =
        Deployment::start(google(), |mock, url| protection(mock, url).scopes(["read"])).await;
    site.assert_fails(desktop_app(&site), "invalid_scope").await;
}

#[tokio::test]
async fn issuer_gets_past_a_server_that_names_google_with_a_last_slash() {
    let site = Deployment::start(google(), |mock, url| {
        protection(mock, url).authorization_server(format!("{}/", mock.issuer))
    })
    .await;
    site.assert_fails(user().credentials(Credentials::secret(DESKTOP, SECRET)), "last slash").await;
    assert_eq!(site.caller(&desktop_app(&site)).await, "ada");
}
