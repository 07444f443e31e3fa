//! A mock identity provider. It is strict about PKCE and rotation, and notes every request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use compere::auth::{Credentials, Introspection};
use http::{HeaderMap, StatusCode, Uri};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tokio::sync::{Notify, RwLock};
use url::{Url, form_urlencoded};

use crate::support::{merged, now, spawn_app};

pub(crate) struct Key {
    id: &'static str,
    pkcs8: Vec<u8>,
}

impl Key {
    pub(crate) fn new(id: &'static str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self { id, pkcs8: pair.to_pkcs8v1().unwrap().as_ref().to_vec() }
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        self.sign_as("JWT", claims)
    }

    pub(crate) fn sign_as(&self, kind: &str, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.typ = Some(kind.into());
        header.kid = Some(self.id.into());
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_ec_der(&self.pkcs8)).unwrap()
    }

    pub(crate) fn jwk(&self) -> Value {
        let jwk = Jwk::from_encoding_key(&EncodingKey::from_ec_der(&self.pkcs8), Algorithm::ES256);
        merged(json!(jwk.unwrap()), json!({ "kid": self.id }))
    }

    pub(crate) fn pem(&self) -> String {
        let label = "PRIVATE KEY";
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            STANDARD.encode(&self.pkcs8)
        )
    }
}

pub(crate) fn hash(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub(crate) issuer: String,
    pub(crate) key: Arc<Key>,
    /// While a test holds this for writing, token requests wait.
    pub(crate) brake: Arc<RwLock<()>>,
    pub(crate) token_requested: Arc<Notify>,
    books: Arc<Mutex<Books>>,
}

