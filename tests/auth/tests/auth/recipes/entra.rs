//! Microsoft Entra ID, with the server's URL as its Application ID URI, in a tenant where only an
//! administrator may consent.

use compere::auth::{Jwt, Login, OAuth, Protection, ProtectionBuilder};
use serde_json::json;

use super::description::{Description, Grant, Refusal, Token};
use super::{DESKTOP, Deployment, MACHINE, Mock, REDIRECT_URI};
use crate::provider::hash;
use crate::support::{connect, consent, present};

fn entra() -> Description {
    Description {
        issuer_path: "/tenant-a/v2.0",
        metadata_paths: &[
            ("/tenant-a/v2.0/.well-known/openid-configuration", "/tenant-a/v2.0"),
            ("/tenant-b/v2.0/.well-known/openid-configuration", "/tenant-b/v2.0"),
            ("/tenant-c/v2.0/.well-known/openid-configuration", "/tenant-c/v2.0"),
            ("/organizations/v2.0/.well-known/openid-configuration", "/{tenantid}/v2.0"),
        ],
        metadata: json!({
            "authorization_endpoint": "/tenant-a/oauth2/v2.0/authorize",
            "token_endpoint": "/tenant-a/oauth2/v2.0/token",
            "jwks_uri": "/tenant-a/discovery/v2.0/keys",
            "scopes_supported": ["openid", "profile", "email", "offline_access"],
            "token_endpoint_auth_methods_supported": ["client_secret_post", "private_key_jwt", "client_secret_basic"],
        }),
        answer_to_registration: None,
        takes_any_loopback: false,
        gives_every_client_a_secret: false,
        header_type: Some("JWT"),
        access_token,
        gives_refresh_token: Grant::asks_for_offline_access,
        rotates_refresh_tokens: true,
        answer_to_revoking_access_token: None,
    }
}

/// The client id of the app registration for the server at `url`.
fn app_id(url: &str) -> String {
    hash(url)
}

fn access_token(grant: &Grant) -> Result<Token, Refusal> {
    let prefix = format!("{}/", grant.api);
    let mut scopes = grant.scopes();
    scopes.retain(|scope| *scope != "offline_access");
    // A name with no prefix is one of Microsoft Graph's, which is another resource.
    let names: Option<Vec<_>> = scopes.iter().map(|it| it.strip_prefix(&prefix)).collect();
    let Some(names) = names.filter(|_| ["", &grant.api].contains(&grant.field("resource"))) else {
        return Err(Refusal(
            "invalid_target",
            "AADSTS9010010: the scopes are for another resource.",
        ));
    };
    let is_default = names == [".default"];
    if !is_default && (grant.is_for_machine() || names.contains(&".default")) {
        return Err(Refusal(
            "invalid_scope",
            "The scope must be the resource and /.default, alone.",
        ));
    }
    if grant.field("prompt") == "consent" {
        return Err(Refusal("access_denied", "An administrator must consent."));
    }
    let mut claims = json!({ "aud": app_id(&grant.api), "sub": grant.subject(), "azp": grant.client, "ver": "2.0" });
    if grant.is_for_machine() {
        claims["roles"] = json!(["Notes.Read.All"]);
    } else {
        claims["scp"] = if is_default { "read write".into() } else { names.join(" ").into() };
    }
    Ok(Token::Jwt(claims))
}

fn protection(jwt: Jwt, url: &str) -> ProtectionBuilder {
    Protection::builder(jwt)
        .audience(app_id(url))
        .scope_prefix(format!("{url}/"))
        .scopes(["read"])
        .scopes_from_claim("roles")
        .scope_implies("Notes.Read.All", ["read"])
}

async fn deploy() -> Deployment {
    Deployment::start(entra(), |mock, url| protection(Jwt::new(&mock.issuer), url)).await
}

fn settings(oauth: OAuth) -> OAuth {
    oauth.dangerously_assume_pkce().omit_consent_prompt()
}

#[tokio::test]
async fn a_user_logs_in_refreshes_and_logs_out() {
    let site = deploy().await;
    site.log_in_refresh_and_log_out(settings(site.user())).await;
}

#[tokio::test]
async fn a_user_steps_up() {
    let site = deploy().await;
    site.step_up(settings(site.user())).await;
}

#[tokio::test]
async fn a_machine_asks_for_the_default_scope_alone_and_has_only_its_roles() {
    let site = deploy().await;
    site.assert_fails(site.machine(), "/.default").await;
    let oauth = site.machine().scopes([format!("{}/.default", site.url)]);
    assert_eq!(site.caller(&oauth).await, MACHINE);

    let client = connect(&site.url, &oauth).await.unwrap();
    let error = client.call_tool("write", ()).await.unwrap_err().to_string();
    assert!(error.contains("still lacks the scope"), "{error}");
    assert_eq!(site.grant_types(), ["client_credentials"; 2]);
}

