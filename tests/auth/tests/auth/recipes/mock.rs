//! A mock that plays any of the providers, from a description of what that one does.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{HeaderMap, StatusCode, Uri};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::description::{Description, Grant, Refusal, Token};
use super::{MACHINE, REDIRECT_URI, SECRET};
use crate::provider::hash;
use crate::support::{merged, now, spawn_app};

/// All six sign with RS256 by default. An RSA key is slow to make, so they share one.
static KEY: LazyLock<EncodingKey> = LazyLock::new(|| {
    let pkcs8 = KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap();
    let label = "PRIVATE KEY";
    let pem = format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        STANDARD.encode(pkcs8.as_ref())
    );
    EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap()
});

#[derive(Clone)]
pub(super) struct Mock {
    pub(super) origin: String,
    pub(super) issuer: String,
    pub(super) description: Arc<Description>,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub(super) struct Books {
    /// The server's URL, as it was entered in the provider's console.
    pub(super) api: String,
    /// Each grant that was allowed, with its `grant_type`.
    pub(super) issued: Vec<(String, Grant)>,
    pub(super) refresh_tokens: HashMap<String, Grant>,
    /// The tokens that a revocation has ended.
    pub(super) revoked: Vec<String>,
    codes: HashMap<String, Grant>,
    /// The claims of each access token that has not been revoked, and of each ID token.
    claims: HashMap<String, Value>,
    serial: usize,
}

impl Books {
    fn new_name(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-{}", self.serial)
    }
}

impl Mock {
    pub(super) async fn start(description: Description) -> Self {
        let mut made = None;
        spawn_app(|origin| {
            let mock = made.insert(Self {
                origin: origin.into(),
                issuer: format!("{origin}{}", description.issuer_path),
                description: Arc::new(description),
                books: Arc::default(),
            });
            axum::Router::new().fallback(handle).with_state(mock.clone())
        })
        .await;
        made.unwrap()
    }

    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// The URL of the endpoint that the metadata has under `name`.
    pub(super) fn endpoint(&self, name: &str) -> String {
        format!("{}{}", self.origin, self.description.metadata[name].as_str().unwrap())
    }

    pub(super) fn access_token(&self, grant: &Grant) -> Result<String, Refusal> {
        Ok(self.encode((self.description.access_token)(grant)?))
    }

    pub(super) fn encode(&self, token: Token) -> String {
        let (text, claims) = match token {
            Token::Opaque(claims) => (self.books().new_name("opaque"), claims),
            Token::Jwt(claims) => {
                let claims = merged(json!({ "iss": self.issuer, "exp": now() + 3600 }), claims);
                let mut header = Header::new(Algorithm::RS256);
                header.typ = self.description.header_type.map(Into::into);
                header.kid = Some("key".into());
                let serial = json!({ "jti": self.books().new_name("jwt") });
                let claims = merged(claims, serial);
                (jsonwebtoken::encode(&header, &claims, &KEY).unwrap(), claims)
            }
        };
        self.books().claims.insert(text.clone(), claims);
        text
    }

    /// The metadata at `path`. Each of its values that is a path becomes a URL.
    fn metadata(&self, path: &str) -> Option<Value> {
        let (_, issuer) = self.description.metadata_paths.iter().find(|(at, _)| *at == path)?;
        let mut metadata = self.description.metadata.clone();
        for value in metadata.as_object_mut().unwrap().values_mut() {
            if let Some(path) = value.as_str() {
                *value = format!("{}{path}", self.origin).into();
            }
        }
        metadata["issuer"] = format!("{}{issuer}", self.origin).into();
        Some(metadata)
    }

    fn authorize(&self, fields: HashMap<String, String>) -> Response {
        let client = fields["client_id"].clone();
        let grant = Grant { api: self.books().api.clone(), client, fields };
        let mut back = Url::parse(grant.field("redirect_uri")).unwrap();
        let is_loopback =
            self.description.takes_any_loopback && back.host_str() == Some("127.0.0.1");
        if back.as_str() != REDIRECT_URI && !is_loopback {
            return (StatusCode::BAD_REQUEST, "This redirect URI is not registered.")
                .into_response();
        }
        back.query_pairs_mut().append_pair("state", grant.field("state"));
        if self.description.metadata["authorization_response_iss_parameter_supported"] == true {
            back.query_pairs_mut().append_pair("iss", &self.issuer);
        }
        match (self.description.access_token)(&grant) {
            Ok(_) => {
                let code = self.books().new_name("code");
                back.query_pairs_mut().append_pair("code", &code);
                self.books().codes.insert(code, grant);
            }
            Err(Refusal(code, description)) => {
                back.query_pairs_mut()
                    .extend_pairs([("error", code), ("error_description", description)]);
            }
        }
        Redirect::to(back.as_str()).into_response()
    }