/// What the provider knows. A test changes its behaviour here.
#[derive(Default)]
pub(crate) struct Books {
    /// Changes to the metadata, to the redirect's query, and to token responses. Null removes.
    pub(crate) metadata: Value,
    pub(crate) redirect: Value,
    pub(crate) issued: Value,
    /// Paths that get this status and body in place of their usual answer.
    pub(crate) canned: HashMap<&'static str, (u16, String)>,
    /// The `WWW-Authenticate` header of those answers.
    pub(crate) challenge: Option<String>,
    /// The status and body that a refresh gets in place of its usual answer.
    pub(crate) refresh_answer: Option<(u16, &'static str)>,
    pub(crate) keys: Vec<Value>,
    /// A scope that is never granted.
    pub(crate) withheld: &'static str,
    /// The claims of each live access token.
    pub(crate) access: HashMap<String, Value>,
    /// The request behind each code and live refresh token.
    pub(crate) grants: HashMap<String, Value>,
    requests: Vec<(String, Value)>,
}

impl Provider {
    pub(crate) async fn start() -> Self {
        let mut made = None;
        spawn_app(|issuer| {
            let key = Arc::new(Key::new("first"));
            let books = Arc::new(Mutex::new(Books { keys: vec![key.jwk()], ..Books::default() }));
            let (brake, token_requested) = Default::default();
            let provider =
                made.insert(Self { issuer: issuer.into(), key, brake, token_requested, books });
            axum::Router::new().fallback(handle).with_state(provider.clone())
        })
        .await;
        made.unwrap()
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub(crate) fn answer(&self, path: &'static str, status: u16, body: impl ToString) {
        self.books().canned.insert(path, (status, body.to_string()));
    }

    /// The fields, and the headers that matter, of each request to `path`.
    pub(crate) fn seen(&self, path: &str) -> Vec<Value> {
        let books = self.books();
        books.requests.iter().filter(|(at, _)| at == path).map(|(_, sent)| sent.clone()).collect()
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.books().requests.iter().map(|(path, _)| path.clone()).collect()
    }

    /// Good claims for `audience`, with `changes`.
    pub(crate) fn claims(&self, audience: &str, changes: Value) -> Value {
        let good = json!({
            "iss": self.issuer, "sub": "user-1", "aud": audience, "exp": now() + 3600, "scope": "read",
        });
        merged(good, changes)
    }

    pub(crate) fn jwt(&self, audience: &str, changes: Value) -> String {
        self.key.sign(&self.claims(audience, changes))
    }

    /// A verifier that sees at once when `access` is cleared.
    pub(crate) fn introspection(&self) -> Introspection {
        let credentials = Credentials::secret("server", "server-secret");
        Introspection::new(&self.issuer, credentials).cache_for(std::time::Duration::ZERO)
    }

    fn metadata(&self, books: &Books) -> Value {
        let at = |path| format!("{}/{path}", self.issuer);
        let usual = json!({
            "issuer": self.issuer,
            "authorization_endpoint": at("authorize"),
            "token_endpoint": at("token"),
            "registration_endpoint": at("register"),
            "introspection_endpoint": at("introspect"),
            "jwks_uri": at("keys"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        merged(usual, books.metadata.clone())
    }

    fn authorize(&self, books: &mut Books, sent: Value, serial: usize) -> Response {
        let code = format!("code-{serial}");
        let usual = json!({ "code": code, "state": sent["state"], "iss": self.issuer });
        let mut back = Url::parse(sent["redirect_uri"].as_str().unwrap()).unwrap();
        for (name, value) in merged(usual, books.redirect.clone()).as_object().unwrap() {
            back.query_pairs_mut().append_pair(name, value.as_str().unwrap());
        }
        books.grants.insert(code, sent);
        Redirect::to(back.as_str()).into_response()
    }

    fn token(&self, books: &mut Books, sent: &Value, serial: usize) -> Option<Value> {
        let text = |key: &str| sent[key].as_str().unwrap_or_default();
        let grant = match text("grant_type") {
            "authorization_code" => books.grants.remove(text("code")).filter(|asked| {
                asked["code_challenge"] == hash(text("code_verifier"))
                    && asked["redirect_uri"] == sent["redirect_uri"]
            })?,
            "refresh_token" => books.grants.remove(text("refresh_token"))?,
            _ => sent.clone(),
        };
        let asked = grant["scope"].as_str().unwrap_or_default().split(' ');
        let scope: Vec<_> = asked.filter(|scope| *scope != books.withheld).collect();
        let access = format!("access-secret-{serial}");
        books
            .access
            .insert(access.clone(), self.claims(text("resource"), json!({ "scope": scope })));
        let refresh = grant.get("code_challenge").map(|_| format!("refresh-secret-{serial}"));
        let usual = json!({
            "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600,
        });
        let issued = merged(usual, books.issued.clone());
        books.grants.insert(
            issued["refresh_token"].as_str().unwrap_or(text("refresh_token")).into(),
            grant,
        );
        Some(issued)
    }
}

async fn handle(
    State(provider): State<Provider>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let form = form_urlencoded::parse(uri.query().unwrap_or(&body).as_bytes()).into_owned();
    let mut sent: Value = body.parse().unwrap_or_else(|_| form.collect());
    for name in ["authorization", "dpop", "user-agent"] {
        sent[name] = headers.get(name).map(|value| value.to_str().unwrap()).into();
    }
    if uri.path() == "/token" {
        provider.token_requested.notify_waiters();
        drop(provider.brake.read().await);
    }
    let books = &mut *provider.books();
    books.requests.push((uri.path().into(), sent.clone()));
    let serial = books.requests.len();
    if let Some((status, body)) = books.canned.get(uri.path()).cloned() {
        let location = (300..400).contains(&status).then(|| [("location", body.clone())]);
        let challenge = books.challenge.clone().map(|header| [("www-authenticate", header)]);
        return (StatusCode::from_u16(status).unwrap(), location, challenge, body).into_response();
    }
    if let Some((status, body)) = books.refresh_answer
        && sent["grant_type"] == "refresh_token"
    {
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    let answer = match uri.path() {
        "/.well-known/oauth-authorization-server" => Some(provider.metadata(books)),
        "/keys" => Some(json!({ "keys": books.keys })),
        "/register" => {
            Some(json!({ "client_id": format!("client-{serial}"), "client_secret": "" }))
        }
        "/authorize" => return provider.authorize(books, sent, serial),
        "/token" => provider.token(books, &sent, serial),
        "/introspect" => Some(match books.access.get(sent["token"].as_str().unwrap()) {
            Some(claims) => merged(json!({ "active": true }), claims.clone()),
            None => json!({ "active": false }),
        }),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let refusal = (StatusCode::BAD_REQUEST, json!({ "error": "invalid_grant" }).to_string());
    answer.map(|answer| answer.to_string()).ok_or(refusal).into_response()
}
