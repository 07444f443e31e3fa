//! The ways in which the providers differ, as data for the mock.

use std::collections::HashMap;

use serde_json::Value;

/// What a provider does once its console is set up as the recipe says.
pub(super) struct Description {
    /// What follows the origin in the `iss` of its tokens.
    pub(super) issuer_path: &'static str,
    /// Each path that has its metadata, with the path of the issuer that is named there.
    pub(super) metadata_paths: &'static [(&'static str, &'static str)],
    /// The rest of the metadata, with a path in place of each URL.
    pub(super) metadata: Value,
    /// The status and body for a client that tries to register itself.
    pub(super) answer_to_registration: Option<(u16, Value)>,
    /// Whether any URI at 127.0.0.1 may take a login's answer, and not only the registered one.
    pub(super) takes_any_loopback: bool,
    pub(super) gives_every_client_a_secret: bool,
    /// The `typ` in the header of its JWTs.
    pub(super) header_type: Option<&'static str>,
    pub(super) access_token: fn(&Grant) -> Result<Token, Refusal>,
    pub(super) gives_refresh_token: fn(&Grant) -> bool,
    pub(super) rotates_refresh_tokens: bool,
    /// The error, if there is one, for revoking an access token after its refresh token.
    pub(super) answer_to_revoking_access_token: Option<Refusal>,
}

/// A token with these claims. A JWT also gets `iss` and `exp`.
pub(super) enum Token {
    Jwt(Value),
    Opaque(Value),
}

/// An OAuth error's code and description.
#[derive(Debug, Clone, Copy)]
pub(super) struct Refusal(pub(super) &'static str, pub(super) &'static str);

/// What a client asked for: at the login page, or as a machine at the token endpoint.
#[derive(Clone)]
pub(super) struct Grant {
    /// The URL of the server that the provider knows.
    pub(super) api: String,
    pub(super) client: String,
    pub(super) fields: HashMap<String, String>,
}

impl Grant {
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub(super) fn scopes(&self) -> Vec<&str> {
        self.field("scope").split_whitespace().collect()
    }

    pub(super) fn is_for_machine(&self) -> bool {
        self.field("grant_type") == "client_credentials"
    }

    pub(super) fn asks_for_offline_access(&self) -> bool {
        self.scopes().contains(&"offline_access")
    }

    /// The user, or else the machine's client id.
    pub(super) fn subject(&self) -> &str {
        if self.is_for_machine() { &self.client } else { "ada" }
    }
}
