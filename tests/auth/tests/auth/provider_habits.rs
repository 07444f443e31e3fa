//! What real identity providers do beside the specifications, and the settings that meet it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use compere::auth::{Credentials, Jwt, MemoryStore, OAuth, Protection};
use serde_json::{Value, json};

use crate::provider::{Key, Provider};
use crate::support::*;

#[tokio::test]
async fn a_jwt_whose_type_names_another_use_is_refused() {
    let (provider, url) = behind_jwt(notes()).await;
    let claims =
        provider.claims(&url, json!({ "typ": "Bearer", "token_use": "access", "nonce": "n" }));
    for (kind, status) in [
        ("at+JWT", 200),
        ("application/at+jwt", 200),
        ("logout+jwt", 401),
        ("oauth-id-jag+jwt", 401),
    ] {
        assert_eq!(
            present(&url, &provider.key.sign_as(kind, &claims)).await.status,
            status,
            "{kind}"
        );
    }
}

#[tokio::test]
async fn other_claims_can_give_the_audience_and_the_scopes() {
    let provider = Provider::start().await;
    let is_staff = |caller: &compere::Principal| caller.claim("staff").is_some();
    let protection = Protection::builder(Jwt::new(&provider.issuer).audience_claim("client_id"))
        .audience("our-app")
        .scopes(["read"])
        .scope_implies("staff", ["read"])
        .scopes_from_claim("roles")
        .map_scopes(move |caller| Vec::from_iter(is_staff(caller).then(|| "staff".into())));
    let url = serve(notes(), protection).await;
    for (changes, status) in [
        (json!({ "roles": ["read"] }), 200),
        (json!({ "staff": true }), 200),
        (json!({ "roles": ["other"] }), 403),
        (json!({ "roles": ["read"], "client_id": "another-app", "aud": "our-app" }), 401),
    ] {
        let usual = json!({ "aud": null, "client_id": "our-app", "scope": "none" });
        let claims = merged(provider.claims(&url, usual), changes.clone());
        assert_eq!(present(&url, &provider.key.sign(&claims)).await.status, status, "{changes}");
    }
}

#[tokio::test]
async fn a_client_registers_for_its_scopes_and_again_when_it_needs_more() {
    let (provider, url) = stage().await;
    let methods = ["client_secret_basic", "client_secret_post"];
    provider.books().metadata = json!({ "token_endpoint_auth_methods_supported": methods });
    let client = connect(&url, &user()).await.unwrap();
    text(&client, "write").await;
    let sent = provider.seen("/register");
    assert_eq!(Vec::from_iter(sent.iter().map(|it| &it["scope"])), ["read", "read write"]);
    assert_eq!(sent[0]["token_endpoint_auth_method"], "client_secret_post");
}

#[tokio::test]
async fn a_provider_that_refuses_a_basic_secret_is_once_given_the_id_in_the_form_too() {
    let (provider, url) = stage().await;
    provider.answer("/token", 401, json!({ "error": "invalid_client" }));
    failure(&url, &OAuth::client_credentials(Credentials::secret("job", "secret"))).await;
    let sent = provider.seen("/token");
    assert_eq!(Vec::from_iter(sent.iter().map(|it| it["client_id"].as_str())), [None, Some("job")]);
    assert!(sent.iter().all(|it| it["authorization"].is_string()));
}

#[tokio::test]
async fn an_error_that_comes_with_200_ends_a_login_only_if_it_is_a_refusal() {
    for (code, logins) in [
        ("service_unavailable", 1),
        ("fatal_error", 1),
        ("invalid_refresh_token", 2),
        ("token_revoked", 2),
    ] {
        let (provider, url) = stage().await;
        let client = connect(&url, &user()).await.unwrap();
        provider.books().access.clear();
        provider.answer("/token", 200, json!({ "ok": false, "error": code }));
        client.call_tool("whoami", ()).await.unwrap_err();
        assert_eq!(provider.seen("/authorize").len(), logins, "{code}");
        provider.books().canned.clear();
        assert_eq!(text(&client, "whoami").await, "user-1");
    }
}

