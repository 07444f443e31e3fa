use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::any;
use compere::client::reqwest::Url;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::fake::JSON;
use crate::{COMPERE, bistro, command, finish, run, run_in, serve_app};

const RESOURCE: &str = "/.well-known/oauth-protected-resource/mcp";
const PROVIDER: &str = "/.well-known/oauth-authorization-server";

/// A server and its identity provider. `spoil` may change the documents, which are keyed by path.
async fn protected(spoil: impl FnOnce(&mut Value)) -> String {
    recorded(spoil).await.0
}

/// The same, with the path and the body of each request that the provider gets.
async fn recorded(spoil: impl FnOnce(&mut Value)) -> (String, Receiver<String>) {
    let (record, requests) = channel();
    let url = serve_app(|origin| {
        let mut documents = json!({
            RESOURCE: { "resource": format!("{origin}/mcp"), "authorization_servers": [origin] },
            PROVIDER: {
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "revocation_endpoint": format!("{origin}/revoke"),
                "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            },
            "/revoke": {},
            "/register": { "client_id": "client" },
            "/token": { "access_token": "granted", "token_type": "Bearer", "expires_in": 3600 },
        });
        spoil(&mut documents);
        let challenge = Arc::new(format!(r#"Bearer resource_metadata="{origin}{RESOURCE}""#));
        let guard = from_fn(move |request: Request, next: Next| {
            let refusal = (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge.to_string())]);
            async move {
                match request.headers().get("authorization") {
                    Some(token) if token == "Bearer granted" => next.run(request).await,
                    _ => refusal.into_response(),
                }
            }
        });
        let service = compere::http::service(bistro().build().unwrap());
        let mut app = Router::new().nest_service("/mcp", service).route_layer(guard);
        for (path, document) in documents.as_object().unwrap() {
            let (record, document) = (record.clone(), document.to_string());
            let answer = move |uri: Uri, body: String| async move {
                let _ = record.send(format!("{uri} {body}"));
                (JSON, document)
            };
            app = app.route(path, any(answer));
        }
        app
    });
    (url.await, requests)
}

#[tokio::test]
async fn a_401_starts_a_login_whose_token_is_kept() {
    let (home, url) = (tempfile::tempdir().unwrap(), protected(|_| {}).await);
    run_in(home.path(), &["list", "--login", "never", &url], "").await.check(2, &["wants a login"]);

    let mut child = command(home.path(), &["list", "--login", "print", &url]).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.next_line().await.unwrap().unwrap().starts_with("To log in"));
    let page = Url::parse(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let query = |key| page.query_pairs().find(|(name, _)| name == key).unwrap().1.into_owned();
    let back = Url::parse(&query("redirect_uri")).unwrap();
    let (path, host) = (back.path(), back.authority());
    let request = format!(
        "GET {path}?code=c&state={} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n",
        query("state")
    );
    let mut browser = tokio::net::TcpStream::connect(host).await.unwrap();
    browser.write_all(request.as_bytes()).await.unwrap();
    browser.read_to_end(&mut Vec::new()).await.unwrap();
    assert!(child.wait().await.unwrap().success());

    // An old host, by way of the bridge.
    let old_host = ["list", "--protocol", "2024-11-05", "--inherit-env", "--"];
    let words = [&old_host[..], &[COMPERE, "bridge", "--login", "never", &url]].concat();
    run_in(home.path(), &words, "").await.check(0, &["book_table(date)"]);
}

#[tokio::test]
async fn a_header_takes_the_place_of_a_login_and_is_never_printed() {
    let url = protected(|_| {}).await;
    run(&["list", "-H", "Authorization: Bearer granted", &url]).await.check(0, &["book_table"]);
    for header in ["Authorization: Bearer hunter2", "Bearer hunter2", "A b: hunter2"] {
        let ran = run(&["list", "--verbose", "--login", "never", "-H", header, &url]).await;
        assert!(ran.status == 2 && !ran.err.contains("hunter2"), "{ran:?}");
    }
}

#[tokio::test]
async fn doctor_names_broken_metadata() {
    let doctor = async |url: String| run(&["doctor", "--login", "never", &url]).await;
    doctor(protected(|_| {}).await).await.check(0, &["ok    oauth", "warn  login"]);
    for (path, key, value, text) in [
        (RESOURCE, "resource", json!("https://other.example.com/mcp"), "for another resource"),
        (
            PROVIDER,
            "issuer",
            json!("https://other.example.com"),
            "--issuer-alias 'http://127.0.0.1:",
        ),
        (PROVIDER, "code_challenge_methods_supported", json!([]), "S256"),
    ] {
        let url = protected(|documents| documents[path][key] = value).await;
        doctor(url).await.check(1, &["FAIL  oauth", text]);
    }
    let url = protected(|documents| *documents = json!({})).await;
    doctor(url).await.check(1, &["FAIL  oauth", "but there is none"]);
}

#[tokio::test]
async fn a_machine_logs_in_with_a_secret_from_the_environment_and_logs_out() {
    let (home, (url, requests)) = (tempfile::tempdir().unwrap(), recorded(|_| {}).await);
    let issuer = url.trim_end_matches("/mcp");
    let with_secret = async |words: &[&str]| {
        let machine = ["--login", "client-credentials", "--client-id", "job", &url];
        let mut command = command(home.path(), &[words, &machine].concat());
        command.env("COMPERE_CLIENT_SECRET", "hunter2");
        finish(command, "").await
    };
    let sent_to = |path| Vec::from_iter(requests.try_iter().filter(|it| it.starts_with(path)));

    with_secret(&["list"]).await.check(2, &["give --issuer the URL"]);
    with_secret(&["bridge"]).await.check(2, &["give --login-issuer the URL"]);
    with_secret(&["list", "--issuer", "http://127.0.0.1:1"]).await.check(2, &["set --issuer"]);
    assert!(sent_to("/token").is_empty());

    let words = ["list", "--issuer", issuer, "--scope", "a b", "--login-parameter", "audience=x"];
    with_secret(&words).await.check(0, &["book_table"]);
    let request = sent_to("/token").concat();
    for part in
        ["client_credentials", "client_id=job", "client_secret=hunter2", "scope=a+b", "audience=x"]
    {
        assert!(request.contains(part), "{request}");
    }

    with_secret(&["logout", "--issuer", issuer]).await.check(0, &["Logged out."]);
    assert!(sent_to("/revoke").concat().contains("token=granted"));
    run_in(home.path(), &["logout", &url], "").await.check(0, &["No login was kept"]);
}

#[tokio::test]
async fn a_registered_client_uses_its_own_id_and_redirect() {
    let home = tempfile::tempdir().unwrap();
    let url =
        protected(|documents| documents[PROVIDER]["registration_endpoint"] = Value::Null).await;
    run(&["list", "--login", "print", &url]).await.check(2, &["pass its id to --client-id"]);

    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let back = format!("http://localhost:{port}/back");
    let words = ["list", "--login", "print", "--client-id", "mine", "--redirect-uri", &back, &url];
    let mut child = command(home.path(), &words).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines.next_line().await.unwrap();
    let page = Url::parse(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let query = |key| page.query_pairs().find(|(name, _)| name == key).unwrap().1.into_owned();
    assert_eq!([query("client_id"), query("redirect_uri")], ["mine", &back]);
}
