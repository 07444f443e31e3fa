//! The authorization code grant with PKCE: a person logs in, and consents.

use std::collections::HashMap;

use url::{Url, form_urlencoded};

use super::{Flow, OFFLINE_ACCESS};
use crate::client::Login;
use crate::client::registration::Registration;
use crate::client::store::Tokens;
use crate::error::quote;
use crate::provider::{Provider, lists};
use crate::{Error, jose};

impl Flow<'_> {
    pub(super) async fn log_in(
        &mut self,
        app_name: &str,
        login: &Login,
        doubts_client: bool,
    ) -> Result<Tokens, Error> {
        let provider = &self.found.provider;
        let mut page = self.page().await?;
        let last = self.record.client.as_ref().map(|client| &*client.redirect_uri);
        let visit = login.prepare(last).await?;
        let redirect_uri = visit.redirect_uri().to_owned();
        // Alone, it would take the place of the provider's default scopes.
        if !self.record.scopes.is_empty()
            && lists(provider.scopes_supported.as_deref(), OFFLINE_ACCESS)
        {
            self.record.scopes.insert(OFFLINE_ACCESS.into());
        }
        let client_id = self.client_id(app_name, &redirect_uri, doubts_client).await?;

        let state = jose::random();
        let verifier = jose::random();
        let mut query = vec![
            ("response_type", "code".into()),
            ("client_id", client_id),
            ("redirect_uri", redirect_uri.clone()),
            ("state", state.clone()),
            ("code_challenge", jose::hash(&verifier)),
            ("code_challenge_method", "S256".into()),
        ];
        query.extend(self.resource().into_iter().chain(self.scope()));
        if let Some(key) = &self.record.dpop_key {
            query.push(("dpop_jkt", key.thumbprint()?));
        }
        self.add_own_parameters(&mut query);
        // OpenID Connect ignores `offline_access` without this.
        let forces_consent = self.record.scopes.contains(OFFLINE_ACCESS)
            && self.settings.prompts_for_consent
            && query.iter().all(|(name, _)| *name != "prompt");
        if forces_consent {
            query.push(("prompt", "consent".into()));
        }
        page.query_pairs_mut().extend_pairs(query);

        let limit = self.settings.login_timeout;
        let answer =
            tokio::time::timeout(limit, visit.run(page, &state)).await.map_err(|_| {
                Error::Login(format!(
                    "it was not finished within {limit:?}. Try again, or raise `login_timeout`. If the \
                     browser showed an error, the provider may not know the redirect URI {redirect_uri}: \
                     register one there, and pass it to `redirect_uri`."
                ))
            })??;
        let mut code = code(&answer, &state, provider);
        if forces_consent
            && let Err(Error::Refused { code, description, .. }) = &mut code
            && matches!(code.as_str(), "access_denied" | "consent_required")
        {
            let advice = "If only an administrator may consent, set `omit_consent_prompt`.";
            *description = format!("{description} {advice}").trim_start().into();
        }
        let form = vec![
            ("grant_type", "authorization_code".into()),
            ("code", code?),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        self.request("the login", form).await
    }

    /// The provider's login page, if a person may be sent there.
    async fn page(&self) -> Result<Url, Error> {
        let provider = &self.found.provider;
        let fetcher = &self.found.fetcher;
        let methods = provider.code_challenge_methods_supported.as_deref();
        let is_assumed = methods.is_none() && self.settings.assumes_pkce;
        if !lists(methods, "S256") && !is_assumed {
            return Err(Error::Discovery(format!(
                "{} does not offer PKCE, without which a login can be stolen. Its metadata must \
                 have S256 in `code_challenge_methods_supported`. If it lacks that key, and you know that the \
                 provider checks PKCE, set `dangerously_assume_pkce`.",
                quote(&provider.issuer)
            )));
        }
        // Found out now, and not after a person has done their part.
        fetcher.check_for_browser(self.token_url()?).await?;
        let page = provider.authorization_endpoint.as_deref();
        fetcher.check_for_browser(provider.needed("authorization_endpoint", page)?).await
    }

    async fn client_id(
        &mut self,
        app_name: &str,
        redirect_uri: &str,
        doubts_client: bool,
    ) -> Result<String, Error> {
        if let Some(credentials) = &self.settings.credentials {
            return Ok(credentials.id.clone());
        }
        let scopes = &self.record.scopes;
        let obtain =
            || Registration::obtain(self.settings, self.found, app_name, redirect_uri, scopes);
        let client = match self.record.client.take().filter(|it| it.serves(redirect_uri, scopes)) {
            Some(old) if doubts_client => obtain().await.unwrap_or_else(|error| {
                tracing::debug!(%error, "The client cannot register again, and tries its old id");
                old
            }),
            Some(old) => old,
            None => obtain().await?,
        };
        Ok(self.record.client.insert(client).credentials().id)
    }
}

/// The code in the query of a redirect, once that is known to be this provider's answer to this
/// request (RFC 9207). Until then, not even its error is shown.
fn code(query: &str, state: &str, provider: &Provider) -> Result<String, Error> {
    let failed = |why: &str| Error::Login(why.into());
    let mut fields = HashMap::new();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if fields.insert(name, value).is_some() {
            return Err(failed("the answer repeats a parameter"));
        }
    }
    let field = |name: &str| fields.get(name).map(|value| &**value);
    if field("state") != Some(state) {
        return Err(failed("the answer is to another request, since its `state` differs"));
    }
    let must_name_itself = provider.authorization_response_iss_parameter_supported == Some(true);
    if field("iss").map_or(must_name_itself, |named| named != provider.issuer) {
        return Err(failed(
            "the answer may be from another provider, since its `iss` is wrong or missing",
        ));
    }
    if let Some(code) = field("error") {
        let description = quote(field("error_description").unwrap_or_default());
        return Err(Error::Refused { step: "the login", code: quote(code), description });
    }
    field("code").map(Into::into).ok_or_else(|| failed("the answer has no `code`"))
}
