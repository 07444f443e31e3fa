//! What a server's 401 or 403 asks for.

use std::collections::BTreeSet;
use std::net::IpAddr;

use compere_types::is_scope;
use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use http_auth::ChallengeParser;
use reqwest::Response;

pub(super) type Scopes = BTreeSet<String>;

#[derive(Default)]
pub(super) struct Challenge {
    /// Whether the token is good, and only lacks scopes.
    pub(super) is_step_up: bool,
    pub(super) wants_nonce: bool,
    pub(super) is_dpop_only: bool,
    pub(super) scopes: Scopes,
    pub(super) metadata_url: Option<String>,
    /// Where the server turned out to be.
    pub(super) address: Option<IpAddr>,
    pub(super) description: Option<String>,
}

impl Challenge {
    /// The challenge in `response`, unless no token could change its mind.
    pub(super) fn of(response: &Response, address: Option<IpAddr>) -> Option<Self> {
        let status = response.status();
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return None;
        }
        let mut challenge = Self { address, ..Self::default() };
        let mut has_bearer = false;
        let mut has_dpop = false;
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let headers: Vec<_> = headers.map(|header| tidy(header.as_bytes())).collect();
        for offer in headers.iter().flat_map(|text| ChallengeParser::new(text).flatten()) {
            match &*offer.scheme.to_ascii_lowercase() {
                "bearer" => has_bearer = true,
                "dpop" => has_dpop = true,
                _ => continue,
            }
            for (name, value) in offer.params {
                challenge.note(&name.to_ascii_lowercase(), value.to_unescaped());
            }
        }
        challenge.is_dpop_only = has_dpop && !has_bearer;
        (status == StatusCode::UNAUTHORIZED || challenge.is_step_up).then_some(challenge)
    }

    fn note(&mut self, name: &str, value: String) {
        match (name, &*value) {
            ("error", "insufficient_scope") => self.is_step_up = true,
            ("error", "use_dpop_nonce") => self.wants_nonce = true,
            ("error_description", _) => self.description = Some(value),
            ("resource_metadata", _) => self.metadata_url = Some(value),
            ("scope", list) => self.scopes.extend(scopes(list.split(' '))),
            _ => {}
        }
    }
}

/// The parser stops at text outside ASCII, such as a description in the user's language.
fn tidy(header: &[u8]) -> String {
    String::from_utf8_lossy(header).replace(|c: char| !c.is_ascii(), "?")
}

/// Those of a server's `names` that can be scopes. They are stored, so their number has a limit.
pub(super) fn scopes<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = String> {
    names.filter(|name| is_scope(name) && name.len() <= 1024).take(256).map(Into::into)
}

pub(super) fn join(scopes: &Scopes) -> String {
    Vec::from_iter(scopes.iter().map(String::as_str)).join(" ")
}