#[tokio::test]
async fn an_error_names_the_setting_that_goes_on_with_unlisted_pkce_or_another_issuer() {
    let (provider, url) = stage().await;
    let published = format!("{}/{{tenantid}}/v2.0", provider.issuer);
    // The server reads the metadata first, while that is still right.
    connect(&url, &user()).await.unwrap();
    provider.books().redirect = json!({ "iss": null });
    provider.books().metadata = json!({
        "issuer": published,
        "code_challenge_methods_supported": null,
        "authorization_response_iss_parameter_supported": null,
    });
    let advice = format!("issuer_alias({:?}, {published:?})", provider.issuer);
    assert!(failure(&url, &user()).await.contains(&advice));
    assert!(
        failure(&url, &user().issuer_alias("https://other.example", &published))
            .await
            .contains(&advice)
    );

    let aliased = || user().issuer_alias(&provider.issuer, &published);
    assert!(failure(&url, &aliased()).await.contains("`dangerously_assume_pkce`"));
    connect(&url, &aliased().dangerously_assume_pkce()).await.unwrap();

    provider.books().metadata["code_challenge_methods_supported"] = json!(["plain"]);
    assert!(
        failure(&url, &aliased().dangerously_assume_pkce()).await.contains("does not offer PKCE")
    );
}

#[tokio::test]
async fn a_providers_own_parameters_are_added_and_replace_none() {
    let (provider, url) = stage().await;
    let with_own =
        |oauth: OAuth| oauth.parameter("audience", "api://notes").parameter("state", "fixed");
    connect(&url, &with_own(user()).scopes(["offline_access"]).omit_consent_prompt())
        .await
        .unwrap();
    let page = &provider.seen("/authorize")[0];
    assert_eq!((&page["audience"], &page["prompt"]), (&json!("api://notes"), &Value::Null));
    assert_ne!(page["state"], "fixed");

    let endpoint = format!("{}/token", provider.issuer);
    let key = Credentials::private_key("job", Key::new("own").pem(), "ES256").unwrap();
    connect(&url, &with_own(OAuth::client_credentials(key.assertion_audience(&endpoint))))
        .await
        .unwrap();
    let sent = provider.seen("/token").pop().unwrap();
    let claims = sent["client_assertion"].as_str().unwrap().split('.').nth(1).unwrap();
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert_eq!((&sent["audience"], &claims["aud"]), (&json!("api://notes"), &json!(endpoint)));
}

#[tokio::test]
async fn logging_out_revokes_both_tokens_and_forgets_them_even_if_that_fails() {
    for (status, requests) in [(200, 2), (503, 1)] {
        let (provider, url) = stage().await;
        provider.books().metadata =
            json!({ "revocation_endpoint": format!("{}/revoke", provider.issuer) });
        provider.answer("/revoke", status, "");
        let store = MemoryStore::new();
        connect(&url, &user().store(store.clone())).await.unwrap();

        // As another run of the program would, which has only the store.
        user().store(store.clone()).log_out(&url).await.unwrap();
        let revoked = provider.seen("/revoke");
        assert_eq!(revoked.len(), requests);
        for (sent, kind) in revoked.iter().zip(["refresh", "access"]) {
            assert!(
                sent["token"].as_str().unwrap().starts_with(kind) && sent["client_id"].is_string()
            );
        }
        connect(&url, &user().store(store)).await.unwrap();
        assert_eq!(provider.seen("/authorize").len(), 2);
    }
}

#[tokio::test]
async fn a_refresh_token_that_has_already_gone_does_not_stop_the_revocation() {
    let (provider, url) = stage().await;
    provider.books().metadata =
        json!({ "revocation_endpoint": format!("{}/revoke", provider.issuer) });
    provider.answer("/revoke", 400, json!({ "error": "invalid_token" }));
    let oauth = user();
    connect(&url, &oauth).await.unwrap();
    oauth.log_out(&url).await.unwrap();
    assert_eq!(provider.seen("/revoke").len(), 2);
}

