//! A client's way of getting tokens, and its settings.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use reqwest::ClientBuilder;
use reqwest::dns::Resolve;
use url::Url;

use super::grant::Grant;
use super::session::Session;
use super::{Audience, IdentityProvider, Login, MemoryStore, TokenStore, hook};
use crate::fetch::Network;
use crate::{BoxError, Credentials, Error, UrlPolicy, lock};

/// Gets tokens when a server asks for them, and keeps them fresh. Pass it to `HttpTransport::auth`.
///
/// It stands for one user, or one machine. Its clones share their tokens, and may be used with
/// several servers; a token goes only to the server that it was got for.
#[derive(Clone)]
pub struct OAuth {
    settings: Arc<Settings>,
    sessions: Arc<Mutex<HashMap<String, Arc<Session>>>>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) grant: Grant,
    pub(super) credentials: Option<Credentials>,
    pub(super) metadata_document: Option<String>,
    pub(super) issuer: Option<String>,
    /// Without `issuer`, the one provider that the credentials go to, for all servers.
    pub(super) first_issuer: OnceLock<String>,
    /// Pairs of a provider's URL and the other issuer that its metadata may name.
    pub(super) issuer_aliases: Vec<(String, String)>,
    pub(super) scopes: Vec<String>,
    pub(super) parameters: Vec<(String, String)>,
    pub(super) assumes_pkce: bool,
    pub(super) prompts_for_consent: bool,
    pub(super) store: Arc<dyn TokenStore>,
    pub(super) wants_dpop: bool,
    pub(super) sends_resource: bool,
    pub(super) sends_scope_on_refresh: bool,
    pub(super) login_timeout: Duration,
    pub(super) policy: Option<UrlPolicy>,
    pub(super) network: Network,
}

impl OAuth {
    /// Logs the user in with their browser. They see `app_name` when asked for their consent.
    pub fn browser(app_name: impl Into<String>) -> Self {
        Self::login(app_name, Login::browser())
    }

    /// Logs the user in by `login`, for a host with its own way of showing a page.
    pub fn login(app_name: impl Into<String>, login: Login) -> Self {
        Self::new(Grant::Code { app_name: app_name.into(), login })
    }

    /// Acts for itself, with no user, by the client credentials grant.
    pub fn client_credentials(credentials: Credentials) -> Self {
        Self::new(Grant::ClientCredentials).credentials(credentials)
    }

    /// Acts for a user who is signed in to their company's `identity_provider`, with no further
    /// login. The `credentials` are those that the server's own provider knows this client by.
    pub fn enterprise(credentials: Credentials, identity_provider: IdentityProvider) -> Self {
        Self::new(Grant::Enterprise(identity_provider)).credentials(credentials)
    }

    /// Acts as a workload, by a JWT from the platform that it runs on. `assertion` is called for one
    /// each time that a token is needed.
    pub fn workload<F>(assertion: impl Fn(Audience) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::new(Grant::Workload(hook(assertion)))
    }