#[tokio::test]
async fn a_user_who_asks_for_the_default_scope_still_gets_a_refresh_token() {
    let site = deploy().await;
    let oauth = settings(site.user()).scopes([format!("{}/.default", site.url)]);
    site.log_in_refresh_and_log_out(oauth).await;
}

#[tokio::test]
async fn id_tokens_and_tokens_for_another_server_are_refused() {
    let site = deploy().await;
    let other = site.token_for_another_server(settings(site.user()), DESKTOP).await;
    site.assert_refused(&other, 401, "wrong audience").await;
    // Nothing marks an ID token. One for the server's own app is kept out by its lack of a scope.
    let id_token = |audience| site.jwt(json!({ "aud": audience, "sub": "ada", "ver": "2.0" }));
    site.assert_refused(&id_token(DESKTOP.to_owned()), 401, "wrong audience").await;
    site.assert_refused(&id_token(app_id(&site.url)), 403, "Insufficient scope").await;
}

#[tokio::test]
async fn the_client_needs_each_of_its_settings() {
    let site = deploy().await;
    site.assert_fails(site.user().omit_consent_prompt(), "`dangerously_assume_pkce`").await;
    site.assert_fails(site.user().dangerously_assume_pkce(), "`omit_consent_prompt`").await;
    site.assert_needs_client_id_and_redirect_uri(settings).await;
}

#[tokio::test]
async fn the_server_needs_its_audience_and_its_scope_prefix() {
    let bare = |mock: &Mock| Protection::builder(Jwt::new(&mock.issuer)).scopes(["read"]);
    let site = Deployment::start(entra(), |mock, url| bare(mock).audience(app_id(url))).await;
    site.assert_fails(settings(site.user()), "AADSTS9010010").await;
    let site =
        Deployment::start(entra(), |mock, url| bare(mock).scope_prefix(format!("{url}/"))).await;
    site.assert_fails(settings(site.user()), "wrong audience").await;
}

#[tokio::test]
async fn an_application_id_uri_that_is_not_the_servers_url_takes_no_resource() {
    let uri = "api://notes";
    let site = Deployment::start(entra(), |mock, _| protection(Jwt::new(&mock.issuer), uri)).await;
    site.mock.books().api = uri.into();
    site.assert_fails(settings(site.user()), "AADSTS9010010").await;
    site.log_in_refresh_and_log_out(settings(site.user()).dangerously_omit_resource()).await;
}

#[tokio::test]
async fn a_server_for_several_tenants_takes_only_those_that_it_lists() {
    let tenant = |mock: &Mock, name: &str| format!("{}/{name}/v2.0", mock.origin);
    let site = Deployment::start(entra(), |mock, url| {
        let jwt = Jwt::new(tenant(mock, "tenant-b")).also_issuer(tenant(mock, "tenant-a"));
        protection(jwt, url).authorization_server(tenant(mock, "organizations"))
    })
    .await;
    let named = tenant(&site.mock, "organizations");
    let published = tenant(&site.mock, "{tenantid}");
    let advice = format!("issuer_alias({named:?}, {published:?})");
    // With no `issuer`, the client goes where the server sends it.
    let login = Login::custom(REDIRECT_URI, consent);
    site.assert_fails(OAuth::login("Test host", login), &advice).await;
    let oauth = settings(site.user()).issuer(&named).issuer_alias(&named, &published);
    site.log_in_refresh_and_log_out(oauth).await;

    for (name, status) in
        [("tenant-b", 200), ("tenant-c", 401), ("{tenantid}", 401), ("organizations", 401)]
    {
        let issuer = tenant(&site.mock, name);
        let token = site
            .jwt(json!({ "iss": issuer, "aud": app_id(&site.url), "sub": "ada", "scp": "read" }));
        assert_eq!(present(&site.url, &token).await.status, status, "{name}");
    }
}

#[tokio::test]
async fn version_1_tokens_need_their_own_issuer() {
    let version_1 = || Description { issuer_path: "/sts/tenant-a/", ..entra() };
    let version_2 = |mock: &Mock| format!("{}/tenant-a/v2.0", mock.origin);
    let user = |site: &Deployment| settings(site.user()).issuer(version_2(&site.mock));

    let site =
        Deployment::start(version_1(), |mock, url| protection(Jwt::new(version_2(mock)), url))
            .await;
    site.assert_fails(user(&site), "it is from another issuer").await;

    let site = Deployment::start(version_1(), |mock, url| {
        let jwt = Jwt::new(&mock.issuer).jwks_url(mock.endpoint("jwks_uri"));
        protection(jwt, url).authorization_server(version_2(mock))
    })
    .await;
    assert_eq!(site.caller(&user(&site)).await, "ada");
}
