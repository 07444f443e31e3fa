//! One request to a token endpoint, whatever the grant.

use http::{HeaderMap, Method};
use serde::Deserialize;
use serde_json::Value;

use super::challenge::scopes;
use super::dpop::{DpopKey, Nonce};
use super::store::Tokens;
use crate::credentials::{Form, encode_form};
use crate::error::quote;
use crate::fetch::{Answer, Fetcher, unavailable};
use crate::{Credentials, Error, now};

/// The fields of a form that hold no secret.
const OPEN_FIELDS: [&str; 7] = [
    "audience",
    "client_id",
    "grant_type",
    "redirect_uri",
    "resource",
    "scope",
    "subject_token_type",
];

pub(super) struct TokenEndpoint<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) issuer: &'a str,
    pub(super) url: &'a str,
    pub(super) methods: Option<&'a [String]>,
    pub(super) client: Option<&'a Credentials>,
    pub(super) dpop: Option<(&'a DpopKey, &'a Nonce)>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    token_type: Option<String>,
    refresh_token: Option<String>,
    /// Some providers send the number as a string.
    #[serde(default)]
    expires_in: Value,
    #[serde(default)]
    scope: Value,
}

impl TokenEndpoint<'_> {
    /// Posts `form`. A refusal is said to be of `step`.
    pub(super) async fn request(
        &self,
        step: &'static str,
        form: Form<'_>,
    ) -> Result<Tokens, Error> {
        let mut may_retry = true;
        let mut repeats_id = false;
        loop {
            let mut form = form.clone();
            let mut headers = HeaderMap::new();
            let issued_at = now();
            if let Some(client) = self.client {
                client.prove(self.issuer, self.methods, &mut form, &mut headers)?;
                form.extend(repeats_id.then(|| ("client_id", client.id.clone())));
            }
            let lacks_id =
                self.client.is_some() && form.iter().all(|(name, _)| *name != "client_id");
            if let Some((key, nonce)) = self.dpop {
                key.prove(
                    (&Method::POST, &self.fetcher.check(self.url)?),
                    None,
                    nonce,
                    &mut headers,
                )?;
            }
            let body = encode_form(&form, &mut headers);
            let answer = self.fetcher.post(self.url, headers, body).await?;
            let has_nonce = self.dpop.is_some_and(|(_, nonce)| nonce.note(&answer.headers));
            let issued = answer.json::<Issued>().filter(|_| answer.status.is_success());
            if let Some(issued) = issued.filter(Issued::is_usable) {
                return Ok(issued.into_tokens(issued_at));
            }
            let secrets = form.iter().filter(|(name, _)| !OPEN_FIELDS.contains(name));
            let secrets = secrets.map(|(_, value)| value.as_str());
            let secrets = secrets.chain(self.client.and_then(Credentials::secret_text));
            match refusal(step, self.url, &answer, secrets) {
                Error::Refused { code, .. }
                    if code == "use_dpop_nonce" && has_nonce && may_retry =>
                {
                    may_retry = false;
                }
                // The Python SDK's provider wants the id in the form too, which others refuse.
                Error::Refused { code, .. } if lacks_id && is_about_the_client(&code) => {
                    repeats_id = true;
                }
                error => return Err(error),
            }
        }
    }
}

impl Issued {
    /// Whether the token can go in a header.
    fn is_usable(&self) -> bool {
        !self.access_token.is_empty() && self.access_token.bytes().all(|c| c.is_ascii_graphic())
    }

    fn into_tokens(self, issued_at: u64) -> Tokens {
        let life = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok());
        Tokens {
            access_token: self.access_token,
            refresh_token: self.refresh_token.filter(|token| !token.is_empty()),
            is_bound: self.token_type.is_some_and(|kind| kind.eq_ignore_ascii_case("dpop")),
            issued_at,
            granted: scopes(self.scope.as_str().unwrap_or_default().split(' ')).collect(),
            expires_at: life.filter(|it| *it > 0.0).map(|it| issued_at.saturating_add(it as u64)),
        }
    }
}

/// The error for an `answer` that is not what was asked for.
pub(super) fn refusal<'a>(
    step: &'static str,
    url: &str,
    answer: &Answer,
    secrets: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    let body: Value = answer.json().unwrap_or_default();
    let text = |key: &str| body[key].as_str().map(|said| quote(&redact(said, secrets.clone())));
    match text("error") {
        Some(code) if is_outage(&code, answer.status.is_success()) => unavailable(url, code),
        Some(code) => Error::Refused {
            step,
            code,
            description: text("error_description").unwrap_or_default(),
        },
        None => unavailable(url, format!("HTTP {}, with no OAuth answer", answer.status.as_u16())),
    }
}

fn is_about_the_client(code: &str) -> bool {
    matches!(code, "invalid_client" | "unauthorized_client")
}

/// Whether an error may pass, so that a stored login must be kept. Slack and GitHub give every error with
/// HTTP 200, so there only a code that plainly speaks of the grant or the client is a refusal.
fn is_outage(code: &str, came_as_success: bool) -> bool {
    const OUTAGES: [&str; 4] =
        ["server_error", "service_unavailable", "slow_down", "temporarily_unavailable"];
    const REFUSALS: [&str; 8] = [
        "access_denied",
        "bad_",
        "expired",
        "incorrect_",
        "invalid_",
        "revoked",
        "unauthorized_",
        "unsupported_",
    ];
    OUTAGES.contains(&code) || came_as_success && !REFUSALS.iter().any(|part| code.contains(part))
}

/// Peers like to repeat the token or secret that they refuse.
pub(super) fn redact<'a>(said: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(said.to_owned(), |text, secret| text.replace(secret, "…"))
}
