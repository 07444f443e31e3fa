//! The browser login, the ways of getting a client id, and stepping up.

use std::future::{pending, ready};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use compere::Client;
use compere::auth::{Credentials, Login, OAuth, Protection};
use compere::client::{Error, HttpTransport};
use compere::http::HttpService;
use compere::types::ProtocolVersion;
use futures_util::future::join_all;
use http::{Method, StatusCode};
use serde_json::json;
use url::Url;

use crate::discovery::challenging;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

#[tokio::test]
async fn a_client_registers_logs_in_and_steps_up_in_both_eras() {
    for era in ERAS {
        let (provider, url) = stage().await;
        provider.books().metadata = json!({ "scopes_supported": ["offline_access"] });
        let builder = Client::builder("host", "1").protocol_versions(era);
        let client = builder.connect(HttpTransport::new(&url).auth(user())).await.unwrap();
        assert_eq!(text(&client, "whoami").await, "user-1");
        assert_eq!(text(&client, "write").await, "Written.");
        assert_eq!(text(&client, "whoami").await, "user-1");

        let [_, registered] = provider.seen("/register").try_into().unwrap();
        assert_eq!(registered["application_type"], "native");
        assert_eq!(registered["grant_types"], json!(["authorization_code", "refresh_token"]));
        let [first, second] = provider.seen("/authorize").try_into().unwrap();
        assert_eq!(first["scope"], "offline_access read");
        assert_eq!(second["scope"], "offline_access read write");
        assert_eq!(second["redirect_uri"], registered["redirect_uris"][0]);
        assert_ne!(first["state"], second["state"]);
        for sent in [first, second].iter().chain(&provider.seen("/token")) {
            assert_eq!((&sent["resource"], &sent["authorization"]), (&json!(url), &json!(null)));
        }
    }
}

#[tokio::test]
async fn time_in_the_browser_counts_against_no_limit_and_changes_no_era() {
    let (provider, url) = stage().await;
    let slow = Login::loopback(|page| async {
        skip(Duration::from_secs(8 * 60)).await;
        browse(page).await
    });
    let client = connect(&url, &OAuth::login("Test host", slow)).await.unwrap();
    assert_eq!(client.protocol_version(), ProtocolVersion::LATEST);
    assert_eq!(provider.seen("/introspect").len(), 1, "only the probe was sent");
    let call = client.call_tool("write", ()).total_timeout(Duration::from_secs(60));
    assert_eq!(call.await.unwrap().text(), "Written.");
}

#[tokio::test]
async fn a_login_that_no_one_finishes_has_a_limit_of_its_own() {
    let (_provider, url) = stage().await;
    let oauth =
        OAuth::login("Test host", Login::loopback(|_| pending())).login_timeout(Duration::ZERO);
    documented("The login failed: it was not finished within …", failure(&url, &oauth).await);
}

#[tokio::test]
async fn calls_at_once_share_one_login_and_one_refusal() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user()).await.unwrap();
    let writes = || join_all((0..8).map(|_| client.call_tool("write", ()).into_future()));
    // The refusal comes only once every call has been challenged.
    provider.answer("/token", 400, json!({ "error": "access_denied" }));
    let brake = provider.brake.write().await;
    let release = async {
        while provider.seen("/introspect").len() < 9 {
            tokio::task::yield_now().await;
        }
        Answer::to(http().get(&url)).await;
        drop(brake);
    };
    assert!(tokio::join!(writes(), release).0.iter().all(Result::is_err));
    assert_eq!(provider.seen("/authorize").len(), 2);
    assert_eq!(text(&client, "whoami").await, "user-1", "the old token is kept");

    provider.books().canned.clear();
    assert!(writes().await.iter().all(Result::is_ok));
    assert_eq!(provider.seen("/authorize").len(), 3);
}