    /// The id of the client that calls the endpoint `name`, if it has proved itself as it must.
    fn authenticate(
        &self,
        name: &str,
        fields: &HashMap<String, String>,
        authorization: &str,
    ) -> Result<String, Refusal> {
        let field = |name| fields.get(name).map_or("", String::as_str);
        // The signature is not checked here, since the tests of the grants do that.
        if let Some(claims) = field("client_assertion").split('.').nth(1) {
            let claims: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
            if claims["aud"] != self.endpoint(name) {
                return Err(Refusal(
                    "invalid_client",
                    "The assertion's audience must be this endpoint.",
                ));
            }
            return Ok(claims["sub"].as_str().unwrap().into());
        }
        let pair = match authorization.strip_prefix("Basic ") {
            Some(encoded) => String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap(),
            None => format!("{}:{}", field("client_id"), field("client_secret")),
        };
        let (client, secret) = pair.split_once(':').unwrap();
        let has_secret = client == MACHINE || self.description.gives_every_client_a_secret;
        let expected = if has_secret { SECRET } else { "" };
        if client.is_empty() || secret != expected {
            return Err(Refusal("invalid_client", "The client or its secret is wrong."));
        }
        Ok(client.into())
    }

    fn token(
        &self,
        fields: HashMap<String, String>,
        authorization: &str,
    ) -> Result<Value, Refusal> {
        let client = self.authenticate("token_endpoint", &fields, authorization)?;
        let request = Grant { api: self.books().api.clone(), client, fields };
        let kind = request.field("grant_type");
        let grant = match kind {
            "authorization_code" => {
                self.books().codes.remove(request.field("code")).filter(|login| {
                    login.field("code_challenge") == hash(request.field("code_verifier"))
                        && login.field("redirect_uri") == request.field("redirect_uri")
                })
            }
            "refresh_token" => {
                self.books().refresh_tokens.get(request.field("refresh_token")).cloned()
            }
            _ => Some(request.clone()),
        };
        let grant = grant.filter(|grant| grant.client == request.client);
        let grant =
            grant.ok_or(Refusal("invalid_grant", "The code or refresh token is not known."))?;
        let access_token = self.access_token(&grant)?;
        let mut answer =
            json!({ "access_token": access_token, "token_type": "Bearer", "expires_in": 3600 });

        let books = &mut *self.books();
        let gets_refresh_token = match kind {
            "authorization_code" => (self.description.gives_refresh_token)(&grant),
            "refresh_token" => self.description.rotates_refresh_tokens,
            _ => false,
        };
        if gets_refresh_token {
            let token = books.new_name("refresh");
            books.refresh_tokens.remove(request.field("refresh_token"));
            books.refresh_tokens.insert(token.clone(), grant.clone());
            answer["refresh_token"] = token.into();
        }
        books.issued.push((kind.into(), grant));
        Ok(answer)
    }

    fn revoke(
        &self,
        fields: HashMap<String, String>,
        authorization: &str,
    ) -> Result<Value, Refusal> {
        self.authenticate("revocation_endpoint", &fields, authorization)?;
        let token = &fields["token"];
        let books = &mut *self.books();
        if books.refresh_tokens.remove(token).is_some() {
            books.claims.clear();
        } else if let Some(refusal) = self.description.answer_to_revoking_access_token {
            return Err(refusal);
        }
        books.revoked.push(token.clone());
        Ok(json!({}))
    }

    /// Google's way of explaining a token, in which a time is a string.
    fn token_info(&self, authorization: &str) -> Result<Value, Refusal> {
        let token = authorization.strip_prefix("Bearer ").unwrap_or_default();
        let claims = self.books().claims.get(token).cloned();
        let claims = claims.ok_or(Refusal("invalid_token", "Invalid Value"))?;
        let mut claims = merged(json!({ "exp": now() + 3600 }), claims);
        if claims["exp"].is_number() {
            claims["exp"] = claims["exp"].to_string().into();
        }
        Ok(claims)
    }
}

async fn handle(State(mock): State<Mock>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    if let Some(metadata) = mock.metadata(uri.path()) {
        return metadata.to_string().into_response();
    }
    let fields =
        form_urlencoded::parse(uri.query().unwrap_or(&body).as_bytes()).into_owned().collect();
    let authorization = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    let listed = mock.description.metadata.as_object().unwrap();
    let endpoint = listed.iter().find(|(_, path)| *path == uri.path());
    let outcome = match endpoint.map_or(uri.path(), |(name, _)| name) {
        "authorization_endpoint" => return mock.authorize(fields),
        "registration_endpoint" => {
            let (status, body) = mock.description.answer_to_registration.clone().unwrap();
            return (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response();
        }
        "token_endpoint" => mock.token(fields, authorization),
        "revocation_endpoint" => mock.revoke(fields, authorization),
        "jwks_uri" => {
            let key = json!(Jwk::from_encoding_key(&KEY, Algorithm::RS256).unwrap());
            Ok(json!({ "keys": [merged(key, json!({ "kid": "key", "use": "sig" }))] }))
        }
        "/tokeninfo" if headers.contains_key("content-length") => mock.token_info(authorization),
        "/tokeninfo" => return StatusCode::LENGTH_REQUIRED.into_response(),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    match outcome {
        Ok(answer) => answer.to_string().into_response(),
        Err(Refusal(code, description)) => {
            let body = json!({ "error": code, "error_description": description });
            (StatusCode::BAD_REQUEST, body.to_string()).into_response()
        }
    }
}
