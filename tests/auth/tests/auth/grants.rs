//! The grants that need no person, and tokens that are bound to a key.

use std::future::ready;

use compere::auth::{Credentials, FileStore, IdentityProvider, OAuth};
use jsonwebtoken::jwk::ThumbprintHash;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use crate::discovery::naming;
use crate::pages::documented;
use crate::provider::{Key, Provider, hash};
use crate::support::*;

/// The claims of `jwt`, which must be signed by `jwk`.
fn verified(jwt: &Value, jwk: Value) -> Value {
    let mut rules = Validation::new(Algorithm::ES256);
    (rules.required_spec_claims, rules.validate_aud) = (Default::default(), false);
    let key = DecodingKey::from_jwk(&serde_json::from_value(jwk).unwrap()).unwrap();
    jsonwebtoken::decode(jwt.as_str().unwrap(), &key, &rules).unwrap().claims
}

#[tokio::test]
async fn a_machine_sends_its_secret_as_the_provider_wants_and_gets_new_tokens_by_itself() {
    let (provider, url) = stage().await;
    let client = connect(&url, &OAuth::client_credentials(Credentials::secret("app", "word")))
        .await
        .unwrap();
    provider.books().metadata =
        json!({ "token_endpoint_auth_methods_supported": ["client_secret_post"] });
    provider.books().access.clear();
    assert_eq!(text(&client, "write").await, "Written.");
    let [first, renewed, stepped_up] = provider.seen("/token").try_into().unwrap();
    assert_eq!(
        [&first["authorization"], &first["client_secret"]],
        [&json!("Basic YXBwOndvcmQ="), &json!(null)]
    );
    assert_eq!(
        [&renewed["authorization"], &renewed["client_secret"]],
        [&json!(null), &json!("word")]
    );
    assert_eq!(stepped_up["scope"], "read write");
}

#[tokio::test]
async fn a_machine_with_a_key_signs_an_assertion_for_the_issuer() {
    let ((provider, url), key) = (stage().await, Key::new("own"));
    let credentials = Credentials::private_key("app", key.pem(), "ES256").unwrap().key_id("own");
    connect(&url, &OAuth::client_credentials(credentials)).await.unwrap();
    let assertion = &provider.seen("/token")[0]["client_assertion"];
    let claims = verified(assertion, key.jwk());
    assert_eq!([&claims["iss"], &claims["sub"], &claims["aud"]], ["app", "app", &provider.issuer]);
    assert_eq!(
        jsonwebtoken::decode_header(assertion.as_str().unwrap()).unwrap().kid.unwrap(),
        "own"
    );
    for (pem, algorithm) in [(&*key.pem(), "RS256"), (&*key.pem(), "ES384"), ("junk", "ES256")] {
        documented(
            "The private key is not one for …",
            Credentials::private_key("app", pem, algorithm).unwrap_err(),
        );
    }
}

#[tokio::test]
async fn a_workload_presents_its_current_jwt_and_does_not_repeat_a_refused_one() {
    let ((provider, url), folder) = (stage().await, tempfile::tempdir().unwrap());
    let path = folder.path().join("token");
    let oauth = OAuth::workload_file(&path);
    documented("The login failed: cannot get …", failure(&url, &oauth).await);
    std::fs::write(&path, "first-jwt\n").unwrap();
    let client = connect(&url, &oauth).await.unwrap();
    std::fs::write(&path, "second-jwt\n").unwrap();
    provider.books().access.clear();
    provider.answer(
        "/token",
        400,
        json!({ "error": "invalid_grant", "error_description": "second-jwt is old" }),
    );
    let error = client.call_tool("whoami", ()).await.unwrap_err().to_string();
    assert_eq!(error, "The identity provider refused the workload's JWT: invalid_grant (… is old)");
    let [first, second] = provider.seen("/token").try_into().unwrap();
    assert_eq!([&first["assertion"], &second["assertion"]], ["first-jwt", "second-jwt"]);
    assert_eq!(first["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
}

#[tokio::test]
async fn a_company_sign_in_becomes_a_grant_and_goes_no_further() {
    let ((provider, url), company) = (stage().await, Provider::start().await);
    company.answer("/token", 200, json!({ "access_token": "the-grant", "token_type": "N_A" }));
    let sign_in = IdentityProvider::new(&company.issuer, Credentials::public("sso"), || {
        ready(Ok("id-token".into()))
    });
    connect(&url, &OAuth::enterprise(Credentials::public("app"), sign_in)).await.unwrap();
    let [exchange] = company.seen("/token").try_into().unwrap();
    let sent =
        ["client_id", "subject_token", "audience", "resource", "scope"].map(|key| &exchange[key]);
    assert_eq!(sent, ["sso", "id-token", &provider.issuer, &url, "read"]);
    let [redeemed] = provider.seen("/token").try_into().unwrap();
    assert_eq!([&redeemed["client_id"], &redeemed["assertion"]], ["app", "the-grant"]);
    assert!(!redeemed.to_string().contains("id-token"));
}

#[tokio::test]
async fn one_dpop_key_binds_the_code_the_calls_and_a_refresh_after_a_restart() {
    let (provider, folder) = (Provider::start().await, tempfile::tempdir().unwrap());
    provider.books().issued = json!({ "token_type": "DPoP" });
    let (server, url) =
        naming(&provider.issuer, json!({ "dpop_bound_access_tokens_required": true })).await;
    for _ in 0..2 {
        failure(
            &format!("{url}?key=1"),
            &user().store(FileStore::new(folder.path().join("tokens.json"))),
        )
        .await;
    }
    let thumbprint = provider.seen("/authorize")[0]["dpop_jkt"].clone();
    let claims = |sent: &Value| {
        let jwk = jsonwebtoken::decode_header(sent["dpop"].as_str().unwrap()).unwrap().jwk.unwrap();
        assert_eq!(jwk.thumbprint(ThumbprintHash::SHA256).unwrap(), thumbprint);
        verified(&sent["dpop"], json!(jwk))
    };
    let refresh = &provider.seen("/token")[1];
    assert_eq!(refresh["grant_type"], "refresh_token");
    assert_eq!(claims(refresh)["htu"], format!("{}/token", provider.issuer));
    let calls = server.seen("/mcp");
    for call in &calls[1..] {
        let token = call["authorization"].as_str().unwrap().strip_prefix("DPoP ").unwrap();
        assert_eq!([&claims(call)["htu"], &claims(call)["ath"]], [&url, &hash(token)]);
    }
    assert_ne!(claims(&calls[1])["jti"], claims(&calls[2])["jti"]);
}

#[tokio::test]
async fn a_provider_without_dpop_gives_a_plain_token_that_is_sent_as_one() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user().dpop()).await.unwrap();
    assert!(provider.seen("/token")[0]["dpop"].is_string());
    assert_eq!(text(&client, "whoami").await, "user-1");
}
