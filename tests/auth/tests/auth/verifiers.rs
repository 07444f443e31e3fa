//! Which tokens each verifier takes, and what an outage does.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use compere::auth::{Credentials, Introspection, Jwt, Protection, StaticTokens};
use compere::http::HttpService;
use compere::{Call, Principal, Server, Tool};
use futures_util::future::join_all;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use crate::pages::documented;
use crate::provider::{Key, Provider};
use crate::support::*;

async fn refused(url: &str, token: &str, reason: &str) {
    let answer = present(url, token).await;
    assert_eq!(answer.status, 401, "{reason}");
    documented("Invalid token: …", answer.message());
    assert!(answer.message().contains(reason), "{} lacks {reason:?}", answer.message());
    assert!(answer.header("www-authenticate").starts_with(r#"Bearer error="invalid_token""#));
}

#[tokio::test]
async fn a_good_jwt_gives_handlers_its_principal_and_not_the_token() {
    let show = |caller: Principal, call: Call| async move {
        let (scopes, has_token) =
            (Vec::from_iter(caller.scopes()), call.headers().contains_key("authorization"));
        json!([caller.issuer(), caller.subject(), scopes, caller.claim("team"), has_token])
            .to_string()
    };
    let (provider, url) =
        behind_jwt(Server::builder("s", "1").tool(Tool::new("show", show)).build().unwrap()).await;
    let token = provider.jwt(&url, json!({ "scope": null, "scp": ["b", "a"], "team": "blue" }));
    for era in ERAS {
        let shown = text(&with_token(&url, &token, era).await, "show").await;
        assert_eq!(
            shown,
            json!([provider.issuer, "user-1", ["a", "b"], "blue", false]).to_string()
        );
    }
}

#[tokio::test]
async fn wrong_claims_are_refused_by_both_verifiers() {
    let (provider, by_jwt) = behind_jwt(notes()).await;
    let by_introspection = serve(notes(), provider.introspection()).await;
    for (changes, reason) in [
        (json!({ "aud": "https://other.example/mcp" }), "wrong audience"),
        (json!({ "aud": null }), "wrong audience"),
        (json!({ "aud": [] }), "wrong audience"),
        (json!({ "iss": "https://other.example" }), "another issuer"),
        (json!({ "iss": format!("{}/", provider.issuer) }), "another issuer"),
        (json!({ "exp": now() - 1 }), "has expired"),
        (json!({ "exp": "soon" }), "not a time"),
        (json!({ "exp": 1e300 }), "not a time"),
        (json!({ "nbf": now() + 600 }), "not valid yet"),
        (json!({ "sub": null }), "no subject"),
        (json!({ "cnf": { "jkt": "thumbprint" } }), "bound to a key"),
        (json!({ "token_use": "id" }), "not an access token"),
        (json!({ "typ": "ID" }), "not an access token"),
        (json!({ "typ": "Refresh" }), "not an access token"),
        (json!({ "at_hash": "digest" }), "not an access token"),
        (json!({ "events": {} }), "not an access token"),
    ] {
        refused(&by_jwt, &provider.jwt(&by_jwt, changes.clone()), reason).await;
        let claims = provider.claims(&by_introspection, changes);
        provider.books().access.insert("opaque".into(), claims);
        refused(&by_introspection, "opaque", reason).await;
    }
    refused(&by_jwt, &provider.jwt(&by_jwt, json!({ "exp": null })), "no expiry").await;
    refused(&by_jwt, &provider.jwt(&by_jwt, json!({ "iss": null })), "another issuer").await;
}

#[tokio::test]
async fn an_unsigned_forged_or_wrongly_signed_jwt_is_refused() {
    let (provider, url) = behind_jwt(notes()).await;
    let claims = provider.claims(&url, json!({}));
    let part = |value: &serde_json::Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let unsigned = |header| format!("{}.{}.", part(&header), part(&claims));
    let public_as_secret =
        EncodingKey::from_secret(provider.key.jwk().to_string().as_bytes()).unwrap();
    let hmac = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public_as_secret);
    for (token, reason) in [
        (unsigned(json!({ "alg": "none" })), "algorithm is not allowed"),
        (hmac.unwrap(), "algorithm is not allowed"),
        (unsigned(json!({ "alg": "ES256", "kid": "first" })), "signature is wrong"),
        (unsigned(json!({ "alg": "RS256", "kid": "first" })), "signature is wrong"),
        (unsigned(json!({ "alg": "ES256", "crit": ["b64"] })), "critical header"),
        (Key::new("first").sign(&claims), "signature is wrong"),
        (Key::new("other").sign(&claims), "unknown key"),
        ("opaque".into(), "not a JWT"),
        ("a".repeat(20_000), "longer than"),
    ] {
        refused(&url, &token, reason).await;
    }
    let pinned = serve(notes(), Jwt::new(&provider.issuer).algorithms(["RS256"])).await;
    refused(&pinned, &provider.jwt(&pinned, json!({})), "algorithm is not allowed").await;
}

#[tokio::test]
async fn an_audience_may_be_respelt_or_be_one_of_several() {
    let provider = Provider::start().await;
    let url =
        serve(notes(), Protection::builder(Jwt::new(&provider.issuer)).audience("api://notes"))
            .await;
    for (audience, status) in [
        (json!(format!("{url}/")), 200),
        (json!(url.replace("http", "HTTP")), 200),
        (json!(["other", "api://notes"]), 200),
        (json!(format!("{url}2")), 401),
        (json!(url.replace("/mcp", "")), 401),
    ] {
        let token = provider.jwt("", json!({ "aud": audience }));
        assert_eq!(present(&url, &token).await.status, status, "{audience}");
    }
}

#[tokio::test]
async fn keys_are_fetched_once_and_again_for_a_new_key_at_a_limited_rate() {
    let (provider, url) = behind_jwt(notes()).await;
    provider.books().keys.insert(0, json!({ "kty": "from-the-future" }));
    let (token, second) = (provider.jwt(&url, json!({})), Key::new("second"));
    let rotated = second.sign(&provider.claims(&url, json!({})));
    for (token, status) in [(&token, 200), (&rotated, 401)] {
        let answers = join_all((0..8).map(|_| present(&url, token))).await;
        assert!(answers.iter().all(|answer| answer.status == status));
        assert_eq!(provider.seen("/keys").len(), 1);
    }
    provider.books().keys = vec![second.jwk()];
    skip(Duration::from_secs(11)).await;
    assert_eq!(present(&url, &rotated).await.status, 200);
    assert_eq!(present(&url, &token).await.status, 401);
    assert_eq!(provider.seen("/keys").len(), 2);
}

#[tokio::test]
async fn a_withdrawn_key_stops_working_with_no_new_one_in_sight() {
    let (provider, url) = behind_jwt(notes()).await;
    let token = provider.jwt(&url, json!({}));
    assert_eq!(present(&url, &token).await.status, 200);
    provider.books().keys.clear();
    skip(Duration::from_secs(11 * 60)).await;
    let withdrawal = async { while present(&url, &token).await.status == 200 {} };
    tokio::time::timeout(Duration::from_secs(20), withdrawal).await.unwrap();
    refused(&url, &token, "unknown key").await;
}

#[tokio::test]
async fn an_outage_is_503_and_known_keys_outlast_it() {
    let (provider, url) = behind_jwt(notes()).await;
    let token = provider.jwt(&url, json!({}));
    provider.answer("/keys", 500, "");
    let answer = present(&url, &token).await;
    assert_eq!(
        (answer.status, answer.header("retry-after"), answer.header("www-authenticate")),
        (503, "10", "")
    );
    documented("Tokens cannot be checked now. Try again later.", answer.message());

    provider.books().canned.clear();
    skip(Duration::from_secs(11)).await;
    assert_eq!(present(&url, &token).await.status, 200);
    provider.answer("/keys", 500, "");
    skip(Duration::from_secs(11 * 60)).await;
    assert_eq!(
        present(&url, &Key::new("new").sign(&provider.claims(&url, json!({})))).await.status,
        503
    );
    assert_eq!(present(&url, &token).await.status, 200);
}

#[tokio::test]
async fn introspection_proves_the_server_and_reuses_a_good_answer_briefly() {
    let provider = Provider::start().await;
    let url =
        serve(notes(), Introspection::new(&provider.issuer, Credentials::secret("a b", "c:d")))
            .await;
    let claims = provider.claims(&url, json!({}));
    let refresh = provider.claims(&url, json!({ "token_type": "Refresh" }));
    provider.books().access.extend([("opaque".into(), claims), ("refresh".into(), refresh)]);
    assert_eq!(present(&url, "opaque").await.status, 200);
    let [asked] = provider.seen("/introspect").try_into().unwrap();
    // `a%20b:c%3Ad`
    assert_eq!(asked["authorization"], "Basic YSUyMGI6YyUzQWQ=");
    refused(&url, "refresh", "not an access token").await;

    provider.books().access.clear();
    assert_eq!(present(&url, "opaque").await.status, 200);
    skip(Duration::from_secs(31)).await;
    refused(&url, "opaque", "not active").await;
    for status in [401, 503] {
        provider.answer("/introspect", status, "{}");
        assert_eq!(present(&url, "opaque").await.status, 503);
    }
}

#[tokio::test]
async fn static_tokens_name_their_callers() {
    let (first, second) = ("first-token-0123456789", "second-token-0123456789");
    let tokens = StaticTokens::new()
        .token(first, Principal::new("one"))
        .token(second, Principal::new("two"));
    assert!(!format!("{tokens:?}").contains("0123"));
    let url = serve(notes(), tokens).await;
    for (token, name) in [(first, "one"), (second, "two")] {
        assert_eq!(present(&url, token).await.body["result"]["content"][0]["text"], name);
    }
    refused(&url, &first[..20], "not known").await;
}

#[test]
fn build_lists_every_fault_of_the_protection() {
    let verifier = Jwt::new("http://login.example.com").algorithms(["HS256"]);
    let builder = HttpService::builder(notes()).allow_origin("app.example.com");
    let error = builder
        .protect(Protection::builder(verifier).scopes(["a b"]))
        .build()
        .unwrap_err()
        .to_string();
    let [origin, issuer, algorithm, scope, url] = Vec::from_iter(error.lines()).try_into().unwrap();
    assert!(origin.starts_with("`allow_origin` cannot use"));
    documented("`Jwt::new` cannot use …: it is not https…", issuer);
    documented("… cannot be a signing algorithm…", algorithm);
    documented("… cannot be a scope…", scope);
    documented("A protected server needs `public_url`…", url);

    let short = Protection::builder(StaticTokens::new().token("hunter2", Principal::new("me")));
    let error = short.build().unwrap_err().to_string();
    documented("The token of … must be at least 16 characters of visible ASCII…", &error);
    assert!(!error.contains("hunter2"));
}
