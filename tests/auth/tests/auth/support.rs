//! A protected server, a browser, and plain HTTP.

use std::time::{Duration, UNIX_EPOCH};

use compere::auth::reqwest::{self, redirect::Policy};
use compere::auth::{BoxError, Jwt, Login, MemoryStore, OAuth, Protection, TokenStore};
use compere::client::{Error, HttpTransport};
use compere::http::{HttpBuilder, HttpService, IntoGate, Listener};
use compere::types::ProtocolVersion;
use compere::{Client, Principal, Server, tool};
use http::HeaderMap;
use serde_json::{Value, json};

use crate::provider::Provider;

pub(crate) const ERAS: [ProtocolVersion; 2] =
    [ProtocolVersion::V2025_11_25, ProtocolVersion::LATEST];

/// Names the caller.
#[tool(read_only)]
pub(crate) async fn whoami(caller: Principal) -> String {
    caller.subject().into()
}

/// Needs more than the first login gives.
#[tool(scopes = ["write"])]
pub(crate) async fn write() -> &'static str {
    "Written."
}

pub(crate) fn notes() -> Server {
    Server::builder("notes", "1").tool(whoami).tool(write).build().unwrap()
}

pub(crate) fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// `base` with the members of `changes`, of which a null one removes.
pub(crate) fn merged(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null());
    base
}

/// Moves the clock on. It does not stay paused, or it would run ahead of the sockets.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

/// Serves what `app` makes for its own origin, and gives that origin.
pub(crate) async fn spawn_app(app: impl FnOnce(&str) -> axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app(&origin)).into_future());
    origin
}

pub(crate) async fn serve_with(builder: HttpBuilder) -> String {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().shutdown_on(std::future::pending());
    let url = listener.url();
    tokio::spawn(
        listener
            .header_timeout(Duration::from_secs(1 << 20))
            .serve(builder.public_url(&url).build().unwrap()),
    );
    url
}

pub(crate) async fn serve(server: Server, protection: impl IntoGate) -> String {
    serve_with(HttpService::builder(server).protect(protection)).await
}

/// A provider, and the URL of `server` behind its JWTs.
pub(crate) async fn behind_jwt(server: Server) -> (Provider, String) {
    let provider = Provider::start().await;
    let url = serve(server, Jwt::new(&provider.issuer)).await;
    (provider, url)
}

/// A provider, and the URL of a server that needs its scope `read`.
pub(crate) async fn stage() -> (Provider, String) {
    let provider = Provider::start().await;
    let url = serve(notes(), Protection::builder(provider.introspection()).scopes(["read"])).await;
    (provider, url)
}

pub(crate) fn http() -> reqwest::Client {
    http_builder().build().unwrap()
}

pub(crate) fn http_builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().tls_certs_only([]);
    builder.no_proxy().redirect(Policy::none()).pool_max_idle_per_host(0)
}

/// Where the provider's `page` sends the user.
pub(crate) async fn consent(page: String) -> Result<String, BoxError> {
    Ok(http().get(page).send().await?.headers()["location"].to_str()?.into())
}

pub(crate) async fn browse(page: String) -> Result<(), BoxError> {
    http().get(consent(page).await?).send().await?.error_for_status()?;
    Ok(())
}

/// A user who agrees to everything.
pub(crate) fn user() -> OAuth {
    OAuth::login("Test host", Login::loopback(browse))
}

/// The same user, at a redirect URI that never changes.
pub(crate) fn web_app() -> OAuth {
    OAuth::login("Web host", Login::custom("https://host.example/back", consent))
}

/// The only record in `store`.
pub(crate) async fn stored(store: &MemoryStore) -> Value {
    let [key] = store.keys().await.unwrap().try_into().unwrap();
    json!(store.load(&key).await.unwrap())
}

/// Makes the token of the only record in `store` one that expired `seconds_ago`.
pub(crate) async fn expire(store: &MemoryStore, seconds_ago: u64) {
    let [key] = store.keys().await.unwrap().try_into().unwrap();
    let mut record = stored(store).await;
    record["tokens"]["expires_at"] = json!(now() - seconds_ago);
    store.save(&key, Some(&serde_json::from_value(record).unwrap())).await.unwrap();
}

pub(crate) async fn connect(url: &str, oauth: &OAuth) -> Result<Client, Error> {
    Client::connect(HttpTransport::new(url).auth(oauth.clone())).await
}

pub(crate) async fn failure(url: &str, oauth: &OAuth) -> String {
    connect(url, oauth).await.unwrap_err().to_string()
}

pub(crate) async fn with_token(url: &str, token: &str, era: ProtocolVersion) -> Client {
    let builder = Client::builder("host", "1").protocol_versions(era);
    let builder = builder.capabilities(|all| all.with(&["elicitation"]));
    builder.connect(HttpTransport::new(url).bearer(token)).await.unwrap()
}

pub(crate) async fn text(client: &Client, tool: &str) -> String {
    client.call_tool(tool, ()).await.unwrap().text()
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: response.text().await.unwrap().parse().unwrap_or_default() }
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn message(&self) -> &str {
        self.body["error"]["message"].as_str().unwrap_or_default()
    }
}

pub(crate) fn post(url: &str, body: Value) -> reqwest::RequestBuilder {
    http().post(url).header("content-type", "application/json").body(body.to_string())
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

pub(crate) fn initialize(url: &str, version: &str) -> reqwest::RequestBuilder {
    let info = json!({ "name": "host", "version": "1" });
    let params = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": info });
    post(url, request("initialize", params))
}

/// The id of a new legacy session.
pub(crate) async fn session(url: &str, token: &str, version: &str) -> String {
    Answer::to(initialize(url, version).bearer_auth(token)).await.header("mcp-session-id").into()
}

pub(crate) fn modern(url: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    let version = ProtocolVersion::LATEST.as_str();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let name = params["name"].as_str().or(params["uri"].as_str()).unwrap_or_default().to_owned();
    let post = post(url, request(method, merged(params, json!({ "_meta": meta }))));
    post.header("mcp-protocol-version", version)
        .header("mcp-method", method)
        .header("mcp-name", name)
}

/// What the server makes of `token`.
pub(crate) async fn present(url: &str, token: &str) -> Answer {
    Answer::to(modern(url, "tools/call", json!({ "name": "whoami" })).bearer_auth(token)).await
}
