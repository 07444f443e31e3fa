//! The recipes of docs/identity-providers.md. Each provider's file has its description for the mock,
//! its recipe, and its tests. What they all must pass is here.

mod auth0;
mod cognito;
mod description;
mod entra;
mod google;
mod keycloak;
mod mock;
mod okta;

use std::time::Duration;

use compere::auth::{Credentials, Login, MemoryStore, OAuth, ProtectionBuilder, TokenStore};
use compere::http::{HttpService, Listener};
use serde_json::{Value, json};

use self::description::{Description, Grant, Token};
use self::mock::Mock;
use crate::support::*;

/// What is entered in every provider's console: a client for users, and one for a machine.
const DESKTOP: &str = "desktop-app";
const REDIRECT_URI: &str = "http://localhost:3000/callback";
const MACHINE: &str = "nightly-job";
const SECRET: &str = "client-secret";

/// A provider, and a server that takes its tokens.
struct Deployment {
    mock: Mock,
    url: String,
}

impl Deployment {
    /// `protection` is given the provider and the server's URL.
    async fn start(
        description: Description,
        protection: impl FnOnce(&Mock, &str) -> ProtectionBuilder,
    ) -> Self {
        let mock = Mock::start(description).await;
        let listener =
            Listener::bind("127.0.0.1:0").await.unwrap().shutdown_on(std::future::pending());
        let url = listener.url();
        mock.books().api.clone_from(&url);
        let service =
            HttpService::builder(notes()).public_url(&url).protect(protection(&mock, &url));
        let listener = listener.header_timeout(Duration::from_secs(1 << 20));
        tokio::spawn(listener.serve(service.build().unwrap()));
        Self { mock, url }
    }

    /// A user's client with only what every provider needs. It takes the answer from the redirect
    /// itself, so that tests which run at once do not share the registered port.
    fn user(&self) -> OAuth {
        let oauth = OAuth::login("Test host", Login::custom(REDIRECT_URI, consent));
        oauth.credentials(Credentials::public(DESKTOP)).issuer(&self.mock.issuer)
    }

    fn machine(&self) -> OAuth {
        OAuth::client_credentials(Credentials::secret(MACHINE, SECRET)).issuer(&self.mock.issuer)
    }

    fn grant_types(&self) -> Vec<String> {
        self.mock.books().issued.iter().map(|(kind, _)| kind.clone()).collect()
    }

    async fn caller(&self, oauth: &OAuth) -> String {
        text(&connect(&self.url, oauth).await.unwrap(), "whoami").await
    }

    /// Logs in, comes back later with a token that no longer works, and logs out.
    async fn log_in_refresh_and_log_out(&self, oauth: OAuth) {
        let store = MemoryStore::new();
        let next_run = || oauth.clone().store(store.clone());
        assert_eq!(self.caller(&next_run()).await, "ada");
        // The second refresh shows that the first left a refresh token that works.
        for _ in 0..2 {
            spoil_access_token(&store).await;
            assert_eq!(self.caller(&next_run()).await, "ada");
        }
        assert_eq!(self.grant_types(), ["authorization_code", "refresh_token", "refresh_token"]);

        next_run().log_out(&self.url).await.unwrap();
        assert_eq!(store.keys().await.unwrap(), [""; 0]);
        let can_revoke = self.mock.description.metadata.get("revocation_endpoint").is_some();
        assert_eq!(self.mock.books().refresh_tokens.is_empty(), can_revoke);
    }

    /// Calls a tool whose scope the first login did not ask for.
    async fn step_up(&self, oauth: OAuth) {
        let client = connect(&self.url, &oauth).await.unwrap();
        assert_eq!(text(&client, "write").await, "Written.");
        assert_eq!(self.grant_types(), ["authorization_code"; 2]);
    }

    /// The token that `client` gets for another server, by a login that is otherwise like that of `oauth`.
    async fn token_for_another_server(&self, oauth: OAuth, client: &str) -> String {
        assert_eq!(self.caller(&oauth).await, "ada");
        let (_, own) = self.mock.books().issued.pop().unwrap();
        let api = "https://other.example/mcp";
        let fields =
            own.fields.into_iter().map(|(name, value)| (name, value.replace(&self.url, api)));
        let grant = Grant { api: api.into(), client: client.into(), fields: fields.collect() };
        self.mock.access_token(&grant).unwrap()
    }

    fn jwt(&self, claims: Value) -> String {
        self.mock.encode(Token::Jwt(claims))
    }

    async fn assert_refused(&self, token: &str, status: u16, reason: &str) {
        let answer = present(&self.url, token).await;
        assert_eq!(answer.status, status, "{}", answer.body);
        assert!(answer.message().contains(reason), "{}", answer.body);
    }

    async fn assert_fails(&self, oauth: OAuth, advice: &str) {
        let error = failure(&self.url, &oauth).await;
        assert!(error.contains(advice), "{error}");
    }

    /// Tries a client that has no id, and one that takes its answer on any free port.
    async fn assert_needs_client_id_and_redirect_uri(&self, settings: impl Fn(OAuth) -> OAuth) {
        self.assert_fails(settings(user()), "pass its id to `credentials`").await;
        let stuck_at_error_page = Login::loopback(|page| async move {
            assert_eq!(http().get(page).send().await?.status(), 400);
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(601)).await;
            tokio::time::resume();
            Ok(())
        });
        let oauth = OAuth::login("Test host", stuck_at_error_page)
            .credentials(Credentials::public(DESKTOP));
        self.assert_fails(settings(oauth), "pass it to `redirect_uri`").await;
    }
}

async fn spoil_access_token(store: &MemoryStore) {
    let [key] = store.keys().await.unwrap().try_into().unwrap();
    let mut record = json!(store.load(&key).await.unwrap());
    record["tokens"]["access_token"] = "spoilt".into();
    store.save(&key, Some(&serde_json::from_value(record).unwrap())).await.unwrap();
}