#[tokio::test]
async fn of_two_issuers_neither_can_sign_for_the_other() {
    let first = Provider::start().await;
    let second = Provider::start().await;
    let url = serve(notes(), Jwt::new(&first.issuer).also_issuer(&second.issuer)).await;
    for (signer, other) in [(&first, &second), (&second, &first)] {
        assert_eq!(present(&url, &signer.jwt(&url, json!({}))).await.status, 200);
        let forged = signer.jwt(&url, json!({ "iss": other.issuer }));
        assert_eq!(present(&url, &forged).await.message(), "Invalid token: its signature is wrong");
    }
}

#[tokio::test]
async fn the_metadata_has_every_issuer_and_the_long_names_of_the_scopes() {
    let issuers = ["https://one.example", "https://two.example"];
    let protection = Protection::builder(Jwt::new(issuers[0]).also_issuer(issuers[1]));
    let url = serve(notes(), protection.scope_prefix("api://notes/").scopes(["read"])).await;
    let place = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp");
    let metadata = Answer::to(http().get(place)).await.body;
    assert_eq!(metadata["authorization_servers"], json!(issuers));
    assert_eq!(metadata["scopes_supported"], json!(["api://notes/read"]));
}

#[test]
fn a_bad_prefix_and_bad_urls_of_further_providers_are_reported_at_build() {
    let jwt = Jwt::new("https://login.example.com").also_issuer("second-tenant");
    let protection = Protection::builder(jwt)
        .public_url("https://mcp.example.com/mcp")
        .authorization_server("organizations")
        .scope_prefix("my notes/");
    let error = protection.build().unwrap_err().to_string();
    for setting in ["also_issuer", "authorization_server", "scope_prefix"] {
        assert!(error.contains(&format!("`{setting}` cannot use")), "{error}");
    }
}

#[tokio::test]
async fn a_secret_that_is_refused_as_basic_goes_in_the_form_if_the_provider_lists_that() {
    let (provider, url) = stage().await;
    let methods = ["client_secret_basic", "client_secret_post"];
    provider.books().metadata = json!({ "token_endpoint_auth_methods_supported": methods });
    provider.answer("/token", 401, json!({ "error": "unauthorized_client" }));
    failure(&url, &OAuth::client_credentials(Credentials::secret("job", "secret"))).await;
    let sent = provider.seen("/token");
    let secrets = Vec::from_iter(sent.iter().map(|it| it["client_secret"].as_str()));
    assert_eq!(secrets, [None, None, Some("secret")]);
    assert!(sent[2]["authorization"].is_null());
}

#[tokio::test]
async fn a_revocation_that_fails_is_tried_with_an_empty_secret_and_then_reported() {
    let (provider, url) = stage().await;
    provider.books().metadata =
        json!({ "revocation_endpoint": format!("{}/revoke", provider.issuer) });
    provider.answer("/revoke", 400, json!({ "error": "invalid_request" }));
    let oauth = user().credentials(Credentials::public("app"));
    connect(&url, &oauth).await.unwrap();
    let error = oauth.log_out_all(&url).await.unwrap_err();
    assert!(matches!(error, compere::auth::Error::NotRevoked(_)), "{error}");
    let sent = provider.seen("/revoke");
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| it["client_secret"].as_str())),
        [None, Some("")]
    );
    assert_eq!(oauth.log_out_all(&url).await.unwrap(), 0);
}

#[tokio::test]
async fn a_stored_login_that_lacks_a_scope_of_the_clients_own_is_widened_once() {
    let (provider, url) = stage().await;
    let store = MemoryStore::new();
    connect(&url, &user().store(store.clone())).await.unwrap();
    for _ in 0..2 {
        connect(&url, &user().store(store.clone()).scopes(["write"])).await.unwrap();
    }
    let asked = provider.seen("/authorize");
    assert_eq!(Vec::from_iter(asked.iter().map(|it| &it["scope"])), ["read", "read write"]);
}