#[tokio::test]
async fn a_scope_that_is_never_granted_opens_the_browser_once() {
    let (provider, url) = stage().await;
    provider.books().withheld = "write";
    let client = connect(&url, &user()).await.unwrap();
    for _ in 0..3 {
        let error = client.call_tool("write", ()).await.unwrap_err();
        documented("The server refused a new token: it still lacks the scope …", error);
    }
    assert_eq!(provider.seen("/authorize").len(), 2);
    provider.books().withheld = "";
    skip(Duration::from_secs(6 * 60)).await;
    assert_eq!(text(&client, "write").await, "Written.");
}

#[tokio::test]
async fn a_server_that_names_a_new_scope_each_time_gets_three_logins_and_no_more() {
    let provider = Provider::start().await;
    let (url, _) = challenging(&provider.issuer, StatusCode::FORBIDDEN, |_, earlier| {
        format!(r#"Bearer error="insufficient_scope", scope="s{earlier}""#)
    })
    .await;
    let error = failure(&url, &user()).await;
    documented("The server refused a new token: it still lacks the scope …", error);
    let asked = Vec::from_iter(provider.seen("/authorize").iter().map(|it| it["scope"].clone()));
    assert_eq!(asked, ["s0", "s0 s1", "s0 s1 s2"]);
}

#[tokio::test]
async fn a_registration_with_an_empty_secret_is_that_of_a_public_client() {
    let (provider, url) = stage().await;
    provider.answer("/register", 201, json!({ "client_id": "app", "client_secret": "" }));
    connect(&url, &user()).await.unwrap();
    let sent = provider.seen("/token").remove(0);
    assert_eq!(sent["client_id"], "app");
    assert!(sent["client_secret"].is_null() && sent["authorization"].is_null(), "{sent}");
}

#[tokio::test]
async fn a_token_that_the_server_never_takes_is_got_once() {
    let (provider, url) = stage().await;
    let error = failure(&url, &user().dangerously_omit_resource()).await;
    documented(
        "The server refused a new token: …. Check that the provider issues tokens for the server's URL.",
        &error,
    );
    assert!(error.contains("wrong audience"), "{error}");
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn an_answer_that_cannot_be_trusted_is_neither_redeemed_nor_shown() {
    let (provider, url) = stage().await;
    let lure = json!({ "iss": "https://other.example", "error": "call-this-number" });
    for changes in [json!({ "iss": null }), json!({ "iss": format!("{}/", provider.issuer) }), lure]
    {
        provider.books().redirect = changes;
        documented(
            "The login failed: the answer may be from another provider, since its `iss` is wrong or missing",
            failure(&url, &user()).await,
        );
    }
    provider.books().redirect = json!({ "state": "another" });
    documented(
        "The login failed: the answer is to another request, since its `state` differs",
        failure(&url, &web_app()).await,
    );
    assert_eq!(provider.seen("/token").len(), 0);
}

#[tokio::test]
async fn a_host_can_tell_that_the_user_said_no() {
    let (provider, url) = stage().await;
    provider.books().redirect =
        json!({ "code": null, "error": "access_denied", "error_description": "No\nway" });
    let Err(Error::Other(error)) = connect(&url, &user()).await else { panic!("it is refused") };
    assert_eq!(
        error.to_string(),
        "The identity provider refused the login: access_denied (No way)"
    );
    documented("The identity provider refused …", &error);
    assert!(
        matches!(error.downcast_ref(), Some(compere::auth::Error::Refused { code, .. }) if code == "access_denied")
    );
}

#[tokio::test]
async fn the_loopback_port_outwaits_strays_and_idle_connections() {
    let (_provider, url) = stage().await;
    let login = Login::loopback(|page| async {
        let back = Url::parse(&consent(page).await?)?;
        let _idle = tokio::net::TcpStream::connect(&*back.socket_addrs(|| None)?).await?;
        for stray in ["/favicon.ico", "/callback?code=forged&state=guessed"] {
            assert_eq!(Answer::to(http().get(back.join(stray)?)).await.status, 404);
        }
        http().get(back).send().await?;
        Ok(())
    });
    assert!(connect(&url, &OAuth::login("Test host", login)).await.is_ok());
}

#[tokio::test]
async fn a_port_that_is_taken_means_a_new_registration_unless_it_is_fixed() {
    let (provider, url) = stage().await;
    let client = connect(&url, &user()).await.unwrap();
    let first = provider.seen("/authorize")[0]["redirect_uri"].as_str().unwrap().to_owned();
    let _taken =
        tokio::net::TcpListener::bind(&*Url::parse(&first).unwrap().socket_addrs(|| None).unwrap())
            .await
            .unwrap();
    assert_eq!(text(&client, "write").await, "Written.");
    assert_eq!(provider.seen("/register").len(), 2);
    let fixed = OAuth::login("Test host", Login::loopback(browse).redirect_uri(first));
    documented("The login failed: cannot listen on …", failure(&url, &fixed).await);
}

#[tokio::test]
async fn credentials_come_first_then_a_metadata_document_then_registration() {
    let document = "https://host.example/client.json";
    let (provider, url) = stage().await;
    let oauth = || web_app().metadata_document(document);
    connect(&url, &oauth()).await.unwrap();
    assert_eq!(provider.seen("/register")[0]["application_type"], "web");
    provider.books().metadata = json!({ "client_id_metadata_document_supported": true });
    connect(&url, &oauth()).await.unwrap();
    connect(&url, &oauth().credentials(Credentials::public("known"))).await.unwrap();
    let ids: Vec<_> =
        provider.seen("/token").iter().map(|sent| sent["client_id"].clone()).collect();
    assert_eq!(ids[1..], [document, "known"]);
    assert_eq!(provider.seen("/register").len(), 1);

    provider.books().metadata = json!({ "registration_endpoint": null });
    documented("This client is not registered with …", failure(&url, &oauth()).await);
}

#[tokio::test]
async fn no_one_is_sent_to_a_provider_without_pkce() {
    let (provider, url) = stage().await;
    for methods in [json!(null), json!(["plain"])] {
        provider.books().metadata = json!({ "code_challenge_methods_supported": methods });
        documented("OAuth discovery failed: … does not offer PKCE…", failure(&url, &user()).await);
    }
    assert_eq!(provider.seen("/authorize").len(), 0);
}

#[tokio::test]
async fn a_hook_that_fails_fails_the_call() {
    let (_provider, url) = stage().await;
    let oauth = OAuth::login("Test host", Login::loopback(|_| ready(Err("no screen".into()))));
    assert_eq!(failure(&url, &oauth).await, "The login failed: no screen");
}

#[tokio::test]
async fn a_goodbye_never_opens_the_browser() {
    let provider = Provider::start().await;
    let protection = Protection::builder(provider.introspection());
    let url = serve_with(HttpService::builder(notes()).protect(protection)).await;
    let builder = Client::builder("host", "1").protocol_versions(ERAS[0]);
    let client = builder.connect(HttpTransport::new(&url).auth(user())).await.unwrap();
    provider.books().access.clear();
    provider.books().grants.clear();
    client.close().await;
    assert_eq!(provider.seen("/token")[1]["grant_type"], "refresh_token");
    assert_eq!(provider.seen("/authorize").len(), 1);
}

#[tokio::test]
async fn a_client_logs_in_to_a_server_that_has_only_the_old_transport() {
    let provider = Provider::start().await;
    let only_old = from_fn(|request: Request, next: Next| async {
        if request.method() == Method::POST && request.uri().query().is_none() {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        Ok(next.run(request).await)
    });
    let origin = spawn_app(|origin| {
        let builder = HttpService::builder(notes()).old_sse().public_url(&format!("{origin}/sse"));
        let service = builder.protect(provider.introspection()).build().unwrap();
        axum::Router::new().fallback_service(service).layer(only_old)
    });
    let url = format!("{}/sse", origin.await);
    assert_eq!(text(&connect(&url, &user()).await.unwrap(), "whoami").await, "user-1");
    provider.books().redirect = json!({ "error": "access_denied" });
    assert!(failure(&url, &user()).await.ends_with("access_denied"));
}
