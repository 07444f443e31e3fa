use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::any;
use compere::client::reqwest::Url;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::fake::JSON;
use crate::{COMPERE, bistro, command, run, run_in, serve_app};

const RESOURCE: &str = "/.well-known/oauth-protected-resource/mcp";
const PROVIDER: &str = "/.well-known/oauth-authorization-server";

/// A server and its identity provider. `spoil` may change the documents, which are keyed by path.
async fn protected(spoil: impl FnOnce(&mut Value)) -> String {
    serve_app(|origin| {
        let mut documents = json!({
            RESOURCE: { "resource": format!("{origin}/mcp"), "authorization_servers": [origin] },
            PROVIDER: {
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            },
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
            app = app.route(path, any((JSON, document.to_string())));
        }
        app
    })
    .await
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
        (PROVIDER, "issuer", json!("https://other.example.com"), "names another issuer"),
        (PROVIDER, "code_challenge_methods_supported", json!([]), "S256"),
    ] {
        let url = protected(|documents| documents[path][key] = value).await;
        doctor(url).await.check(1, &["FAIL  oauth", text]);
    }
    let url =
        protected(|documents| drop(documents.as_object_mut().unwrap().remove(RESOURCE))).await;
    doctor(url).await.check(1, &["FAIL  oauth", "but there is none"]);
}