    /// A [`workload`](Self::workload) whose platform keeps a fresh JWT at `path`, as Kubernetes does.
    pub fn workload_file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::workload(move |_| {
            let path = path.clone();
            async move {
                let read = tokio::fs::read_to_string(&path).await;
                Ok(read.map_err(|error| format!("{}: {error}", path.display()))?)
            }
        })
    }

    fn new(grant: Grant) -> Self {
        let settings = Settings {
            grant,
            credentials: None,
            metadata_document: None,
            issuer: None,
            first_issuer: OnceLock::new(),
            issuer_aliases: Vec::new(),
            scopes: Vec::new(),
            parameters: Vec::new(),
            assumes_pkce: false,
            prompts_for_consent: true,
            store: Arc::new(MemoryStore::new()),
            wants_dpop: false,
            sends_resource: true,
            sends_scope_on_refresh: false,
            login_timeout: Duration::from_secs(10 * 60),
            policy: None,
            network: Network::default(),
        };
        Self { settings: Arc::new(settings), sessions: Arc::default() }
    }

    /// Keeps tokens in `store`. By default they are in memory, and last as long as this value.
    #[must_use]
    pub fn store(self, store: impl TokenStore) -> Self {
        self.with(|settings| settings.store = Arc::new(store))
    }

    /// Uses a client id that was registered beforehand. It goes only to one provider: the
    /// [`issuer`](Self::issuer) if that is set, or else the first that any server names.
    #[must_use]
    pub fn credentials(self, credentials: Credentials) -> Self {
        self.with(|settings| {
            settings.credentials = Some(credentials);
            settings.first_issuer.take();
        })
    }

    /// Uses the https `url` of this client's metadata document as its id, with providers that take
    /// those. With others it registers itself.
    #[must_use]
    pub fn metadata_document(self, url: impl Into<String>) -> Self {
        self.with(|settings| settings.metadata_document = Some(url.into()))
    }

    /// Deals only with this identity provider, whatever a server says. A server may spell it
    /// differently, so long as the origin is the same.
    #[must_use]
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        self.with(|settings| settings.issuer = Some(issuer.into()))
    }

    /// Lets the metadata at the provider's URL `named` say that its issuer is `published`. The
    /// specification forbids any difference, but several large providers have one.
    #[must_use]
    pub fn issuer_alias(self, named: impl Into<String>, published: impl Into<String>) -> Self {
        self.with(|settings| settings.issuer_aliases.push((named.into(), published.into())))
    }

    /// Logs in at a provider whose metadata does not mention PKCE, on your word that it checks it. If it
    /// does not, whoever intercepts a login's code can use it.
    #[must_use]
    pub fn dangerously_assume_pkce(self) -> Self {
        self.with(|settings| settings.assumes_pkce = true)
    }

    /// Adds a parameter of the provider's own, such as `audience`, to the request that starts a grant: the
    /// login page's URL, or a machine's request for a token. It never replaces one of the protocol's.
    #[must_use]
    pub fn parameter(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|settings| settings.parameters.push((name.into(), value.into())))
    }

    /// Leaves out `prompt=consent`, which OpenID Connect wants beside `offline_access`. It locks users out
    /// where only an administrator may consent.
    #[must_use]
    pub fn omit_consent_prompt(self) -> Self {
        self.with(|settings| settings.prompts_for_consent = false)
    }

    /// Asks for these scopes as well as those that the server names. If one ends in `/.default`, which
    /// Entra ID takes for all that the client may have, the server's are left out.
    #[must_use]
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.scopes.extend(scopes.into_iter().map(Into::into)))
    }

    /// Asks for tokens that are bound to a key (DPoP). By default that is done only for a server
    /// that takes no others.
    #[must_use]
    pub fn dpop(self) -> Self {
        self.with(|settings| settings.wants_dpop = true)
    }

    /// Repeats the scopes when refreshing. Some providers need that, and others refuse it.
    #[must_use]
    pub fn scope_on_refresh(self) -> Self {
        self.with(|settings| settings.sends_scope_on_refresh = true)
    }

    /// Leaves out the `resource` parameter, for a provider that fails on it. The token may then be
    /// good for other servers too, and this one could use it there.
    #[must_use]
    pub fn dangerously_omit_resource(self) -> Self {
        self.with(|settings| settings.sends_resource = false)
    }

    /// Sets how long a person has to log in. The default is ten minutes.
    #[must_use]
    pub fn login_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.login_timeout = timeout)
    }

    /// Sets which URLs may be visited on a server's word. The default is
    /// [`UrlPolicy::for_server_at`] the server's address.
    #[must_use]
    pub fn url_policy(self, policy: UrlPolicy) -> Self {
        self.with(|settings| settings.policy = Some(policy))
    }

    /// Looks names up with `resolver`. Its answers still pass the policy.
    #[must_use]
    pub fn resolver(self, resolver: impl Resolve + 'static) -> Self {
        self.with(|settings| settings.network.resolver = Some(Arc::new(resolver)))
    }

    /// Changes the HTTP client that fetches metadata and tokens, as for a proxy or certificates. The policy still
    /// decides on redirects and addresses.
    #[must_use]
    pub fn configure_http(
        self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| settings.network.configure = Some(Arc::new(configure)))
    }

    /// Revokes the tokens for the server at `url`, if their provider offers that. Then it forgets them and
    /// the registration, here and in the store. A revocation that fails is logged at WARN.
    ///
    /// # Errors
    /// If `url` is not a URL, or the store fails.
    pub async fn log_out(&self, url: &str) -> Result<(), Error> {
        if let Err(error) = self.session(&server_url(url)?).forget().await?.revocation {
            tracing::warn!(%error, "The tokens were not revoked, and work until they expire");
        }
        Ok(())
    }

    /// Does as [`log_out`](Self::log_out) for every login to `url` in the store, whichever grant and
    /// client made it, and gives their number.
    ///
    /// The store has no secret of a client that was registered beforehand. So a provider may refuse
    /// to revoke that client's tokens, unless this value has its [`credentials`](Self::credentials).
    ///
    /// # Errors
    /// If `url` is not a URL, or the store fails or cannot [list its keys](TokenStore::keys). If a
    /// revocation fails, every login is forgotten all the same, and the error is [`Error::NotRevoked`].
    pub async fn log_out_all(&self, url: &str) -> Result<usize, Error> {
        let own = self.session(&server_url(url)?);
        let others = own.others_in_store().await?;
        let mut logins = 0;
        let mut revocations = Ok(());
        for session in others.iter().chain([&*own]) {
            let forgotten = session.forget().await?;
            logins += usize::from(forgotten.had_tokens);
            revocations = revocations.and(forgotten.revocation);
        }
        revocations.map(|()| logins).map_err(|cause| Error::NotRevoked(cause.to_string()))
    }

    pub(super) fn session(&self, server: &Url) -> Arc<Session> {
        let mut sessions = lock(&self.sessions);
        if let Some(session) = sessions.get(server.as_str()) {
            return session.clone();
        }
        let session = Arc::new(Session::new(self.settings.clone(), server.clone()));
        sessions.insert(server.as_str().into(), session.clone());
        session
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        Self { sessions: Arc::default(), ..self }
    }
}

fn server_url(url: &str) -> Result<Url, Error> {
    Url::parse(url.trim())
        .map_err(|_| Error::Setup("`log_out` needs the server's whole URL".into()))
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("grant", &self.settings.grant.name())
            .field("credentials", &self.settings.credentials)
            .finish_non_exhaustive()
    }
}
